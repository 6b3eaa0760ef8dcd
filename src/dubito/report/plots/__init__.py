"""The figures. `dubito.plots` exports them."""
