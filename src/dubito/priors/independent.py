"""Priors under which all weights and biases are independent (Kong and Kim, Example 1)."""

from dataclasses import dataclass, field

from jax import Array

from dubito.common import checks
from dubito.network.network import Network, Weights
from dubito.priors.base import Prior, fan_in_factor, standard_normal


@dataclass(frozen=True)
class Gaussian(Prior):
    """N(0, scale²). With `fan_in`, a weight's scale is divided by √fan-in; a bias's is not."""

    scale: float = 1.0
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.positive("Gaussian's scale", self.scale)
        checks.flag("fan_in", self.fan_in)

    def weights(self, network: Network, position: Array) -> Weights:
        return network.unflatten(position * self.scale * fan_in_factor(network, self.fan_in))

    def log_prob(self, network: Network, position: Array) -> Array:
        return standard_normal(position)

    def locate(self, network: Network, flat: Array) -> Array:
        return flat / (self.scale * fan_in_factor(network, self.fan_in))
