"""Priors on a standard deviation: that of a layer's weights, or of the noise."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dubito.backends.arrays import xp
from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.common.specs import Registry, Spec
from dubito.core.priors.assumptions import Assumption


@dataclass(frozen=True)
class ScalePrior(Spec, ABC):
    """Sampled through an unconstrained coordinate u, whose typical value is 0."""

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
