"""The priors, by family. `dubito.priors` exports them."""
