"""The machine code as JAX calls it, and likelihoods written out from their gradients."""
