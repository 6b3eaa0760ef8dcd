"""What a likelihood provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats, Mask, Tensor, namespace
from dubito.common.specs import Spec
from dubito.likelihoods.families import Family

# A grid this coarse, in standard deviations of the target, marks ratings and rounded values.
_COARSE_GRID = 0.1


class Units(NamedTuple):
    """How the network's outputs relate to the targets. Each field has shape (targets, 1).

    An output o stands for center + scale · o. `spread` is the target's standard deviation and
    `rounding` that of its rounding error, both in the network's units.
    """

    center: Tensor
    scale: Tensor
    spread: Tensor
    rounding: Tensor

    @classmethod
    def identity(cls, targets: int) -> "Units":
        zero, one = np.zeros((targets, 1)), np.ones((targets, 1))
        return cls(zero, one, one, zero)


class Outputs(NamedTuple):
    """What one draw gives the likelihood. Leading axes, if any, count draws."""

    values: Tensor  # (..., outputs, rows)
    side: Tensor  # (..., side outputs, rows)
    parameters: Tensor  # (..., outputs, the likelihood's parameter_count), unconstrained

    def parameter(self, index: int) -> Tensor:
        """One of the likelihood's own parameters, shaped to broadcast over rows."""
        return self.parameters[..., index, None]


@dataclass(frozen=True)
class Likelihood(Spec, ABC):
    side_outputs: ClassVar[int] = 0  # for each target
    discrete: ClassVar[bool] = False

    @property
    def parameter_count(self) -> int:
        """How many parameters of its own the likelihood has for each target."""
        return 0

    def log_prior(self, parameters: Array) -> Array:
        return -0.5 * jnp.sum(parameters**2)

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """From their prior, for (draws, outputs)."""
        return rng.normal(size=(*shape, self.parameter_count))

    def clip(self, values: Tensor, bound: float, units: Units) -> Tensor:
        """Apply an output bound that is given in the target's units."""
        low, high = ((end - units.center) / units.scale for end in (-bound, bound))
        return namespace(values).clip(values, low, high)

    @abstractmethod
    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        """The log density of encoded targets (targets, rows), up to a constant for each row."""

    def warm_log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        """What the warm start maximises. It must ignore the side outputs."""
        return self.log_prob(outputs, y, units)


@dataclass(frozen=True)
class ForNumbers(Likelihood):
    """A likelihood for regression."""

    support: ClassVar[str] = "a number"

    def supports(self, y: Floats) -> Mask:
        return np.isfinite(y)

    def unit_targets(self, rows: int) -> Floats:
        """Stand-in targets, under which the network's units are the target's own."""
        values = np.random.default_rng(0).normal(size=rows)
        return (values - values.mean()) / (values.std() or 1)

    def units(self, y: Floats, weight: Floats, standardize: bool) -> Units:
        """Summarise targets of shape (targets, rows). Cells of zero weight do not count."""
        columns = [
            _summarise(values[kept > 0], kept[kept > 0], standardize)
            for values, kept in zip(y, weight, strict=True)
        ]
        return Units(*np.transpose(columns)[..., None])

    def encode(self, y: Floats, units: Units) -> Floats:
        """The targets as `log_prob` takes them."""
        encoded: Floats = (y - units.center) / units.scale
        return encoded

    @abstractmethod
    def observations(self, outputs: Outputs, units: Units) -> Family:
        """Each draw's distribution of a new observation, in the target's units."""


@dataclass(frozen=True)
class ForClasses(Likelihood):
    """A likelihood for classification. Its one target holds class numbers."""

    @abstractmethod
    def outputs(self, classes: int) -> int:
        """How many logits the network gives."""

    @abstractmethod
    def log_probabilities(self, logits: Floats) -> Floats:
        """Map (..., outputs, rows) to (..., classes, rows)."""


def _summarise(y: Floats, weight: Floats, standardize: bool) -> tuple[float, float, float, float]:
    mean = float(np.average(y, weights=weight))
    sd = float(np.sqrt(np.average((y - mean) ** 2, weights=weight)))
    rounding = _rounding_error(y, sd)
    if np.ptp(y) == 0:
        sd = 1e-3 * abs(mean) or 1e-3
    center, scale = (mean, sd) if standardize else (0.0, 1.0)
    return center, scale, sd / scale, rounding / scale


def _rounding_error(y: Floats, sd: float) -> float:
    """h/√12 if the values repeat and lie a coarse step h or more apart, and otherwise 0.

    A fine grid is passed over: it is as likely to be the design of an exact experiment.
    """
    levels = np.unique(y)
    if len(levels) < 2 or len(levels) > len(y) / 2:
        return 0.0
    step = float(np.quantile(np.diff(levels), 0.25))
    return min(step / 12**0.5, sd / 2) if step > _COARSE_GRID * sd else 0.0
