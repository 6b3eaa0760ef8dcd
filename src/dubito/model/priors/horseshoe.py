"""The group horseshoe (Louizos et al., 2017; Ghosh et al., 2019)."""

from dataclasses import dataclass, field
from itertools import accumulate

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.scaled import ScaledGaussian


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

    def hyper_size(self, network: Network) -> int:
        return sum(1 + fan_in for _, fan_in in network.shapes)

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(1 + fan_in for _, fan_in in network.shapes))[:-1]
        groups = jnp.split(jnp.exp(hyper), cuts)
        layers = [self.scale * group[0] for group in groups]
        matrices = [
            tau * group[1:] / (len(group) - 1) ** (0.5 * self.fan_in)
            for tau, group in zip(layers, groups, strict=True)
        ]
        return Weights(tuple(matrices), tuple(layers), layers[0])

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        ends = accumulate((1 + fan_in for _, fan_in in network.shapes[:-1]), initial=network.size)
        return [(layer, end + 1) for layer, end in enumerate(list(ends)[1:])]

    def hyper_log_prob(self, network: Network, hyper: Array) -> Array:
        """The log of a half-Cauchy variable has the density sech(u) / π."""
        return -jnp.sum(jnp.logaddexp(hyper, -hyper))

    def draw_hyper(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return np.log(np.abs(rng.standard_cauchy((size, self.hyper_size(network)))))
