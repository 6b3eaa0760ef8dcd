"""What a prior on the weights provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from dubito.common.specs import Spec
from dubito.network.network import Network, Weights


@dataclass(frozen=True)
class Prior(Spec, ABC):
    """A prior owns the coordinates in which it is sampled.

    Its `position` is an unconstrained vector, of about unit scale under the prior, that holds the
    weights in non-centred form and then any hyperparameters.
    """

    def size(self, network: Network) -> int:
        """The length of a position."""
        return network.size

    @abstractmethod
    def weights(self, network: Network, position: Array) -> Weights:
        """The weights at a position."""

    @abstractmethod
    def log_prob(self, network: Network, position: Array) -> Array:
        """The log density of a position, Jacobian included, up to a constant."""

    @abstractmethod
    def locate(self, network: Network, flat: Array) -> Array:
        """A position with these flat weights, and hyperparameters at typical values."""

    def start_scales(self, network: Network) -> Array:
        """The size of each flat weight in a network that an optimiser can train from."""
        return 1.4 * network.fan_in_scales(jnp.zeros(()))


def standard_normal(position: Array) -> Array:
    return -0.5 * jnp.sum(position**2)


def fan_in_factor(network: Network, enabled: bool) -> Array | float:
    """What the `fan_in` option multiplies the flat weights by."""
    return network.fan_in_scales(jnp.zeros(())) if enabled else 1.0
