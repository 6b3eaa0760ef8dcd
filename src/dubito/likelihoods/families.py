"""Distributions of an observation given one draw, on NumPy in float64.

Parameters have shape (draws, targets, rows), or broadcast to it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtr

from dubito.common.arrays import Floats

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Family(ABC):
    least: ClassVar[float] = -np.inf

    @abstractmethod
    def mean(self) -> Floats: ...

    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def log_density(self, y: Floats) -> Floats: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Floats:
        """One observation for each element."""

    def density(self, y: Floats) -> Floats:
        return np.exp(self.log_density(y))

    def mid_cdf(self, y: Floats) -> Floats:
        """The CDF, taken halfway up any jump at y."""
        return self.cdf(y)

    def take(self, *index: object) -> "Family":
        """Index every parameter alike."""
        shape = self.mean().shape
        return type(self)(*(np.broadcast_to(part, shape)[index] for part in vars(self).values()))  # type: ignore[index]


@dataclass(frozen=True)
class Counts(Family):
    """A family on 0, 1, 2 and so on, whose density is a probability."""

    least = 0.0

    @abstractmethod
    def next_ratio(self, count: int) -> Floats:
        """P(count + 1) / P(count)."""

    def mid_cdf(self, y: Floats) -> Floats:
        return self.cdf(y) - self.density(y) / 2


@dataclass(frozen=True)
class Normal(Family):
    location: Floats
    sd: Floats

    def mean(self) -> Floats:
        return self.location

    def variance(self) -> Floats:
        return self.sd**2

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(ndtr((y - self.location) / self.sd))

    def log_density(self, y: Floats) -> Floats:
        z = (y - self.location) / self.sd
        return np.asarray(-0.5 * z**2 - np.log(self.sd) - _LOG_ROOT_TWO_PI)

    def density(self, y: Floats) -> Floats:
        z = (y - self.location) / self.sd
        return np.asarray(np.exp(np.maximum(-0.5 * z * z, -300) - _LOG_ROOT_TWO_PI) / self.sd)

    def sample(self, rng: np.random.Generator) -> Floats:
        return rng.normal(self.location, self.sd)


@dataclass(frozen=True)
class ContaminatedNormal(Family):
    """N(location, sd²), but N(location, wide_sd²) with probability `share`."""

    location: Floats
    sd: Floats
    wide_sd: Floats
    share: Floats

    @property
    def _parts(self) -> tuple[Normal, Normal]:
        return Normal(self.location, self.sd), Normal(self.location, self.wide_sd)

    def _blend(self, usual: Floats, wide: Floats) -> Floats:
        return usual + self.share * (wide - usual)

    def mean(self) -> Floats:
        return self.location

    def variance(self) -> Floats:
        return self._blend(*(part.variance() for part in self._parts))

    def cdf(self, y: Floats) -> Floats:
        return self._blend(*(part.cdf(y) for part in self._parts))

    def density(self, y: Floats) -> Floats:
        return self._blend(*(part.density(y) for part in self._parts))

    def log_density(self, y: Floats) -> Floats:
        usual, wide = (part.log_density(y) for part in self._parts)
        return np.asarray(np.logaddexp(np.log1p(-self.share) + usual, np.log(self.share) + wide))

    def sample(self, rng: np.random.Generator) -> Floats:
        is_wide = rng.random(self.location.shape) < self.share
        return rng.normal(self.location, np.where(is_wide, self.wide_sd, self.sd))
