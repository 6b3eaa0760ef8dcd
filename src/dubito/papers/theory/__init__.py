"""Rates, bounds and the construction. `dubito.theory` exports them."""
