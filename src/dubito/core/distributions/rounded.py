"""A continuous distribution, rounded to whole numbers."""

from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import Tails, log_between
from dubito.common.caching import cached
from dubito.core.distributions.base import Numeric, Support
from dubito.core.distributions.clipped import clipped_moments
from dubito.core.shapes import Cells, PerRow

_WINDOW = 12  # whole numbers around the mean, over which rounding is summed exactly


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
