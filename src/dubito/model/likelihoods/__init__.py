"""The likelihood families, each beside its distribution. `dubito.likelihoods` exports them."""
