"""Fully connected networks: shapes, weights and the forward pass."""
