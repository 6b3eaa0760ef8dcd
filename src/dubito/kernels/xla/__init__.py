"""Call the fused kernels from JAX, and compile likelihoods into such kernels."""
