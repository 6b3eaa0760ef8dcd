"""A faster forward and backward pass for CPUs, in machine code that llvmlite writes at run time."""
