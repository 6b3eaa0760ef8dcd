"""Distributions of an observation given one draw, on NumPy in float64.

Parameters have shape (draws, targets, rows), or broadcast to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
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
class Normals(Family):
    """A mixture of normals, each after its share. `location` is the mixture's mean."""

    location: Floats
    parts: tuple[tuple[Floats, Normal], ...]

    def mean(self) -> Floats:
        return self.location

    def variance(self) -> Floats:
        return self._weighted(lambda part: part.variance() + (part.location - self.location) ** 2)

    def cdf(self, y: Floats) -> Floats:
        return self._weighted(lambda part: part.cdf(y))

    def density(self, y: Floats) -> Floats:
        return self._weighted(lambda part: part.density(y))

    def log_density(self, y: Floats) -> Floats:
        logs = (np.log(share) + part.log_density(y) for share, part in self.parts)
        return reduce(np.logaddexp, logs)

    def sample(self, rng: np.random.Generator) -> Floats:
        left, chosen = rng.random(self.location.shape), self.parts[0][1]
        for share, part in self.parts[1:]:
            own, left = (left >= 0) & (left < share), left - share
            chosen = Normal(
                np.where(own, part.location, chosen.location), np.where(own, part.sd, chosen.sd)
            )
        return chosen.sample(rng)

    def take(self, *index: object) -> Family:
        def pick(values: Floats) -> Floats:
            return np.asarray(np.broadcast_to(values, self.location.shape)[index])  # type: ignore[index]

        parts = ((pick(share), Normal(pick(n.location), pick(n.sd))) for share, n in self.parts)
        return Normals(pick(self.location), tuple(parts))

    def _weighted(self, of_part: Callable[[Normal], Floats]) -> Floats:
        return reduce(add, (share * of_part(part) for share, part in self.parts))
