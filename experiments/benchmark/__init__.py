"""`make benchmark`: every figure of docs/speed.md."""
