"""The additive terms of a model. Each defines its basis, its prior and its extrapolation."""
