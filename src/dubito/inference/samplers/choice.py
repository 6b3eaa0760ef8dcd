"""The code behind each method's settings."""

from dubito.inference.samplers.adjusted import MAMS, NUTS
from dubito.inference.samplers.annealed import Annealed
from dubito.inference.samplers.base import Sampler
from dubito.inference.samplers.mclmc import MCLMC
from dubito.inference.samplers.stochastic import PSGLD, SGHMC, SGLD
from dubito.inference.samplers.variational import VI
from dubito.model.methods import Method


def sampler_for(method: Method) -> Sampler:
    kinds = {own.label(): own for own in (MAMS, MCLMC, NUTS, PSGLD, SGHMC, SGLD, VI, Annealed)}
    return kinds[method.label()](**method.arguments())  # type: ignore[return-value]
