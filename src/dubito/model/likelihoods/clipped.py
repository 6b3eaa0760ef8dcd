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
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.distribution import Numeric, Support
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
    """A Tobit model: values beyond a bound are observed as that bound (Tobin, 1958).

    Parameters
    ----------
    family : likelihood or str, default=Heteroscedastic()
        The likelihood of the latent value before clipping.
    low : float or None, default=0.0
        The lower bound, or None for no bound.
    high : float or None, default=None
        The upper bound, or None for no bound.
    piles : {"both", "low", "high", "neither"}, default="both"
        The bounds at which the data have a point mass. Any other bound only limits the predictions,
        and an observation on it is scored by its density.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Clipped("gaussian", low=0, high=100))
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
        """Whether an observation on each bound is scored by a probability, not a density."""
        whole = self.family.support.whole
        return whole or self.piles in ("both", "low"), whole or self.piles in ("both", "high")

    @property
    def support(self) -> Support:
        inner, ends = self.family.support, (self.low, self.high)
        low, high = (
            of_family if end is None else float(end)
            for of_family, end in zip(inner, ends, strict=False)
        )
        with_mass = [end for end, scored in zip(ends, self.scored, strict=True) if scored]
        atoms = {*inner.atoms, *(float(end) for end in with_mass if end is not None)}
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
    """The distribution of clip(Y, low, high), where Y follows `inner` and None is no bound.

    The probability beyond a bound becomes a point mass on it. At a bound that is not `scored`, the
    data are not expected to have a point mass, and an observation there gets the inner density. The
    scores of such a target thus remain densities.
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
        """Return whether y lies below the lower bound, and whether above the upper one."""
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
    """Return the mean and the variance of clip(Y, low, high), from lower partial moments."""
    center, variance = inner.mean(), inner.variance()
    shift, square = np.zeros(()), variance
    if high is not None:  # min(Y, high) = high - (high - Y)⁺
        first, second = inner.shortfall(high)
        distance = high - center
        # A bound far above all of the mass is ignored, since these terms would cancel.
        binds = distance < 1e3 * variance**0.5
        shift = np.where(binds, distance - first, 0)
        square = np.where(binds, distance**2 - 2 * distance * first + second, variance)
    if low is not None:
        first, second = inner.shortfall(low)
        shift, square = shift + first, square - second + 2 * (low - center) * first
    mean = center + shift
    if low is not None or high is not None:
        mean = np.clip(mean, low, high)
    return mean, np.maximum(square - shift**2, 1e-16 * variance)


@dataclass(frozen=True)
class SoftClipped(Numeric):
    """A distribution that is clipped to bounds which were inferred, and so may be wrong.

    It is a mixture of the unclipped `inner`, with the probability `free`, and the clipped one. That
    probability grows with the odds that the row's prediction lies beyond a bound. So a bound
    absorbs a tail that spills over it, but yields to a prediction that has passed it. Observations
    are scored by the inner distribution.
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
        """Build it from all posterior draws, given the prior odds that a bound is wrong."""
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
        """Return the mixture of a quantity's unclipped and clipped values."""
        return of_clipped + self.free * (of_inner - of_clipped)

    def kept(self, y: PerRow, cdf: Cells, closed: bool = True) -> Cells:
        """Return P(Y ≤ y), or P(Y < y) if not `closed`, given the same for `inner`."""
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
