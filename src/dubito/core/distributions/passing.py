"""A distribution that changes how observations are scored, and nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dubito.backends.tails import Tails
from dubito.core.distributions.base import Numeric, Support
from dubito.core.shapes import Cells, PerRow


@dataclass(frozen=True)
class Passing(Numeric):
    inner: Numeric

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
