"""Learned scales: priors on a standard deviation, and the coordinates that such scales multiply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.common.specs import Registry, Spec
from dubito.model.priors.assumptions import Assumption

NONE = -1  # This index means that there is no scale.


@dataclass(frozen=True)
class ScalePrior(Spec, ABC):
    """A prior on a standard deviation: that of a layer's weights, or of the noise.

    It is sampled through an unconstrained coordinate u, whose typical value is 0.
    """

    bounded: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in self.arguments().items():
            checks.positive(f"{type(self).__name__}'s {name}", value)

    @abstractmethod
    def value(self, u: Tensor) -> Tensor:
        """Return the standard deviation at u."""

    @abstractmethod
    def log_prob(self, u: Tensor) -> Tensor:
        """Return the log density of each u, Jacobian included, up to a constant."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Draw values of u from the prior."""

    def assumption(self, true_variance: float | None = None) -> Assumption:
        """Check whether, as a prior on the noise, this meets Kong and Kim's Assumption 2.

        It asks for a density of σ² that is positive up to twice the true variance, and for
        P(σ² > K) to fall as fast as 1/K.

        Parameters
        ----------
        true_variance : float, optional
            The true noise variance. Only a bounded prior needs it.

        Returns
        -------
        Assumption
            The verdict `holds` and its `reason`.

        Examples
        --------
        >>> from dubito import priors
        >>> priors.UniformVariance(4.0).assumption(true_variance=3.0).holds
        False
        """
        return Assumption(True, "the density is positive, and the tail is lighter than 1/K")


@dataclass(frozen=True)
class LogNormal(ScalePrior):
    """The prior log σ ~ N(log median, sd²) on a standard deviation σ.

    Parameters
    ----------
    median : float, default=1.0
        The median of σ.
    sd : float, default=1.0
        The standard deviation of log σ.

    Examples
    --------
    >>> from dubito import priors
    >>> prior = priors.Hierarchical(priors.LogNormal(median=0.5, sd=0.5))
    """

    median: float = 1.0
    sd: float = 1.0

    def value(self, u: Tensor) -> Tensor:
        return self.median * xp.exp(self.sd * u)

    def log_prob(self, u: Tensor) -> Tensor:
        return -0.5 * u**2

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.normal(size=shape)


@dataclass(frozen=True)
class HalfNormal(ScalePrior):
    """The prior σ ~ |N(0, scale²)| on a standard deviation σ.

    Parameters
    ----------
    scale : float, default=1.0
        The standard deviation of the normal before it is folded.

    Examples
    --------
    >>> from dubito import priors
    >>> prior = priors.Hierarchical(priors.HalfNormal(scale=2.0))
    """

    scale: float = 1.0

    def value(self, u: Tensor) -> Tensor:
        return 0.5 * self.scale * xp.exp(u)

    def log_prob(self, u: Tensor) -> Tensor:
        return u - xp.exp(2 * u) / 8

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return np.log(2 * np.abs(rng.normal(size=shape)))


@dataclass(frozen=True)
class InverseGamma(ScalePrior):
    """The prior on a variance v = σ² with density proportional to v^(-shape-1) exp(-scale/v).

    Parameters
    ----------
    shape : float, default=2.0
        The shape parameter. Smaller values give a heavier tail.
    scale : float, default=1.0
        The scale parameter.

    Examples
    --------
    >>> from dubito import likelihoods, priors
    >>> likelihood = likelihoods.Gaussian(scale=priors.InverseGamma(2.0, 1.0))
    """

    shape: float = 2.0
    scale: float = 1.0

    @property
    def _stretch(self) -> float:
        return 1 / math.sqrt(max(self.shape, 0.25))

    def value(self, u: Tensor) -> Tensor:
        return math.sqrt(self.scale / self.shape) * xp.exp(0.5 * self._stretch * u)

    def log_prob(self, u: Tensor) -> Tensor:
        log_ratio = self._stretch * u
        return -self.shape * (log_ratio + xp.expm1(-log_ratio))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return -np.log(rng.gamma(self.shape, 1 / self.shape, shape) + 1e-30) / self._stretch

    def assumption(self, true_variance: float | None = None) -> Assumption:
        if self.shape < 1:
            return Assumption(False, "with a shape below 1, the tail is heavier than 1/K")
        return Assumption(True, "the density is positive, and the tail falls as 1/K or faster")


@dataclass(frozen=True)
class UniformVariance(ScalePrior):
    """The prior under which a variance σ² is uniform on (0, upper).

    Parameters
    ----------
    upper : float, default=4.0
        The largest variance.

    Examples
    --------
    >>> from dubito import likelihoods, priors
    >>> likelihood = likelihoods.Gaussian(scale=priors.UniformVariance(upper=2.0))
    """

    bounded = True

    upper: float = 4.0

    def value(self, u: Tensor) -> Tensor:
        return math.sqrt(self.upper) * xp.exp(-0.5 * xp.logaddexp(0.0, -2 * u))

    def log_prob(self, u: Tensor) -> Tensor:
        return -2 * xp.logaddexp(u, -u)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return rng.logistic(scale=0.5, size=shape)

    def assumption(self, true_variance: float | None = None) -> Assumption:
        holds = None if true_variance is None else bool(self.upper >= 2 * true_variance)
        return Assumption(holds, f"it needs a true variance of at most {self.upper / 2:g}")


SCALE_PRIORS: Registry[ScalePrior] = Registry(
    "prior on a scale", [LogNormal, HalfNormal, InverseGamma, UniformVariance]
)
INPUT_SCALE = LogNormal(1.0, 0.7)  # It scales the weights that leave one input.


