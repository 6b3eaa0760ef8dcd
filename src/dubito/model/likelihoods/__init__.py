"""The likelihoods, by the kind of target. `dubito.likelihoods` exports them."""
