"""The interface of a prior on a network's weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Position, Scalar, Tensor
from dubito.common.specs import Spec
from dubito.model.priors.assumptions import Assumption
from dubito.model.terms.network import Network, Weights

# This factor weakens the log prior early in the warm start. Under the full prior, an optimiser
# takes fine structure for noise before it has fitted it.
FREE_START = 0.02


class LogMarginal(NamedTuple):
    """The log density of one weight at w, and the log of its tail probability P(|θ| > w)."""

    density: float
    tail: float


@dataclass(frozen=True)
class Prior(Spec, ABC):
    """A prior on the weights, together with the coordinates in which it is sampled.

    Its `position` is an unconstrained vector, of about unit scale under the prior, that holds the
    weights in non-centred form and then any hyperparameters. Its `flat` form is the weights
    themselves, and then any `extras` that a draw keeps.
    """

    early_weight: ClassVar[float] = 1.0  # It multiplies the log prior early in the warm start.

    @property
    def extras(self) -> int:
        """The number of values that a draw stores after its weights."""
        return 0

    @property
    def needs_redraws(self) -> bool:
        """Whether gradient moves alone trap a chain, so that weights are also proposed from the
        prior. The weights' coordinates must then be standard normal.
        """
        return False

    def size(self, network: Network) -> int:
        """Return the length of a position."""
        return network.size

    @abstractmethod
    def weights(self, network: Network, position: Position) -> Weights:
        """Return the weights at a position."""

    def flat(self, network: Network, position: Position) -> Tensor:
        """Return the weights at a position as one vector, followed by any extras."""
        return network.flatten(self.weights(network, position))

    @abstractmethod
    def log_prob(self, network: Network, position: Position) -> Scalar:
        """Return the log density of a position, Jacobian included, up to a constant."""

    @abstractmethod
    def locate(self, network: Network, flat: Tensor) -> Position:
        """Return a position with these flat weights, and hyperparameters at typical values."""

    def assumption(self, kappa: float = 1.0) -> Assumption:
        """Check whether the prior meets Kong and Kim's Assumption 1.

        It asks for a density of at least δ_κ^T on [-κ, κ]^T, with δ_κ free of the number of
        parameters T.

        Parameters
        ----------
        kappa : float, default=1.0
            The half-width κ of the cube.

        Returns
        -------
        Assumption
            The verdict `holds`, its `reason`, and log δ_κ as `log_delta` where it is known.

        Examples
        --------
        >>> from dubito import priors
        >>> priors.Gaussian().assumption().holds
        True
        """
        checks.positive("kappa", kappa)
        return self._assumption(kappa)

    @abstractmethod
    def _assumption(self, kappa: float) -> Assumption: ...

    def log_marginal(self, weight: float) -> LogMarginal | None:
        """Return one weight's log density and tail, or None unless the weights are i.i.d."""
        return None

    def for_logits(self) -> "Prior":
        """Return the version of this prior for outputs that are log odds."""
        return self

    def identity(self) -> object:
        """Return a value that identifies this prior and can be written as JSON."""
        return self

    def check(self, network: Network) -> None:
        """Raise a ValueError if the prior is not defined for this network."""

    @property
    def follows_fan_in(self) -> bool:
        """Whether weights are divided by the root of their layer's number of inputs."""
        return getattr(self, "fan_in", False)

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        """Return (hidden layer, first index) for each block of per-unit hyperparameters.

        A sampled width needs them. It also needs a prior that treats a layer's units alike, and
        that keeps its form when some are left out; any other prior refuses here.
        """
        return []

    def normal_coordinates(self, network: Network) -> int:
        """Return how many leading coordinates are independent N(0, 1) under the prior."""
        return 0

    def _refuse_sampled_width(self) -> NoReturn:
        raise ValueError(
            f"The prior {self.text()} is defined for one size of network, so the width cannot be "
            "sampled under it. Give widths in hidden, or use a prior such as 'hierarchical'."
        )

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        """Draw `size` flat weight vectors from the prior."""
        return np.array([self.flat(network, at) for at in self.draw_positions(network, rng, size)])

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        """Draw `size` positions. A prior must override this unless they are standard normal."""
        return rng.normal(size=(size, self.size(network)))

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        """Return the weights and the log prior that the warm start uses at `progress` in [0, 1]."""
        weight = xp.where(progress < 0.5, self.early_weight, 1)
        return network.unflatten(flat), weight * self.warm_log_prob(network, flat)

    def warm_log_prob(self, network: Network, flat: Tensor) -> Scalar:
        """Return the log prior, or a smooth substitute, that the warm start maximises."""
        return self.log_prob(network, self.locate(network, flat))

    def warm_multiple(self, network: Network) -> int:
        """Return how many times the effort's warm-start steps this prior needs."""
        return 1

    def start_extras(self, chain: int) -> Floats:
        """Return the initial values of a chain's extras."""
        return np.zeros(0)

    def start_center(self, network: Network) -> Tensor | float:
        """Return the mean of the random initial weights."""
        return 0.0

    def start_scales(self, network: Network) -> Tensor:
        """Return the standard deviation of each random initial weight."""
        return 1.4 * network.fan_in_scales()


@dataclass(frozen=True)
class Sparse(Prior):
    """A prior under which each weight is included or not. Its coordinates are standard normal."""

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    @abstractmethod
    def inclusion(self, flat: Floats) -> Floats:
        """Return the probability that each of these weights belongs to the slab."""


def standard_normal(position: Tensor) -> Tensor:
    """Return the log density of independent N(0, 1) values, up to a constant."""
    return -0.5 * xp.sum(position**2)


def fan_in_factor(network: Network, enabled: bool) -> Tensor | float:
    """Return the factor by which the `fan_in` option multiplies the flat weights."""
    return network.fan_in_scales() if enabled else 1.0
