"""What a prior on the weights provides."""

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

# Under a prior's full weight, an optimiser takes fine structure for noise before it has found it.
FREE_START = 0.02


class LogMarginal(NamedTuple):
    density: float
    tail: float  # of being larger in size


@dataclass(frozen=True)
class Prior(Spec, ABC):
    """A prior owns the coordinates in which it is sampled.

    Its `position` is an unconstrained vector, of about unit scale under the prior, that holds the
    weights in non-centred form and then any hyperparameters. Its `flat` form is the weights
    themselves, and then any `extras` that a draw keeps.
    """

    early_weight: ClassVar[float] = 1.0  # in the first half of the warm start

    @property
    def extras(self) -> int:
        return 0

    @property
    def needs_redraws(self) -> bool:
        """Whether gradients alone leave a chain trapped. Its weights must be standard normal."""
        return False

    def size(self, network: Network) -> int:
        """The length of a position."""
        return network.size

    @abstractmethod
    def weights(self, network: Network, position: Position) -> Weights:
        """The weights at a position."""

    def flat(self, network: Network, position: Position) -> Tensor:
        return network.flatten(self.weights(network, position))

    @abstractmethod
    def log_prob(self, network: Network, position: Position) -> Scalar:
        """The log density of a position, Jacobian included, up to a constant."""

    @abstractmethod
    def locate(self, network: Network, flat: Tensor) -> Position:
        """A position with these flat weights, and hyperparameters at typical values."""

    def assumption(self, kappa: float = 1.0) -> Assumption:
        """Whether the prior meets Kong and Kim's Assumption 1.

        It asks for a density of at least δ_κ^T on [-κ, κ]^T, with δ_κ free of the number of
        parameters T.
        """
        checks.positive("kappa", kappa)
        return self._assumption(kappa)

    @abstractmethod
    def _assumption(self, kappa: float) -> Assumption: ...

    def log_marginal(self, weight: float) -> LogMarginal | None:
        """For a prior whose weights are independent and share one known density."""
        return None

    def for_logits(self) -> "Prior":
        """The same prior, for outputs that are log odds."""
        return self

    def identity(self) -> object:
        """What tells this prior from any other, in a form that JSON can hold."""
        return self

    def check(self, network: Network) -> None:
        """Refuse a network that the prior cannot serve."""

    @property
    def follows_fan_in(self) -> bool:
        """Whether weights are divided by the root of their layer's number of inputs."""
        return getattr(self, "fan_in", False)

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        """Runs of hyperparameters with one for each unit: the hidden layer, and where each starts.

        A sampled width needs them. It also needs a prior that treats a layer's units alike, and
        that keeps its form when some are left out; any other prior refuses here.
        """
        return []

    def normal_coordinates(self, network: Network) -> int:
        """How many leading coordinates are independent N(0, 1), so that they are easy to redraw."""
        return 0

    def _refuse_sampled_width(self) -> NoReturn:
        raise ValueError(
            f"The prior {self.text()} is defined for one size of network, so the width cannot be "
            "sampled under it. Give widths in hidden, or use a prior such as 'hierarchical'."
        )

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        """So many flat draws from the prior."""
        return np.array([self.flat(network, at) for at in self.draw_positions(network, rng, size)])

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        """Right for a prior whose positions are standard normal."""
        return rng.normal(size=(size, self.size(network)))

    def warm(self, network: Network, flat: Tensor, progress: Scalar) -> tuple[Weights, Scalar]:
        """The weights at a point of the warm start, and what stands for the prior there."""
        weight = xp.where(progress < 0.5, self.early_weight, 1)
        return network.unflatten(flat), weight * self.warm_log_prob(network, flat)

    def warm_log_prob(self, network: Network, flat: Tensor) -> Scalar:
        return self.log_prob(network, self.locate(network, flat))

    def start_extras(self, chain: int) -> Floats:
        return np.zeros(0)

    def start_center(self, network: Network) -> Tensor | float:
        return 0.0

    def start_scales(self, network: Network) -> Tensor:
        """The size of each flat weight in a network that an optimiser can train from."""
        return 1.4 * network.fan_in_scales()


@dataclass(frozen=True)
class Sparse(Prior):
    """A prior under which each weight is either on or off. Its coordinates are standard normal."""

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    @abstractmethod
    def inclusion(self, flat: Floats) -> Floats:
        """The probability that each of these weights is on."""


def standard_normal(position: Tensor) -> Tensor:
    return -0.5 * xp.sum(position**2)


def fan_in_factor(network: Network, enabled: bool) -> Tensor | float:
    """What the `fan_in` option multiplies the flat weights by."""
    return network.fan_in_scales() if enabled else 1.0
