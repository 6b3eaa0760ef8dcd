"""Ways to draw from the posterior, as values of an estimator's `method`."""

from dubito.samplers.adjusted import MAMS, NUTS
from dubito.samplers.annealed import Annealed
from dubito.samplers.mclmc import MCLMC
from dubito.samplers.stochastic import PSGLD, SGHMC, SGLD
from dubito.samplers.variational import VI

__all__ = ["MAMS", "MCLMC", "NUTS", "PSGLD", "SGHMC", "SGLD", "VI", "Annealed"]
