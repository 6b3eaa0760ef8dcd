"""Where formulas run: NumPy, JAX, machine code and ONNX. Each has a few operations."""
