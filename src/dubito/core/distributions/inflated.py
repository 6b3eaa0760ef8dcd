"""A distribution with further point masses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import Tails, mixed_tails
from dubito.core.distributions.base import Numeric, Support
from dubito.core.shapes import Cells, PerRow, PerTarget


@dataclass(frozen=True)
class Inflated(Numeric):
    """Each point comes with its log share, and whether the inner one has a mass there too."""

    inner: Numeric
    log_rest: Cells
    points: tuple[tuple[PerTarget, Cells, bool], ...]

    @property
    def support(self) -> Support:
        inner, points = self.inner.support, [point for point, _, _ in self.points]
        low, high = min(inner.low, *points), np.maximum(inner.high, max(points))
        return Support(low, high, inner.whole, tuple({*inner.atoms, *points}))

    def log_density(self, y: PerRow) -> Cells:
        found = rest = self.log_rest + self.inner.log_density(y)
        for point, log_share, shared in self.points:
            if shared:
                log_share = xp.logaddexp(log_share, xp.where(y == point, rest, 0))
            found = xp.where(y == point, log_share, found)
        return found

    def tails(self, y: PerRow) -> Tails:
        zero = Tails(0 * self.log_rest, 0 * self.log_rest)
        parts = [(xp.exp(own), zero.within(y < at, y >= at)) for at, own, _ in self.points]
        return mixed_tails([(xp.exp(self.log_rest), self.inner.tails(y)), *parts])

    def _mixed(self, of_inner: Cells, of_point: Callable[[float], Cells]) -> Cells:
        of_points = sum(np.exp(own) * of_point(point) for point, own, _ in self.points)
        return np.exp(self.log_rest) * of_inner + of_points

    def mean(self) -> Cells:
        return self._mixed(self.inner.mean(), lambda point: point)

    def variance(self) -> Cells:
        mean = self.mean()
        of_inner = self.inner.variance() + (self.inner.mean() - mean) ** 2
        return self._mixed(of_inner, lambda point: (point - mean) ** 2)

    def cdf(self, y: PerRow) -> Cells:
        return self._mixed(self.inner.cdf(y), lambda point: y >= point)

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        before, at = self.inner.cdf_limits(y)
        return self._mixed(before, lambda p: y > p), self._mixed(at, lambda p: y >= p)

    def masses(self, first: PerRow) -> Iterator[Cells]:
        rest = np.exp(self.log_rest)
        shares = [(point, np.exp(own)) for point, own, _ in self.points]
        for step, mass in enumerate(self.inner.masses(first)):
            yield rest * mass + sum(own * (first + step == point) for point, own in shares)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = self.inner.shortfall(y)
        return (
            self._mixed(first, lambda point: np.maximum(y - point, 0)),
            self._mixed(second, lambda point: np.maximum(y - point, 0) ** 2),
        )

    def sample(self, rng: np.random.Generator) -> Cells:
        drawn = self.inner.sample(rng)
        left = rng.random(drawn.shape)
        for point, log_share, _ in self.points:
            drawn = np.where((left >= 0) & (left < np.exp(log_share)), point, drawn)
            left = left - np.exp(log_share)
        return drawn
