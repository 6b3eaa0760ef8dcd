"""Fused forward and backward passes for CPUs, which llvmlite compiles at run time."""
