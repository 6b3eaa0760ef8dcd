"""One file for each family of priors. `dubito.priors` exports them."""
