"""A finite mixture of distributions that have the same support."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import NEVER, Tails, mixed_tails
from dubito.core.distributions.base import Numeric, Support
from dubito.core.shapes import Cells, PerRow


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
