"""Ways to draw from the posterior, as values of an estimator's `method`."""

from dubito.samplers.mclmc import MCLMC

__all__ = ["MCLMC"]
