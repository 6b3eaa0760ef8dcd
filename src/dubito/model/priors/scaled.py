"""The common form of priors that are Gaussian given some learned scales."""

from abc import abstractmethod
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.assumptions import BY_HYPERPRIOR, Assumption
from dubito.model.priors.base import Prior, standard_normal


@dataclass(frozen=True)
class ScaledGaussian(Prior):
    """weight = sd(hyperparameters) · z with z ~ N(0, 1): the non-centred form."""

    @abstractmethod
    def hyper_size(self, network: Network) -> int:
        """The number of hyperparameters."""

    @abstractmethod
    def scales(self, network: Network, hyper: Array) -> Weights:
        """Standard deviations, each in a shape that broadcasts to its weights."""

    def hyper_log_prob(self, network: Network, hyper: Array) -> Array:
        return standard_normal(hyper)

    def draw_hyper(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return rng.normal(size=(size, self.hyper_size(network)))

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return np.hstack(
            [rng.normal(size=(size, network.size)), self.draw_hyper(network, rng, size)]
        )

    def _assumption(self, kappa: float) -> Assumption:
        return BY_HYPERPRIOR

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def size(self, network: Network) -> int:
        return network.size + self.hyper_size(network)

    def weights(self, network: Network, position: Array) -> Weights:
        scales = self.scales(network, position[network.size :])
        scaled: Weights = jax.tree.map(jnp.multiply, network.unflatten(position), scales)
        return scaled

    def log_prob(self, network: Network, position: Array) -> Array:
        z, hyper = jnp.split(position, [network.size])
        return standard_normal(z) + self.hyper_log_prob(network, hyper)

    def locate(self, network: Network, flat: Array) -> Array:
        return jnp.pad(flat / self.typical_scales(network), (0, self.hyper_size(network)))

    def typical_scales(self, network: Network) -> Array:
        ones = jnp.pad(jnp.ones(network.size), (0, self.hyper_size(network)))
        return self.flat(network, ones)
