"""NumPy's formulas, recorded as an ONNX graph."""
