"""Ways to draw from the posterior, as values of an estimator's `method`."""

from dubito.inference.samplers.adjusted import MAMS, NUTS
from dubito.inference.samplers.annealed import Annealed
from dubito.inference.samplers.mclmc import MCLMC
from dubito.inference.samplers.stochastic import PSGLD, SGHMC, SGLD
from dubito.inference.samplers.variational import VI

__all__ = ["MAMS", "MCLMC", "NUTS", "PSGLD", "SGHMC", "SGLD", "VI", "Annealed"]