class Run(NamedTuple):
    """A block of consecutive coordinates z, with values factor · z (1 + tail · z⁴) · scales."""

    factors: Floats
    shared: int = NONE  # This indexes a scale that the whole block shares.
    each: int = NONE  # From this index on, each coordinate has a scale to itself.
    tail: float = 0.0


@dataclass
class Scaling:
    """A prior with learned scales: standard normal coordinates, times the scales of their groups.

    The coordinates are those of the runs, and then one for each scale.
    """

    runs: list[Run] = field(default_factory=list)
    scales: list[ScalePrior] = field(default_factory=list)

    def add(self, scale: ScalePrior, count: int = 1) -> Ints:
        """Add `count` scales with this prior, and return their indices."""
        self.scales += [scale] * count
        return np.arange(len(self.scales) - count, len(self.scales))

    def add_matrix(
        self, shape: tuple[int, int], factor: float, shared: Any = NONE, each: Any = ()
    ) -> None:
        """Add a run for each row of a matrix, with a `shared` scale by row and `each` by column."""
        rows = np.broadcast_to(shared, shape[:1]).tolist()
        first = int(each[0]) if len(each) else NONE
        self.runs += [Run(np.full(shape[1], factor), row_scale, first) for row_scale in rows]

    @classmethod
    def plain(cls, size: int) -> "Scaling":
        """Return independent standard normals with no learned scale."""
        return cls([Run(np.ones(size))] * (size > 0))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
        """Concatenate several priors into one, renumbering their scales."""
        whole = cls()
        for part in parts:
            for run in part.runs:
                shared, each = (k if k == NONE else k + len(whole.scales) for k in run[1:3])
                whole.runs.append(run._replace(shared=shared, each=each))
            whole.scales += part.scales
        return whole

    @property
    def lengths(self) -> Ints:
        return np.array([len(run.factors) for run in self.runs], int)

    @property
    def size(self) -> int:
        return int(self.lengths.sum()) + len(self.scales)

    def constants(self) -> Floats:
        """Return (2, size): each coordinate's factor and tail, then each scale's median and sd."""
        scales = np.reshape([astuple(prior) for prior in self.scales], (-1, 2)).T
        return np.hstack([self._factors(), scales])

    def _factors(self) -> Floats:
        runs = ([run.factors, np.full(len(run.factors), run.tail)] for run in self.runs)
        return np.hstack([np.zeros((2, 0)), *runs])

    def coordinates(self, values: Floats) -> Floats:
        """Return the inverse of `values`. All scales must be log-normal."""
        count, (factor, shape) = self.lengths.sum(), self.constants()
        u = np.log(values[..., count:] / factor[count:]) / shape[count:]
        unit, tail = self.steps(u), shape[:count]
        target = values[..., :count] / np.where(unit > 0, unit, np.inf)
        z = np.sign(target) * np.minimum(
            np.abs(target), (np.abs(target) / np.maximum(tail, 1e-30)) ** 0.2
        )
        for _ in range(8):  # From this start, Newton's method converges monotonically.
            z -= (z * (1 + tail * z**4) - target) / (1 + 5 * tail * z**4)
        return np.concatenate([z, u], axis=-1)

    def steps(self, u: Floats) -> Floats:
        """Return the derivative of each value at z = 0, given the scales' coordinates u."""
        count = self.lengths.sum()
        at_one = self.values(np.concatenate([np.ones((*u.shape[:-1], count)), u], axis=-1))
        return at_one[..., :count] / (1 + self._factors()[1])

    def values(self, coordinates: Tensor) -> Tensor:
        """Map coordinates to the values of the runs, followed by those of the scales."""
        if not self.runs:
            return coordinates
        lengths, (factor, tail) = self.lengths, self._factors()
        z, u = coordinates[..., : len(factor)], coordinates[..., len(factor) :]
        kinds = self._kinds().items()
        scales = xp.concatenate([u[..., :0], *(prior.value(u[..., at]) for prior, at in kinds)], -1)
        scales = scales[..., np.argsort([k for _, at in kinds for k in at]).astype(int)]
        shared, each = np.repeat([run[1:3] for run in self.runs], lengths, axis=0).T
        offsets = np.concatenate([np.arange(length) for length in lengths])
        values = factor * z * (1 + tail * z**4 if tail.any() else 1)
        with_one = xp.concatenate([scales, xp.ones_like(z[..., :1])], axis=-1)
        for indices in (shared, np.where(each == NONE, NONE, each + offsets)):
            if np.any(indices != NONE):
                values = values * with_one[..., indices]
        return xp.concatenate([values, scales], axis=-1)

    def log_prob(self, coordinates: Tensor) -> Tensor:
        """Return the log density of the coordinates, up to a constant."""
        z, u = xp.split(coordinates, [self.lengths.sum()])
        of_scales = sum(xp.sum(prior.log_prob(u[at])) for prior, at in self._kinds().items())
        return of_scales - xp.sum(z**2) / 2

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Draw `size` vectors of coordinates from the prior."""
        drawn = rng.normal(size=(size, self.size))
        for prior, at in self._kinds().items():
            drawn[:, self.lengths.sum() + at] = prior.draw(rng, (size, len(at)))
        return drawn

    def _kinds(self) -> dict[ScalePrior, Ints]:
        """Return the indices of the scales that have each distinct prior."""
        return {
            kind: np.flatnonzero([prior == kind for prior in self.scales])
            for kind in dict.fromkeys(self.scales)
        }
