"""The model: its terms, priors, likelihoods and the distributions that they give."""
