"""Counts. The network gives the log of the mean."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from dubito.backends.arrays import xp
from dubito.backends.special import LOG_ROOT_TWO_PI, between, stirling_error
from dubito.backends.tails import Tails, beta_tails, gamma_tails
from dubito.common.arrays import Floats, Mask
from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric, Positive, Support
from dubito.core.likelihoods.base import ForPositives, Outputs
from dubito.core.shapes import Cells, PerRow
from dubito.core.units import Units


def is_count(y: PerRow) -> Mask:
    return (y >= 0) & (y == xp.floor(y))


@dataclass(frozen=True)
class ForCounts(ForPositives):
    """Standardising centres the output on the log mean count. `output_bound` caps the mean."""

    support = Support(0.0, whole=True)
    takes = frozenset({"censoring", "exposure"})
    largest_log = 30.0

    def supports(self, y: Floats) -> Mask:
        return is_count(y)

    def unit_targets(self, rows: int) -> Floats:
        return np.ones(rows)

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        total = np.sum(np.nan_to_num(y) * weight, axis=1, keepdims=True)
        center = np.log((total + 0.5) / weight.sum(axis=1, keepdims=True))
        return Units.identity(len(y))._replace(center=center * standardize)


@dataclass(frozen=True)
class Poisson(ForCounts):
    """y ~ Poisson(exp f(x))."""

    words = "a count"

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return _Poisson(self.log_level(outputs, units))


@dataclass(frozen=True)
class NegativeBinomial(ForCounts):
    """Counts with mean m = exp f(x) and variance m + m²/r; r is learned between 0.02 and 2,000."""

    words = "a count"
    parameter_count = 1

    size_range: tuple[float, float] = saved((0.02, 2000.0))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        size = between(*self.size_range, outputs.parameter(0)) / units.spread**2
        return _NegativeBinomial(self.log_level(outputs, units), size)


@dataclass(frozen=True)
class Counts(Positive):
    log_mean: Cells

    @property
    def support(self) -> Support:
        return Support(0.0, whole=True)

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def log_density(self, y: PerRow) -> Cells:
        return xp.where(is_count(y), self._log_mass(abs(y)), -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return self._tails(xp.floor(xp.maximum(y, 0))).within(y < 0)

    def moment_share(self, y: PerRow | float, power: int) -> Cells:
        """Weighting by Y, or by Y (Y - 1), gives the same family moved up by 1 or 2."""
        if power < 2:
            return np.where(y >= power, self._cdf(np.floor(np.abs(y - power)), power), 0)
        falling = np.where(y >= 2, self._cdf(np.floor(np.abs(y - 2)), 2), 0)
        of_mean = self.mean() / (self.variance() + self.mean() ** 2)
        return of_mean * self.moment_share(y, 1) + (1 - of_mean) * falling

    def masses(self, first: PerRow) -> Iterator[Cells]:
        mass = self.density(first)
        for step in itertools.count():
            yield mass
            mass = mass * self._next_ratio(first + step)

    @abstractmethod
    def _log_mass(self, count: PerRow) -> Cells: ...

    @abstractmethod
    def _tails(self, count: PerRow) -> Tails: ...

    @abstractmethod
    def _cdf(self, count: PerRow, moved: int) -> Cells: ...

    @abstractmethod
    def _next_ratio(self, count: PerRow) -> Cells:
        """P(count + 1) / P(count)."""


@dataclass(frozen=True)
class _Poisson(Counts):
    def variance(self) -> Cells:
        return self.mean()

    def _log_mass(self, count: PerRow) -> Cells:
        some = xp.maximum(count, 1)
        gap = self.log_mean - xp.log(some)
        at_best = -0.5 * xp.log(some) - LOG_ROOT_TWO_PI - stirling_error(some)
        return xp.where(count > 0, count * (gap - xp.expm1(gap)) + at_best, -xp.exp(self.log_mean))

    def _tails(self, count: PerRow) -> Tails:
        log_ratio = self.log_mean - xp.log1p(count)
        return gamma_tails(log_ratio, count + 1).mirrored()

    def _cdf(self, count: PerRow, moved: int) -> Cells:
        return special.pdtr(count, self.mean())

    def _next_ratio(self, count: PerRow) -> Cells:
        return self.mean() / (count + 1)

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(self.mean())


@dataclass(frozen=True)
class _NegativeBinomial(Counts):
    size: Cells

    def variance(self) -> Cells:
        return self.mean() * (1 + self.mean() / self.size)

    def _log_mass(self, count: PerRow) -> Cells:
        size = self.size
        a, b, log_odds = count + size, count + 1, self.log_mean - xp.log(size)
        ways = (b - 0.5) * xp.log1p((size - 1) / b) + (size - 1) * xp.log1p(count / size)
        ways += stirling_error(a) - stirling_error(b) - stirling_error(size)
        ways += 1 - LOG_ROOT_TWO_PI - 0.5 * xp.log(size)  # now log Γ(a) - log Γ(b) - log Γ(size)
        return ways - count * xp.logaddexp(0, -log_odds) - size * xp.logaddexp(0, log_odds)

    def _tails(self, count: PerRow) -> Tails:
        return beta_tails(xp.log(self.size) - self.log_mean, self.size, count + 1)

    def _cdf(self, count: PerRow, moved: int) -> Cells:
        return special.betainc(self.size + moved, count + 1, self.size / (self.size + self.mean()))

    def _next_ratio(self, count: PerRow) -> Cells:
        return (count + self.size) / (count + 1) / (1 + self.size / self.mean())

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(rng.gamma(self.size, self.mean() / self.size))
