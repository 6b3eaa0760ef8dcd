"""The group horseshoe (Louizos et al., 2017; Ghosh et al., 2019)."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from dubito.backends.arrays import xp
from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.scaled import ScaledGaussian
from dubito.core.priors.scales import ScalePrior
from dubito.core.scaling import Scaling
from dubito.core.terms.network import Network


@dataclass(frozen=True)
class Horseshoe(ScaledGaussian):
    """A weight of layer l that leaves input or unit j is N(0, τ_l² λ_j²), and a bias N(0, τ_l²).

    τ_l is half-Cauchy with the given `scale`, and λ_j is standard half-Cauchy. A small λ_j switches
    a whole input or unit off. With `fan_in`, weights are divided by √fan-in.
    """

    scale: float = 1.0
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.positive("Horseshoe's scale", self.scale)
        checks.flag("fan_in", self.fan_in)

    def scaling(self, network: Network) -> Scaling:
        scaling = Scaling()
        for shape in network.shapes:
            layer, each = scaling.add(_HalfCauchy(self.scale)), scaling.add(_HalfCauchy(), shape[1])
            scaling.add_matrix(shape, shape[1] ** (-0.5 * self.fan_in), layer, each=each)
            scaling.add_matrix((1, shape[0]), 1.0, layer)
        return scaling

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        ends = accumulate((1 + fan_in for _, fan_in in network.shapes[:-1]), initial=network.size)
        return [(layer, end + 1) for layer, end in enumerate(list(ends)[1:])]


@dataclass(frozen=True)
class _HalfCauchy(ScalePrior):
    scale: float = 1.0

    def value(self, u: Tensor) -> Tensor:
        return self.scale * xp.exp(u)

    def log_prob(self, u: Tensor) -> Tensor:
        return -xp.logaddexp(u, -u)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return np.log(np.abs(rng.standard_cauchy(shape)))
