"""Distributions that give another one point masses: further ones, or by rounding it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, PerRow, PerTarget
from dubito.common.caching import cached
from dubito.common.special import Tails, log_between, mixed_tails
from dubito.model.distributions.base import Numeric, Support
from dubito.model.distributions.clipped import clipped_moments

_WINDOW = 12  # whole numbers around the mean, over which rounding is summed exactly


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


@dataclass(frozen=True)
class Rounded(Numeric):
    """What lies beyond an end is rounded to that end."""

    inner: Numeric
    low: float
    high: float

    @property
    def support(self) -> Support:
        return Support(self.low, self.high, whole=True)

    def tails(self, y: PerRow) -> Tails:
        return self.inner.tails(xp.floor(y) + 0.5).within(y < self.low, y >= self.high)

    def log_density(self, y: PerRow) -> Cells:
        log_mass = log_between(self.tails(y - 1), self.tails(y))
        return xp.where((y == xp.floor(y)) & (self.low <= y) & (y <= self.high), log_mass, -np.inf)

    def cdf(self, y: PerRow) -> Cells:
        inside = self.inner.cdf(np.floor(y) + 0.5)
        return np.where(y < self.low, 0, np.where(y >= self.high, 1, inside))

    def _moments_up_to(self, top: Cells) -> tuple[Cells, Cells]:
        """Those of the clipped inner one, and what rounding adds near the mean.

        Farther out, the inner density is smooth, and rounding adds nearly nothing.
        """
        ends = (end if np.isfinite(end).all() else None for end in (self.low, top))
        mean, variance = clipped_moments(self.inner, *ends)
        start = np.maximum(np.minimum(np.round(mean) - _WINDOW // 2, top - _WINDOW), self.low)
        stop = np.minimum(start + _WINDOW, top)
        near_mean, near_variance = clipped_moments(self.inner, start, stop)
        first, second = start - mean, (start - mean) ** 2
        for value in (start + step for step in range(1, _WINDOW + 1)):
            reached = (value <= stop) * (1 - self.inner.cdf(value - 0.5))
            first, second = first + reached, second + reached * (2 * (value - mean) - 1)
        shift = first - (near_mean - mean)
        square = variance + second - near_variance - (near_mean - mean) ** 2
        return np.clip(mean + shift, self.low, top), np.maximum(square - shift**2, 1e-12)

    @cached
    def _moments(self) -> tuple[Cells, Cells]:
        return self._moments_up_to(self.high)

    def mean(self) -> Cells:
        return self._moments[0]

    def variance(self) -> Cells:
        return self._moments[1]

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        """For a whole y."""
        y = np.maximum(y, self.low)
        mean, variance = self._moments_up_to(np.minimum(y, self.high))
        return y - mean, variance + (y - mean) ** 2

    def sample(self, rng: np.random.Generator) -> Cells:
        return np.clip(np.round(self.inner.sample(rng)), self.low, self.high) + 0.0
