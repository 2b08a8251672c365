"""A trained agent: as stored, as an ONNX graph, and at work outside the simulator."""
