"""A distribution held within ends: what lay beyond one is a point mass on it."""

from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import xp
from dubito.backends.tails import Tails
from dubito.common.caching import cached
from dubito.core.distributions.base import Numeric, Support
from dubito.core.shapes import Cells, PerRow, PerTarget


@dataclass(frozen=True)
class Clipped(Numeric):
    """An end is None where it is open.

    At an end that is not `scored`, rows are not expected to pile up, and one that lies there gets
    the inner density. So the scores of such a target stay densities.
    """

    inner: Numeric
    low: PerTarget | None
    high: PerTarget | None
    scored: tuple[bool, bool] = (True, True)
    whole: bool = False

    @property
    def support(self) -> Support:
        inner = self.inner.support
        ends = tuple(end for end in (self.low, self.high) if end is not None)
        low = inner.low if self.low is None else self.low
        return Support(
            low, inner.high if self.high is None else self.high, inner.whole, (*inner.atoms, *ends)
        )

    def _outside(self, y: PerRow) -> tuple[PerRow, PerRow]:
        return self.low is not None and y < self.low, self.high is not None and y > self.high

    def log_density(self, y: PerRow) -> Cells:
        log_density = self.inner.log_density(y)
        below, above = self._outside(y)
        at_low, at_high = (
            end is not None and scored and y == end
            for end, scored in zip((self.low, self.high), self.scored, strict=True)
        )
        if at_low is not False or at_high is not False:
            tails = self.inner.tails(y - 1.0 * at_high * self.whole)
            log_density = xp.where(at_low, tails.lower, xp.where(at_high, tails.upper, log_density))
        return xp.where(below | above, -np.inf, log_density)

    def tails(self, y: PerRow) -> Tails:
        above = self.high is not None and y >= self.high
        return self.inner.tails(y).within(self._outside(y)[0], above)

    def cdf(self, y: PerRow) -> Cells:
        above = self.high is not None and y >= self.high
        return np.where(self._outside(y)[0], 0, np.where(above, 1, self.inner.cdf(y)))

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        (below, above), (before, at) = self._outside(y), self.inner.cdf_limits(y)
        before = np.where(below | (y == self.low), 0, np.where(above, 1, before))
        return before, np.where(below, 0, np.where(above | (y == self.high), 1, at))

    @cached
    def _moments(self) -> tuple[Cells, Cells]:
        return clipped_moments(self.inner, self.low, self.high)

    def mean(self) -> Cells:
        return self._moments[0]

    def variance(self) -> Cells:
        return self._moments[1]

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        y = np.maximum(y, self.support.low)
        mean, variance = clipped_moments(self.inner, self.low, np.minimum(y, self.support.high))
        return y - mean, variance + (y - mean) ** 2

    def sample(self, rng: np.random.Generator) -> Cells:
        return np.clip(self.inner.sample(rng), *self.support[:2])


def clipped_moments(inner: Numeric, low: Cells | None, high: Cells | None) -> tuple[Cells, Cells]:
    """The mean and the variance of Y clipped to those ends."""
    center, variance = inner.mean(), inner.variance()
    shift, square = np.zeros(()), variance
    if high is not None:  # min(Y, high) is high less its shortfall
        first, second = inner.shortfall(high)
        gap = high - center
        # Far above all of the mass, those terms would only cancel.
        binds = gap < 1e3 * variance**0.5
        shift = np.where(binds, gap - first, 0)
        square = np.where(binds, gap**2 - 2 * gap * first + second, variance)
    if low is not None:
        first, second = inner.shortfall(low)
        shift, square = shift + first, square - second + 2 * (low - center) * first
    mean = center + shift
    if low is not None or high is not None:
        mean = np.clip(mean, low, high)
    return mean, np.maximum(square - shift**2, 1e-16 * variance)
