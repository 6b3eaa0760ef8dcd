"""Trace NumPy code into an ONNX graph."""
