"""One file for each likelihood. `dubito.likelihoods` exports them."""
