"""Distributions of an observation given one draw, on NumPy in float64.

Parameters have shape (draws, targets, rows), or broadcast to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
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
class NormalScaleMixture(Family):
    """Three normals of one mean. The first has the share that the others leave."""

    location: Floats
    sd: Floats
    middle_sd: Floats
    wide_sd: Floats
    middle_share: Floats
    wide_share: Floats

    def _parts(self) -> Iterator[tuple[Floats, Normal]]:
        yield 1 - self.middle_share - self.wide_share, Normal(self.location, self.sd)
        yield self.middle_share, Normal(self.location, self.middle_sd)
        yield self.wide_share, Normal(self.location, self.wide_sd)

    def mean(self) -> Floats:
        return self.location

    def variance(self) -> Floats:
        return reduce(add, (share * part.variance() for share, part in self._parts()))

    def cdf(self, y: Floats) -> Floats:
        return reduce(add, (share * part.cdf(y) for share, part in self._parts()))

    def density(self, y: Floats) -> Floats:
        return reduce(add, (share * part.density(y) for share, part in self._parts()))

    def log_density(self, y: Floats) -> Floats:
        logs = (np.log(share) + part.log_density(y) for share, part in self._parts())
        return reduce(np.logaddexp, logs)

    def sample(self, rng: np.random.Generator) -> Floats:
        u = rng.random(self.location.shape)
        sd = np.where(u < self.wide_share + self.middle_share, self.middle_sd, self.sd)
        return rng.normal(self.location, np.where(u < self.wide_share, self.wide_sd, sd))
