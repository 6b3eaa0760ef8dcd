"""A distribution with ends that are only a guess."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import expit, log_ndtr

from dubito.backends.tails import Tails
from dubito.common.caching import cached
from dubito.core.distributions.base import Numeric, Support
from dubito.core.distributions.clipped import Clipped
from dubito.core.shapes import Cells, PerRow

_NOISE_DRAWS = 8


@dataclass(frozen=True)
class Softened(Numeric):
    """It is clipped to the ends, but for the chance `free` that the guess is wrong for that row.

    That chance grows with the odds that the prediction lies beyond an end. So an end takes in a
    tail that spills over it, and gives way to a prediction that has passed it. Scores are the inner
    distribution's own.
    """

    inner: Numeric
    low: float | None
    high: float | None
    free: PerRow

    @classmethod
    def of(cls, inner: Numeric, low: float | None, high: float | None, odds: float) -> "Softened":
        """`inner` has all of a posterior's draws. The `odds` are against the guess, for any row."""
        means = inner.mean()
        few = inner.of_draws(np.arange(0, len(means), 1 + len(means) // _NOISE_DRAWS))
        mean, sd = means.mean(axis=0), np.sqrt(means.var(axis=0) + few.variance().mean(axis=0))
        beyond = [sign * (mean - end) for sign, end in ((-1, low), (1, high)) if end is not None]
        z = reduce(np.maximum, beyond) / np.maximum(sd, 1e-300)
        return cls(inner, low, high, expit(np.log(odds) + log_ndtr(z) - log_ndtr(-z)))

    @cached
    def clipped(self) -> Clipped:
        return Clipped(self.inner, self.low, self.high, (False, False), self.inner.support.whole)

    @property
    def support(self) -> Support:
        return self.inner.support._replace(atoms=self.clipped.support.atoms)

    def blend(self, of_inner: Cells, of_clipped: Cells) -> Cells:
        return of_clipped + self.free * (of_inner - of_clipped)

    def kept(self, y: PerRow, cdf: Cells, closed: bool = True) -> Cells:
        """From the inner P(Y ≤ y) to its own; or, if not `closed`, the same for P(Y < y)."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        below, above = (y < low, y >= high) if closed else (y <= low, y > high)
        return self.blend(cdf, np.where(below, 0, np.where(above, 1, cdf)))

    def log_density(self, y: PerRow) -> Cells:
        return self.inner.log_density(y)

    def density(self, y: PerRow) -> Cells:
        is_inside = y == np.clip(y, *self.clipped.support[:2])
        return self.inner.density(y) * np.where(is_inside, 1, self.free)

    def tails(self, y: PerRow) -> Tails:
        return self.inner.tails(y)

    def cdf(self, y: PerRow) -> Cells:
        return self.kept(y, self.inner.cdf(y))

    def cdf_limits(self, y: PerRow) -> tuple[Cells, Cells]:
        before, at = self.inner.cdf_limits(y)
        return self.kept(y, before, closed=False), self.kept(y, at)

    def mean(self) -> Cells:
        return self.blend(self.inner.mean(), self.clipped.mean())

    def variance(self) -> Cells:
        between = self.free * (1 - self.free) * (self.inner.mean() - self.clipped.mean()) ** 2
        return self.blend(self.inner.variance(), self.clipped.variance()) + between

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = map(self.blend, self.inner.shortfall(y), self.clipped.shortfall(y))
        return first, second

    def sample(self, rng: np.random.Generator) -> Cells:
        drawn = self.inner.sample(rng)
        is_free = rng.random(drawn.shape) < self.free
        return np.where(is_free, drawn, np.clip(drawn, *self.clipped.support[:2]))
