"""Makes a function of tensors fast without changing what it computes: trace it, then compile or capture it."""
