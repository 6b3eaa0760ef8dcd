"""The normal distribution, and finite mixtures of it or of others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from dubito.common.array_api import constant, rough, xp
from dubito.common.arrays import Cells, PerRow
from dubito.common.special import LOG_ROOT_TWO_PI, NEVER, Tails, mixed_tails, normal_tails
from dubito.model.distributions.base import Numeric, Support


@dataclass(frozen=True)
class Mixture(Numeric):
    """Each component follows its share. `center` is the mixture's mean, where that is known."""

    parts: tuple[tuple[Cells, Any], ...]
    center: Cells | None = None

    @classmethod
    def by_odds(cls, odds: Sequence[Cells], parts: Sequence[Any], center: Cells = None) -> Self:
        total = reduce(add, odds)
        return cls(tuple(zip((own / total for own in odds), parts, strict=True)), center)

    @property
    def support(self) -> Support:
        return self.parts[0][1].support

    def mean(self) -> Cells:
        return self._weighted(lambda part: part.mean()) if self.center is None else self.center

    def variance(self) -> Cells:
        mean = self.mean()
        return self._weighted(lambda part: part.variance() + (part.mean() - mean) ** 2)

    def log_density(self, y: PerRow) -> Cells:
        # A value that no part can give must not make the gradient NaN.
        terms = (xp.log(share) + xp.maximum(own.log_density(y), NEVER) for share, own in self.parts)
        found = reduce(xp.logaddexp, terms)
        return xp.where(found > NEVER / 2, found, -np.inf)

    def density(self, y: PerRow) -> Cells:
        return self._weighted(lambda part: part.density(y))

    def cdf(self, y: PerRow) -> Cells:
        return self._weighted(lambda part: part.cdf(y))

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        return self._each_weighted(lambda part: part.near(y))

    def tails(self, y: PerRow) -> Tails:
        return mixed_tails([(share, part.tails(y)) for share, part in self.parts])

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = self._each_weighted(lambda part: part.shortfall(y))
        return first, second

    def sample(self, rng: np.random.Generator) -> Cells:
        drawn = self.parts[0][1].sample(rng)
        left = rng.random(drawn.shape)
        for share, part in self.parts[1:]:
            drawn = np.where((left >= 0) & (left < share), part.sample(rng), drawn)
            left = left - share
        return drawn

    def _weighted(self, of_part: Callable[[Any], Cells]) -> Cells:
        return reduce(add, (share * of_part(part) for share, part in self.parts))

    def _each_weighted(self, of_part: Callable[[Any], tuple[Cells, ...]]) -> tuple[Cells, ...]:
        found = ([share * own for own in of_part(part)] for share, part in self.parts)
        return tuple(reduce(add, own) for own in zip(*found, strict=True))


@dataclass(frozen=True)
class Normal(Numeric):
    location: Cells
    inverse_sd: Cells  # 1 / sd, which spares every formula a division

    def mean(self) -> Cells:
        return self.location

    def variance(self) -> Cells:
        return 1 / self.inverse_sd**2

    def exponent(self, y: PerRow) -> Cells:
        return -0.5 * ((y - self.location) * self.inverse_sd) ** 2

    def log_density(self, y: PerRow) -> Cells:
        return self.exponent(y) + (xp.log(self.inverse_sd) - LOG_ROOT_TWO_PI)

    def density(self, y: PerRow) -> Cells:
        return np.exp(np.maximum(self.exponent(y), -300) - LOG_ROOT_TWO_PI) * self.inverse_sd

    def cdf(self, y: PerRow) -> Cells:
        return ndtr((y - self.location) * self.inverse_sd)

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        z = rough((y - self.location) * self.inverse_sd)
        density = np.exp(np.maximum(-0.5 * z * z, -300) - LOG_ROOT_TWO_PI) * self.inverse_sd
        return ndtr(z), density, -z * self.inverse_sd * density

    def tails(self, y: PerRow) -> Tails:
        return normal_tails((y - self.location) * self.inverse_sd)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        gap, variance, (chance, density, _) = y - self.location, self.variance(), self.near(y)
        first = gap * chance + variance * density
        return first, gap * first + variance * chance

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.normal(self.location, 1 / self.inverse_sd)


@dataclass(frozen=True)
class Normals(Mixture):
    """A mixture of normals. Those that share a location have the widest last."""

    @property
    def concentric(self) -> bool:
        return all(part.location is self.parts[0][1].location for _, part in self.parts)

    def mean(self) -> Cells:
        return self.parts[0][1].location if self.concentric else super().mean()

    def log_density(self, y: PerRow) -> Cells:
        # The largest exponent is factored out, so no term overflows and one log suffices.
        exponents = [part.exponent(y) for _, part in self.parts]
        largest = exponents[-1]
        if not self.concentric:
            largest = constant(reduce(xp.maximum, exponents))
        terms = (
            share * part.inverse_sd * (1 if own is largest else xp.exp(own - largest))
            for (share, part), own in zip(self.parts, exponents, strict=True)
        )
        return xp.log(reduce(add, terms)) + largest - LOG_ROOT_TWO_PI

    def sample(self, rng: np.random.Generator) -> Cells:
        location, inverse_sd = vars(self.parts[0][1]).values()
        left = rng.random(location.shape)
        for share, part in self.parts[1:]:
            own, left = (left >= 0) & (left < share), left - share
            location = np.where(own, part.location, location)
            inverse_sd = np.where(own, part.inverse_sd, inverse_sd)
        return Normal(location, inverse_sd).sample(rng)
