"""All that a fitted model is and needs. Nothing here imports JAX."""
