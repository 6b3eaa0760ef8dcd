"""A learned scale for each layer and each input (Kong and Kim, Example 2)."""

from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import standard_normal
from dubito.model.priors.scaled import ScaledGaussian
from dubito.model.priors.scales import SCALE_PRIORS, LogNormal, ScalePrior

_INPUT_SCALE = LogNormal(1.0, 0.7)


@dataclass(frozen=True)
class Hierarchical(ScaledGaussian):
    """Layer l's weights and biases are N(0, σ_l²), with σ_l drawn from `scale_prior`.

    With `per_input`, the weights that leave input j are multiplied by λ_j, where
    log λ_j ~ N(0, 0.7²). With `fan_in`, weights (not biases) are divided by √fan-in.
    """

    scale_prior: ScalePrior = LogNormal(0.5, 1.0)
    per_input: bool = True
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale_prior", SCALE_PRIORS.resolve(self.scale_prior))
        checks.flag("per_input", self.per_input)
        checks.flag("fan_in", self.fan_in)

    def hyper_size(self, network: Network) -> int:
        return len(network.shapes) + network.inputs * self.per_input

    def scales(self, network: Network, hyper: Array) -> Weights:
        per_layer, per_input = jnp.split(hyper, [len(network.shapes)])
        layers = list(self.scale_prior.value(per_layer))
        matrices = [
            sd / fan_in**0.5 if self.fan_in else sd
            for sd, (_, fan_in) in zip(layers, network.shapes, strict=True)
        ]
        linear = matrices[0]
        if self.per_input:
            matrices[0] = matrices[0] * _INPUT_SCALE.value(per_input)
        return Weights(tuple(matrices), tuple(layers), linear)

    def hyper_log_prob(self, network: Network, hyper: Array) -> Array:
        per_layer, per_input = jnp.split(hyper, [len(network.shapes)])
        return jnp.sum(self.scale_prior.log_prob(per_layer)) + standard_normal(per_input)

    def draw_hyper(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        per_layer = self.scale_prior.draw(rng, (size, len(network.shapes)))
        return np.hstack([per_layer, rng.normal(size=(size, network.inputs * self.per_input))])

    def _assumption(self, kappa: float) -> Assumption:
        if self.fan_in and self.scale_prior.bounded:
            return Assumption(False, "a bounded scale cannot make up for fan_in in a wide network")
        return super()._assumption(kappa)
