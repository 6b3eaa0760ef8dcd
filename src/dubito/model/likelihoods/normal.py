"""The normal distribution, and finite mixtures of normal or other distributions."""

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
from dubito.model.likelihoods.distribution import Numeric, Support


@dataclass(frozen=True)
class Mixture(Numeric):
    """A finite mixture of (weight, component) `parts`. `center` is its mean, if known."""

    parts: tuple[tuple[Cells, Any], ...]
    center: Cells | None = None

    @classmethod
    def by_odds(cls, odds: Sequence[Cells], parts: Sequence[Any], center: Cells = None) -> Self:
        """Build a mixture from unnormalised weights."""
        total = reduce(add, odds)
        return cls(tuple(zip((weight / total for weight in odds), parts, strict=True)), center)

    @property
    def support(self) -> Support:
        return self.parts[0][1].support

    def mean(self) -> Cells:
        return self._weighted(lambda part: part.mean()) if self.center is None else self.center

    def variance(self) -> Cells:
        mean = self.mean()
        return self._weighted(lambda part: part.variance() + (part.mean() - mean) ** 2)

    def log_density(self, y: PerRow) -> Cells:
        # A value outside every component's support must not make the gradient NaN.
        terms = (
            xp.log(weight) + xp.maximum(part.log_density(y), NEVER) for weight, part in self.parts
        )
        total = reduce(xp.logaddexp, terms)
        return xp.where(total > NEVER / 2, total, -np.inf)

    def density(self, y: PerRow) -> Cells:
        return self._weighted(lambda part: part.density(y))

    def cdf(self, y: PerRow) -> Cells:
        return self._weighted(lambda part: part.cdf(y))

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        return self._each_weighted(lambda part: part.near(y))

    def tails(self, y: PerRow) -> Tails:
        return mixed_tails([(weight, part.tails(y)) for weight, part in self.parts])

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = self._each_weighted(lambda part: part.shortfall(y))
        return first, second

    def sample(self, rng: np.random.Generator) -> Cells:
        drawn = self.parts[0][1].sample(rng)
        uniform = rng.random(drawn.shape)
        for weight, part in self.parts[1:]:
            drawn = np.where((uniform >= 0) & (uniform < weight), part.sample(rng), drawn)
            uniform = uniform - weight
        return drawn

    def _weighted(self, of_part: Callable[[Any], Cells]) -> Cells:
        return reduce(add, (weight * of_part(part) for weight, part in self.parts))

    def _each_weighted(self, of_part: Callable[[Any], tuple[Cells, ...]]) -> tuple[Cells, ...]:
        weighted = ([weight * value for value in of_part(part)] for weight, part in self.parts)
        return tuple(reduce(add, terms) for terms in zip(*weighted, strict=True))


@dataclass(frozen=True)
class Normal(Numeric):
    """The normal distribution, parameterised by its mean and its inverse sd."""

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
        distance, variance, (cdf, density, _) = y - self.location, self.variance(), self.near(y)
        first = distance * cdf + variance * density
        return first, distance * first + variance * cdf

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.normal(self.location, 1 / self.inverse_sd)


@dataclass(frozen=True)
class Normals(Mixture):
    """A mixture of normals. If they share a location, the widest must come last."""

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
            weight * part.inverse_sd * (1 if exponent is largest else xp.exp(exponent - largest))
            for (weight, part), exponent in zip(self.parts, exponents, strict=True)
        )
        return xp.log(reduce(add, terms)) + largest - LOG_ROOT_TWO_PI

    def sample(self, rng: np.random.Generator) -> Cells:
        location, inverse_sd = vars(self.parts[0][1]).values()
        uniform = rng.random(location.shape)
        for weight, part in self.parts[1:]:
            chosen, uniform = (uniform >= 0) & (uniform < weight), uniform - weight
            location = np.where(chosen, part.location, location)
            inverse_sd = np.where(chosen, part.inverse_sd, inverse_sd)
        return Normal(location, inverse_sd).sample(rng)
