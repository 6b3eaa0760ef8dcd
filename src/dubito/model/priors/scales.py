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

NONE = -1  # in place of a scale's number


@dataclass(frozen=True)
class ScalePrior(Spec, ABC):
    """A prior on a standard deviation: that of a layer's weights, or of the noise.

    Sampled through an unconstrained coordinate u, whose typical value is 0.
    """

    bounded: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in self.arguments().items():
            checks.positive(f"{type(self).__name__}'s {name}", value)

    @abstractmethod
    def value(self, u: Tensor) -> Tensor:
        """The standard deviation at u."""

    @abstractmethod
    def log_prob(self, u: Tensor) -> Tensor:
        """The log density of each u, Jacobian included, up to a constant."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        """Values of u from the prior."""

    def assumption(self, true_variance: float | None = None) -> Assumption:
        """Whether, as a prior on the noise, it meets Kong and Kim's Assumption 2.

        It asks for a density of σ² that is positive up to twice the true variance, and for
        P(σ² > K) to fall as fast as 1/K.
        """
        return Assumption(True, "the density is positive, and the tail is lighter than 1/K")


@dataclass(frozen=True)
class LogNormal(ScalePrior):
    """log σ ~ N(log median, sd²)."""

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
    """σ ~ |N(0, scale²)|."""

    scale: float = 1.0

    def value(self, u: Tensor) -> Tensor:
        return 0.5 * self.scale * xp.exp(u)

    def log_prob(self, u: Tensor) -> Tensor:
        return u - xp.exp(2 * u) / 8

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return np.log(2 * np.abs(rng.normal(size=shape)))


@dataclass(frozen=True)
class InverseGamma(ScalePrior):
    """The variance v = σ² has density proportional to v^(-shape-1) exp(-scale/v)."""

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
    """The variance σ² is uniform on (0, upper)."""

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
INPUT_SCALE = LogNormal(1.0, 0.7)  # of the weights or slopes that leave one input


class Run(NamedTuple):
    """Neighbouring coordinates z, whose values are factor · z (1 + tail · z⁴) · their scales."""

    factors: Floats
    shared: int = NONE  # a scale that they share
    each: int = NONE  # from this scale on, they have one each
    tail: float = 0.0


@dataclass
class Scaling:
    """A prior with learned scales: standard normal coordinates, times the scales of their groups.

    The coordinates are those of the runs, and then one for each scale.
    """

    runs: list[Run] = field(default_factory=list)
    scales: list[ScalePrior] = field(default_factory=list)

    def add(self, scale: ScalePrior, count: int = 1) -> Ints:
        """New scales, by their numbers."""
        self.scales += [scale] * count
        return np.arange(len(self.scales) - count, len(self.scales))

    def add_matrix(
        self, shape: tuple[int, int], factor: float, shared: Any = NONE, each: Any = ()
    ) -> None:
        """A run for each row. One scale is `shared` along it, and columns have one `each`."""
        rows = np.broadcast_to(shared, shape[:1]).tolist()
        first = int(each[0]) if len(each) else NONE
        self.runs += [Run(np.full(shape[1], factor), own, first) for own in rows]

    @classmethod
    def plain(cls, size: int) -> "Scaling":
        return cls([Run(np.ones(size))] * (size > 0))

    @classmethod
    def joined(cls, parts: Sequence["Scaling"]) -> "Scaling":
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
        """(2, size): a coordinate's factor and tail, or a log-normal scale's median and sd."""
        scales = np.reshape([astuple(own) for own in self.scales], (-1, 2)).T
        return np.hstack([self._factors(), scales])

    def _factors(self) -> Floats:
        runs = ([run.factors, np.full(len(run.factors), run.tail)] for run in self.runs)
        return np.hstack([np.zeros((2, 0)), *runs])

    def coordinates(self, values: Floats) -> Floats:
        """The inverse of `values`, under log-normal scales."""
        count, (factor, shape) = self.lengths.sum(), self.constants()
        u = np.log(values[..., count:] / factor[count:]) / shape[count:]
        unit, tail = self.steps(u), shape[:count]
        aim = values[..., :count] / np.where(unit > 0, unit, np.inf)
        z = np.sign(aim) * np.minimum(np.abs(aim), (np.abs(aim) / np.maximum(tail, 1e-30)) ** 0.2)
        for _ in range(8):  # Newton's steps, which from there only approach
            z -= (z * (1 + tail * z**4) - aim) / (1 + 5 * tail * z**4)
        return np.concatenate([z, u], axis=-1)

    def steps(self, u: Floats) -> Floats:
        """What a small coordinate is multiplied by, given the scales' coordinates."""
        count = self.lengths.sum()
        at_one = self.values(np.concatenate([np.ones((*u.shape[:-1], count)), u], axis=-1))
        return at_one[..., :count] / (1 + self._factors()[1])

    def values(self, coordinates: Tensor) -> Tensor:
        """Of the runs, and then of the scales."""
        if not self.runs:
            return coordinates
        lengths, (factor, tail) = self.lengths, self._factors()
        z, u = coordinates[..., : len(factor)], coordinates[..., len(factor) :]
        kinds = self._kinds().items()
        scales = xp.concatenate([u[..., :0], *(own.value(u[..., at]) for own, at in kinds)], -1)
        scales = scales[..., np.argsort([k for _, at in kinds for k in at]).astype(int)]
        shared, each = np.repeat([run[1:3] for run in self.runs], lengths, axis=0).T
        along = np.concatenate([np.arange(length) for length in lengths])
        values = factor * z * (1 + tail * z**4 if tail.any() else 1)
        with_one = xp.concatenate([scales, xp.ones_like(z[..., :1])], axis=-1)
        for numbers in (shared, np.where(each == NONE, NONE, each + along)):
            if np.any(numbers != NONE):
                values = values * with_one[..., numbers]
        return xp.concatenate([values, scales], axis=-1)

    def log_prob(self, coordinates: Tensor) -> Tensor:
        z, u = xp.split(coordinates, [self.lengths.sum()])
        of_scales = sum(xp.sum(own.log_prob(u[at])) for own, at in self._kinds().items())
        return of_scales - xp.sum(z**2) / 2

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """So many sets of coordinates."""
        drawn = rng.normal(size=(size, self.size))
        for own, at in self._kinds().items():
            drawn[:, self.lengths.sum() + at] = own.draw(rng, (size, len(at)))
        return drawn

    def _kinds(self) -> dict[ScalePrior, Ints]:
        return {
            kind: np.flatnonzero([own == kind for own in self.scales])
            for kind in dict.fromkeys(self.scales)
        }
