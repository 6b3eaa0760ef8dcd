"""The common form of priors that are Gaussian given some learned scales."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import xp
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.assumptions import BY_HYPERPRIOR, Assumption
from dubito.core.priors.base import Prior
from dubito.core.scaling import Scaling
from dubito.core.terms.network import Network, Weights


@dataclass(frozen=True)
class ScaledGaussian(Prior):
    """weight = sd(hyperparameters) · z with z ~ N(0, 1): the non-centred form."""

    @abstractmethod
    def scaling(self, network: Network) -> Scaling:
        """Its runs are each layer's matrix, and then that layer's biases."""

    def _assumption(self, kappa: float) -> Assumption:
        return BY_HYPERPRIOR

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def size(self, network: Network) -> int:
        return self.scaling(network).size

    def weights(self, network: Network, position: Tensor) -> Weights:
        return network.unflatten(self.scaling(network).values(position))

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return self.scaling(network).log_prob(position)

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return self.scaling(network).draw(rng, size)

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return self.flat(network, self.draw_positions(network, rng, size))

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        return xp.pad(flat / self.typical_scales(network), (0, self.size(network) - network.size))

    def typical_scales(self, network: Network) -> Floats:
        scaling = self.scaling(network)
        return scaling.steps(np.zeros(len(scaling.scales)))
