"""Sizes from theory. `dubito.architectures` exports them."""
