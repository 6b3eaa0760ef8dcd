"""A distribution under which no value is impossible."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dubito.model.distributions.base import Numeric, Support
from dubito.model.shapes import Cells, PerRow
from dubito.model.special import namespace
from dubito.model.tails import Tails


@dataclass(frozen=True)
class Floored(Numeric):
    """Its log density is never below `floor(y)`. All else is the inner one's."""

    inner: Numeric
    floor: Callable[[PerRow], PerRow]

    def log_density(self, y: PerRow) -> Cells:
        own = self.inner.log_density(y)
        return namespace(own).maximum(own, self.floor(y))

    @property
    def support(self) -> Support:
        return self.inner.support

    def density(self, y: PerRow) -> Cells:
        return self.inner.density(y)

    def mean(self) -> Cells:
        return self.inner.mean()

    def variance(self) -> Cells:
        return self.inner.variance()

    def cdf(self, y: PerRow) -> Cells:
        return self.inner.cdf(y)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        return self.inner.cdf_limits(y)

    def tails(self, y: PerRow) -> Tails:
        return self.inner.tails(y)

    def masses(self, first: PerRow) -> Iterator[Cells]:
        return self.inner.masses(first)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        return self.inner.shortfall(y)

    def sample(self, rng: np.random.Generator) -> Cells:
        return self.inner.sample(rng)
