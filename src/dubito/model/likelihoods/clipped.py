"""A likelihood that is clipped to bounds (a Tobit model), and its distributions."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, log_ndtr

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow, PerTarget
from dubito.common.caching import cached, forwarded
from dubito.common.special import Tails
from dubito.model.distributions.base import Numeric, Support
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.gaussian import Heteroscedastic
from dubito.model.likelihoods.wrappers import Wrapper, describe_point_masses
from dubito.model.units import Units

_NOISE_DRAWS = 8  # the number of draws from which the mean noise variance is estimated
# The value of `Clipped.piles`, by whether the lower and the upper bound have a point mass.
PILES = {
    (True, True): "both",
    (True, False): "low",
    (False, True): "high",
    (False, False): "neither",
}


@dataclass(frozen=True)
class Clipped(Wrapper):
    """The family's values beyond an end are seen as that end (Tobin, 1958). None leaves it open.

    `piles` names the ends at which rows pile up: "both", "low", "high" or "neither". Another end
    only limits the predictions, and a row on it is scored by its density.
    """

    family: Any = Heteroscedastic()
    low: float | None = 0.0
    high: float | None = None
    piles: str = "both"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.ends("Clipped's", self.low, self.high)
        checks.one_of("value for piles", self.piles, PILES.values())

    @property
    def scored(self) -> tuple[bool, bool]:
        whole = self.family.support.whole
        return whole or self.piles in ("both", "low"), whole or self.piles in ("both", "high")

    @property
    def support(self) -> Support:
        inner, ends = self.family.support, (self.low, self.high)
        low, high = (
            own if end is None else float(end) for own, end in zip(inner, ends, strict=False)
        )
        piled = [end for end, scored in zip(ends, self.scored, strict=True) if scored]
        atoms = {*inner.atoms, *(float(end) for end in piled if end is not None)}
        return Support(low, high, inner.whole, tuple(sorted(atoms)))

    def supports(self, y: Floats) -> Mask:
        return super().supports(y) & self.family.supports(y)

    @property
    def words(self) -> str:
        added = set(self.support.atoms) - set(self.family.support.atoms)
        return self.family.words + describe_point_masses(added)

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        low, high = (end if end is None else units.at(float(end)) for end in (self.low, self.high))
        return ClippedDistribution(inner, low, high, self.scored, self.support.whole)


@dataclass(frozen=True)
class ClippedDistribution(Numeric):
    """A distribution held within ends: what lay beyond one is a point mass on it.

    An end is None where it is open.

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
        high = inner.high if self.high is None else self.high
        return Support(low, high, inner.whole, (*inner.atoms, *ends))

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


@dataclass(frozen=True)
class SoftClipped(Numeric):
    """It is clipped to the ends, but for the chance `free` that the guess is wrong for that row.

    That chance grows with the odds that the prediction lies beyond an end. So an end takes in a
    tail that spills over it, and gives way to a prediction that has passed it. Scores are the inner
    distribution's own.
    """

    inner: Numeric
    low: float | None
    high: float | None
    free: PerRow

    log_density = forwarded("inner.log_density")
    tails = forwarded("inner.tails")

    @classmethod
    def of(
        cls, inner: Numeric, low: float | None, high: float | None, odds: float
    ) -> "SoftClipped":
        """`inner` has all of a posterior's draws. The `odds` are against the guess, for any row."""
        means = inner.mean()
        few = inner.of_draws(np.arange(0, len(means), 1 + len(means) // _NOISE_DRAWS))
        mean, sd = means.mean(axis=0), np.sqrt(means.var(axis=0) + few.variance().mean(axis=0))
        beyond = [sign * (mean - end) for sign, end in ((-1, low), (1, high)) if end is not None]
        z = reduce(np.maximum, beyond) / np.maximum(sd, 1e-300)
        return cls(inner, low, high, expit(np.log(odds) + log_ndtr(z) - log_ndtr(-z)))

    @cached
    def clipped(self) -> ClippedDistribution:
        return ClippedDistribution(
            self.inner, self.low, self.high, (False, False), self.inner.support.whole
        )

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

    def density(self, y: PerRow) -> Cells:
        is_inside = y == np.clip(y, *self.clipped.support[:2])
        return self.inner.density(y) * np.where(is_inside, 1, self.free)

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
