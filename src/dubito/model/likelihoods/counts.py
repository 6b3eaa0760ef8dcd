"""Likelihoods for counts, with a log link, and for successes in trials, with a logit link."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from dubito.common.array_api import anywhere, xp
from dubito.common.arrays import Cells, Floats, Mask, PerRow
from dubito.common.caching import cached
from dubito.common.special import (
    LOG_ROOT_TWO_PI,
    NEVER,
    Tails,
    beta_tails,
    between,
    gamma_tails,
    logit_beta_density,
    stirling_error,
)
from dubito.common.specs import saved
from dubito.model.likelihoods.base import ForNumbers, ForPositives, Outputs
from dubito.model.likelihoods.distribution import Numeric, Positive, Support
from dubito.model.units import Units

_LARGEST_LOGIT = 20.0
_MOST_TERMS = 64  # of the beta-binomial's CDF that are summed exactly


def is_count(y: PerRow) -> Mask:
    return (y >= 0) & (y == xp.floor(y))


@dataclass(frozen=True)
class ForCounts(ForPositives):
    """A likelihood for counts. Standardising centres the output on the log of the mean count."""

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
    """Poisson regression: y ~ Poisson(exp f(x)). An exposure multiplies the mean.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Poisson())
    """

    words = "a count"

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return _PoissonDistribution(self.log_level(outputs, units))


@dataclass(frozen=True)
class NegativeBinomial(ForCounts):
    """Overdispersed counts, with the mean m = exp f(x) and the variance m + m²/r.

    The size r is learned between 0.02 and 2,000. An exposure multiplies the mean.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.NegativeBinomial())
    """

    words = "a count"
    parameter_count = 1

    size_range: tuple[float, float] = saved((0.02, 2000.0))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        size = between(*self.size_range, outputs.parameter(0)) / units.spread**2
        return _NegativeBinomialDistribution(self.log_level(outputs, units), size)


@dataclass(frozen=True)
class Counts(Positive):
    """A distribution on 0, 1, 2, …, parameterised by its log mean."""

    log_mean: Cells

    support = Support(0.0, whole=True)

    def mean(self) -> Cells:
        return np.exp(self.log_mean)

    def log_density(self, y: PerRow) -> Cells:
        return xp.where(is_count(y), self._log_mass(abs(y)), -np.inf)

    def tails(self, y: PerRow) -> Tails:
        return self._tails(xp.floor(xp.maximum(y, 0))).within(y < 0)

    def moment_fraction(self, y: PerRow | float, power: int) -> Cells:
        """Return E[Y^power; Y ≤ y] / E[Y^power].

        Weighting by Y, or by Y (Y - 1), gives the same family shifted up by 1 or 2.
        """
        if power < 2:
            return np.where(y >= power, self._cdf(np.floor(np.abs(y - power)), power), 0)
        falling = np.where(y >= 2, self._cdf(np.floor(np.abs(y - 2)), 2), 0)
        of_mean = self.mean() / (self.variance() + self.mean() ** 2)
        return of_mean * self.moment_fraction(y, 1) + (1 - of_mean) * falling

    def masses(self, first: PerRow) -> Iterator[Cells]:
        mass = self.density(first)
        for step in itertools.count():
            yield mass
            mass = mass * self._next_ratio(first + step)

    @abstractmethod
    def _log_mass(self, count: PerRow) -> Cells:
        """Return log P(Y = count)."""

    @abstractmethod
    def _tails(self, count: PerRow) -> Tails:
        """Return log P(Y ≤ count) and log P(Y > count)."""

    @abstractmethod
    def _cdf(self, count: PerRow, shift: int) -> Cells:
        """Return the CDF of Y - shift, weighted by the falling factorial of Y of that order."""

    @abstractmethod
    def _next_ratio(self, count: PerRow) -> Cells:
        """Return P(count + 1) / P(count)."""


@dataclass(frozen=True)
class _PoissonDistribution(Counts):
    def variance(self) -> Cells:
        return self.mean()

    def _log_mass(self, count: PerRow) -> Cells:
        positive = xp.maximum(count, 1)
        log_ratio = self.log_mean - xp.log(positive)
        log_peak = -0.5 * xp.log(positive) - LOG_ROOT_TWO_PI - stirling_error(positive)
        return xp.where(
            count > 0, count * (log_ratio - xp.expm1(log_ratio)) + log_peak, -xp.exp(self.log_mean)
        )

    def _tails(self, count: PerRow) -> Tails:
        log_ratio = self.log_mean - xp.log1p(count)
        return gamma_tails(log_ratio, count + 1).mirrored()

    def _cdf(self, count: PerRow, shift: int) -> Cells:
        return special.pdtr(count, self.mean())

    def _next_ratio(self, count: PerRow) -> Cells:
        return self.mean() / (count + 1)

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(self.mean())


@dataclass(frozen=True)
class _NegativeBinomialDistribution(Counts):
    size: Cells

    def variance(self) -> Cells:
        return self.mean() * (1 + self.mean() / self.size)

    def _log_mass(self, count: PerRow) -> Cells:
        size = self.size
        a, b, log_odds = count + size, count + 1, self.log_mean - xp.log(size)
        log_ways = (b - 0.5) * xp.log1p((size - 1) / b) + (size - 1) * xp.log1p(count / size)
        log_ways += stirling_error(a) - stirling_error(b) - stirling_error(size)
        log_ways += (
            1 - LOG_ROOT_TWO_PI - 0.5 * xp.log(size)
        )  # now log Γ(a) - log Γ(b) - log Γ(size)
        return log_ways - count * xp.logaddexp(0, -log_odds) - size * xp.logaddexp(0, log_odds)

    def _tails(self, count: PerRow) -> Tails:
        return beta_tails(xp.log(self.size) - self.log_mean, self.size, count + 1)

    def _cdf(self, count: PerRow, shift: int) -> Cells:
        return special.betainc(self.size + shift, count + 1, self.size / (self.size + self.mean()))

    def _next_ratio(self, count: PerRow) -> Cells:
        return (count + self.size) / (count + 1) / (1 + self.size / self.mean())

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.poisson(rng.gamma(self.size, self.mean() / self.size))


@dataclass(frozen=True)
class Binomial(ForNumbers):
    """Binomial regression: y ~ Binomial(n, logistic f(x)), where the role "trials" gives n.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Binomial(), roles={"trials": "visits"})
    """

    words = "a number of successes"
    support = Support(0.0, whole=True)
    takes = frozenset({"censoring", "trials"})
    needs_trials = True

    def unit_targets(self, rows: int) -> PerRow:
        return np.arange(rows) % 2.0

    def units(self, y: PerRow, weight: PerRow, standardize: bool) -> Units:
        """Return the logit's units. `y` is a proportion, and its weight includes the trials."""
        successes = np.sum(np.nan_to_num(y) * weight, axis=1, keepdims=True)
        center = special.logit((successes + 0.5) / (weight.sum(axis=1, keepdims=True) + 1))
        return Units.identity(len(y))._replace(center=center * standardize)

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return _BinomialDistribution(self._logit(outputs, units), outputs.fields["trials"])

    def _logit(self, outputs: Outputs, units: Units) -> Cells:
        logit = units.center + units.scale * outputs.values
        return xp.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Overdispersed successes in n trials, where the role "trials" gives n.

    The mean is that of `Binomial`, and the variance is 1 + (n - 1) / (1 + φ) times as large. The
    precision φ is learned.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.BetaBinomial(), roles={"trials": "visits"})
    """

    takes = frozenset({"trials"})
    parameter_count = 1

    precision_range: tuple[float, float] = saved((0.1, 1e6))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        precision = between(*self.precision_range, outputs.parameter(0)) / units.spread**2
        return _BetaBinomialDistribution(
            self._logit(outputs, units), outputs.fields["trials"], precision
        )


@dataclass(frozen=True)
class _Successes(Numeric):
    """A distribution of the number of successes in a known number of trials."""

    logit: Cells
    trials: PerRow

    @property
    def support(self) -> Support:
        return Support(0.0, self.trials, whole=True)

    def mean(self) -> Cells:
        return self.trials * special.expit(self.logit)

    def variance(self) -> Cells:
        return self.mean() * special.expit(-self.logit)

    def log_density(self, y: PerRow) -> Cells:
        inside = self._log_mass(xp.clip(y, 0, self.trials))
        return xp.where(is_count(y) & (y <= self.trials), inside, -np.inf)

    def masses(self, first: PerRow) -> Iterator[Cells]:
        log_mass = self.log_density(first)
        for count in (first + step for step in itertools.count()):
            yield np.exp(log_mass)
            left = np.maximum(self.trials - count, 0)
            with np.errstate(divide="ignore"):
                log_mass = log_mass + np.log(left / (count + 1) * self._odds(count, left))

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first = second = np.zeros(())
        for count, mass in zip(range(int(np.max(y)) + 1), self.masses(0.0), strict=False):
            distance = np.maximum(y - count, 0)
            first, second = first + distance * mass, second + distance**2 * mass
        return first, second

    @abstractmethod
    def _log_mass(self, count: PerRow) -> Cells:
        """Return log P(Y = count)."""

    @abstractmethod
    def _odds(self, count: PerRow, left: PerRow) -> Cells:
        """Return P(count + 1) / P(count), without the ratio of the binomial coefficients."""


def _log_binomial(count: PerRow, trials: PerRow, logit: Cells) -> Cells:
    """Return the binomial log probability by way of a beta density, which avoids cancellation."""
    jacobian = xp.logaddexp(0, logit) + xp.logaddexp(0, -logit)
    return logit_beta_density(logit, count + 1, trials - count + 1) + jacobian - xp.log1p(trials)


@dataclass(frozen=True)
class _BinomialDistribution(_Successes):
    def _log_mass(self, count: PerRow) -> Cells:
        return _log_binomial(count, self.trials, self.logit)

    def _odds(self, count: PerRow, left: PerRow) -> Cells:
        return np.exp(self.logit)

    def tails(self, y: PerRow) -> Tails:
        count = xp.floor(xp.maximum(y, 0))
        tails = beta_tails(-self.logit, xp.maximum(self.trials - count, 1), count + 1)
        return tails.within(y < 0, y >= self.trials)

    def cdf(self, y: PerRow) -> Cells:
        count = np.floor(np.maximum(y, 0))
        failures, probability = np.maximum(self.trials - count, 1), special.expit(-self.logit)
        inside = special.betainc(failures, count + 1, probability)
        return np.where(y >= self.trials, 1, (y >= 0) * inside)

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.binomial(self.trials.astype(int), special.expit(self.logit))


@dataclass(frozen=True)
class _BetaBinomialDistribution(_Successes):
    precision: Cells

    @cached
    def _shapes(self) -> tuple[Cells, Cells]:
        return self.precision / (1 + xp.exp(-self.logit)), self.precision / (1 + xp.exp(self.logit))

    def variance(self) -> Cells:
        return super().variance() * (self.precision + self.trials) / (self.precision + 1)

    def _log_mass(self, count: PerRow) -> Cells:
        """Return likelihood × prior / posterior on the log scale, at one success probability."""
        a, b = self._shapes
        after = a + count, b + (self.trials - count)
        at = xp.log(after[0] / after[1])
        change = logit_beta_density(at, a, b) - logit_beta_density(at, *after)
        return _log_binomial(count, self.trials, at) + change

    def _odds(self, count: PerRow, left: PerRow) -> Cells:
        return (self._shapes[0] + count) / (self._shapes[1] + np.maximum(left - 1, 0))

    def tails(self, y: PerRow) -> Tails:
        """Return the log tail probabilities. This is NumPy code, so sampling cannot use it."""
        with np.errstate(divide="ignore"):
            return Tails(*np.maximum(np.log([cdf := self.cdf(y), 1 - cdf]), NEVER))

    def cdf(self, y: PerRow) -> Cells:
        """Return the CDF, summed exactly near 0 and n, and elsewhere approximated to 0.001."""
        count = np.floor(y)
        mirrored = self.trials - 1 - count < count
        terms = 1 + np.where(mirrored, self.trials - 1 - count, count)
        is_near, total = terms <= _MOST_TERMS, np.zeros(())
        from_end = replace(self, logit=np.where(mirrored, -1, 1) * self.logit)
        for step, mass in zip(range(_MOST_TERMS), from_end.masses(0.0), strict=False):
            total = total + mass * (step < terms)
            if not anywhere(is_near & (step + 1 < terms)):
                break
        cdf = np.where(mirrored, 1 - total, total)
        cdf = np.where(is_near, cdf, self._approximate_cdf(count)) if anywhere(~is_near) else cdf
        return np.clip(cdf, 0, 1)

    def _approximate_cdf(self, count: PerRow) -> Cells:
        """Return the CDF of a beta with the same moments, with an Edgeworth term for skewness."""
        n, probability = np.maximum(self.trials, 2), special.expit(self.logit)
        size, rest = n * (self.precision + 1) / (self.precision + n) - 1, special.expit(-self.logit)
        cdf = special.betainc(size * probability, size * rest, np.clip((count + 0.5) / n, 0, 1))
        sd = n * np.sqrt(probability * rest / (size + 1))
        third = (self.precision + 2 * n) / (self.precision + 2) - 2 * n / (size + 2)
        z = (count + 0.5 - n * probability) / sd
        hermite_term = (z**2 - 1) * np.exp(-(z**2) / 2 - LOG_ROOT_TWO_PI)
        return cdf - (rest - probability) * third / sd / 6 * hermite_term

    def sample(self, rng: np.random.Generator) -> Cells:
        return 1.0 * rng.binomial(self.trials.astype(int), rng.beta(*self._shapes))
