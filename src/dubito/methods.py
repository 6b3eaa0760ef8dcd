"""Ways to draw from the posterior, as values of an estimator's `method`."""

from dubito.model.methods import MAMS, MCLMC, NUTS, PSGLD, SGHMC, SGLD, VI, Annealed

__all__ = ["MAMS", "MCLMC", "NUTS", "PSGLD", "SGHMC", "SGLD", "VI", "Annealed"]
