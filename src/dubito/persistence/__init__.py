"""The model file, its migrations from earlier formats, and export to ONNX."""
