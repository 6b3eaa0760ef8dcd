"""A likelihood that rounds a continuous variable to whole numbers, and its distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Floats, PerRow
from dubito.common.caching import cached
from dubito.common.special import Tails, log_between
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.clipped import clipped_moments
from dubito.model.likelihoods.distribution import Numeric, Support
from dubito.model.likelihoods.gaussian import Heteroscedastic
from dubito.model.likelihoods.wrappers import Wrapper
from dubito.model.units import Units

_LEAST_LATENT_SD = 0.05  # before rounding; a smaller sd would only make sampling harder
_WINDOW = 12  # whole numbers around the mean, over which rounding is summed exactly


@dataclass(frozen=True)
class Rounded(Wrapper):
    """A continuous likelihood, rounded to the nearest whole number within bounds.

    It suits ratings, and counts that are underdispersed relative to the Poisson.

    Parameters
    ----------
    family : likelihood or str, default=Heteroscedastic()
        The likelihood of the latent value before rounding.
    low, high : float or None, default=None
        The smallest and the largest possible value, or None for no bound.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Rounded(low=1, high=5))
    """

    words = "a whole number"

    family: Any = Heteroscedastic()
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.ends("Rounded's", self.low, self.high)

    @property
    def support(self) -> Support:
        low = -np.inf if self.low is None else np.ceil(self.low)
        high = np.inf if self.high is None else np.floor(self.high)
        return Support(float(low), float(high), True)

    @property
    def takes(self) -> frozenset[str]:
        """With no bound but 0, the mean stays proportional to an exposure, up to rounding."""
        return super().takes if self.low or self.high is not None else self.family.takes

    def unit_targets(self, rows: int) -> Floats:
        return np.round(super().unit_targets(rows))

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        units = super().units(y, weight, standardize)
        return units._replace(rounding=_LEAST_LATENT_SD / units.scale)

    def _wrap(self, inner: Numeric, outputs: Outputs, units: Units) -> Numeric:
        return RoundedDistribution(inner, *self.support[:2])


@dataclass(frozen=True)
class RoundedDistribution(Numeric):
    """The distribution of clip(round(Y), low, high), where Y follows `inner`."""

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
        """Return the mean and the variance, with `top` as the upper bound.

        They are those of the clipped inner distribution, corrected for rounding near the mean.
        Farther out the inner density is smooth, and rounding changes almost nothing.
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
        """Return the first two lower partial moments at y, which must be a whole number."""
        y = np.maximum(y, self.low)
        mean, variance = self._moments_up_to(np.minimum(y, self.high))
        return y - mean, variance + (y - mean) ** 2

    def sample(self, rng: np.random.Generator) -> Cells:
        return np.clip(np.round(self.inner.sample(rng)), self.low, self.high) + 0.0
