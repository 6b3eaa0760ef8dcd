"""This module maps the settings in `model.methods` to the samplers that implement them."""

from dubito.inference.samplers.adjusted import MAMS, NUTS
from dubito.inference.samplers.annealed import Annealed
from dubito.inference.samplers.base import Sampler
from dubito.inference.samplers.mclmc import MCLMC
from dubito.inference.samplers.stochastic import PSGLD, SGHMC, SGLD
from dubito.inference.samplers.tempering import ParallelTempering
from dubito.inference.samplers.variational import VI
from dubito.model.methods import Method, Tempering


def sampler_for(method: Method) -> Sampler:
    """Return the sampler that implements a method, with the same settings."""
    if isinstance(method, Tempering):
        return ParallelTempering(MAMS(max_steps=method.max_steps), method)
    by_label = {cls.label(): cls for cls in (MAMS, MCLMC, NUTS, PSGLD, SGHMC, SGLD, VI, Annealed)}
    return by_label[method.label()](**method.arguments())  # type: ignore[return-value]
