"""A network, a prior and a likelihood make a log density."""
