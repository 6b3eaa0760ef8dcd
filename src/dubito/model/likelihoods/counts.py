"""Counts. The network gives the log of the mean."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from dubito.common.arrays import Floats, Mask
from dubito.model.distributions.base import Numeric, Support
from dubito.model.likelihoods.base import ForPositives, Outputs
from dubito.model.shapes import Cells, PerRow
from dubito.model.special import LOG_ROOT_TWO_PI, namespace, sigmoid, stirling_error
from dubito.model.units import Units

_LEAST_SIZE, _MOST_SIZE = 0.02, 2000.0


def is_count(y: PerRow) -> Mask:
    return (y >= 0) & (y == namespace(y).floor(y))


@dataclass(frozen=True)
class ForCounts(ForPositives):
    """Standardising centres the output on the log mean count. `output_bound` caps the mean."""

    discrete = True
    support = "a whole number that is not negative"
    largest_log = 30.0

    def supports(self, y: Floats) -> Mask:
        return is_count(y)

    def unit_targets(self, rows: int) -> Floats:
        return np.ones(rows)

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        total = np.sum(np.nan_to_num(y) * weight, axis=1, keepdims=True)
        center = np.log((total + 0.5) / weight.sum(axis=1, keepdims=True))
        return Units.identity(len(y))._replace(center=center * standardize)

    def for_sampling(self, y: PerRow, units: Units) -> tuple[PerRow, Units]:
        return y, units


@dataclass(frozen=True)
class Poisson(ForCounts):
    """y ~ Poisson(exp f(x))."""

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return _Poisson(self.log_level(outputs, units))


@dataclass(frozen=True)
class NegativeBinomial(ForCounts):
    """Counts with mean m = exp f(x) and variance m + m²/r; r is learned between 0.02 and 2,000."""

    parameter_count = 1

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        size = _LEAST_SIZE * (_MOST_SIZE / _LEAST_SIZE) ** sigmoid(outputs.parameter(0))
        return _NegativeBinomial(self.log_level(outputs, units), size)


@dataclass(frozen=True)
class Counts(Numeric):
    log_mean: Cells

    @property
    def support(self) -> Support:
        return Support(0.0, whole=True)

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def log_density(self, y: PerRow) -> Cells:
        return namespace(self.log_mean).where(is_count(y), self._log_mass(abs(y)), -np.inf)

    @abstractmethod
    def _log_mass(self, count: PerRow) -> Cells: ...


@dataclass(frozen=True)
class _Poisson(Counts):
    def variance(self) -> Cells:
        return self.mean()

    def _log_mass(self, count: PerRow) -> Cells:
        xp = namespace(self.log_mean)
        some = xp.maximum(count, 1)
        gap = self.log_mean - xp.log(some)
        at_best = -0.5 * xp.log(some) - LOG_ROOT_TWO_PI - stirling_error(some)
        return xp.where(count > 0, count * (gap - xp.expm1(gap)) + at_best, -xp.exp(self.log_mean))

    def cdf(self, y: PerRow) -> Cells:
        return np.where(y >= 0, special.pdtr(np.floor(np.abs(y)), self.mean()), 0)

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(self.mean())


@dataclass(frozen=True)
class _NegativeBinomial(Counts):
    size: Cells

    def variance(self) -> Cells:
        return self.mean() * (1 + self.mean() / self.size)

    def _log_mass(self, count: PerRow) -> Cells:
        xp, size = namespace(self.log_mean), self.size
        a, b, log_odds = count + size, count + 1, self.log_mean - xp.log(size)
        ways = (b - 0.5) * xp.log1p((size - 1) / b) + (size - 1) * xp.log1p(count / size)
        ways += stirling_error(a) - stirling_error(b) - stirling_error(size)
        ways += 1 - LOG_ROOT_TWO_PI - 0.5 * xp.log(size)  # now log Γ(a) - log Γ(b) - log Γ(size)
        return ways - count * xp.logaddexp(0, -log_odds) - size * xp.logaddexp(0, log_odds)

    def cdf(self, y: PerRow) -> Cells:
        success = self.size / (self.size + self.mean())
        return np.where(y >= 0, special.betainc(self.size, np.floor(np.abs(y)) + 1, success), 0)

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(rng.gamma(self.size, self.mean() / self.size))
