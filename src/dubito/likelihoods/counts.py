"""Counts. The network gives the log of the mean."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from dubito.common.arrays import Floats, Mask, Tensor, namespace, sigmoid
from dubito.likelihoods.base import ForNumbers, Outputs, Units
from dubito.likelihoods.families import Counts, Family

_LARGEST_LOG_MEAN = 30.0
_LEAST_SIZE, _MOST_SIZE = 0.02, 2000.0


@dataclass(frozen=True)
class ForCounts(ForNumbers):
    """Standardising centres the output on the log mean count. `output_bound` caps the mean."""

    discrete = True
    support = "a whole number that is not negative"

    def supports(self, y: Floats) -> Mask:
        return (y >= 0) & (y == np.floor(y))

    def unit_targets(self, rows: int) -> Floats:
        return np.ones(rows)

    def units(self, y: Floats, weight: Floats, standardize: bool) -> Units:
        total = np.sum(np.nan_to_num(y) * weight, axis=1, keepdims=True)
        center = np.log((total + 0.5) / weight.sum(axis=1, keepdims=True))
        return Units.identity(len(y))._replace(center=center * standardize)

    def encode(self, y: Floats, units: Units) -> Floats:
        return y

    def clip(self, values: Tensor, bound: float, units: Units) -> Tensor:
        return namespace(values).minimum(values, np.log(bound) - units.center)

    def _log_mean(self, outputs: Outputs, units: Units) -> Tensor:
        log_mean = units.center + outputs.values
        return namespace(log_mean).clip(log_mean, -_LARGEST_LOG_MEAN, _LARGEST_LOG_MEAN)


@dataclass(frozen=True)
class Poisson(ForCounts):
    """y ~ Poisson(exp f(x))."""

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        # Relative to the saturated model, so that large counts do not cancel in float32.
        log_mean = self._log_mean(outputs, units)
        gap = log_mean - jnp.log(jnp.maximum(y, 1))
        return jnp.where(y > 0, y * (gap - jnp.expm1(gap)), -jnp.exp(log_mean))

    def observations(self, outputs: Outputs, units: Units) -> Family:
        return _Poisson(np.exp(self._log_mean(outputs, units)))


@dataclass(frozen=True)
class NegativeBinomial(ForCounts):
    """Counts with mean m = exp f(x) and variance m + m²/r; r is learned between 0.02 and 2,000."""

    @property
    def parameter_count(self) -> int:
        return 1

    def _size(self, outputs: Outputs) -> Tensor:
        return _LEAST_SIZE * (_MOST_SIZE / _LEAST_SIZE) ** sigmoid(outputs.parameter(0))

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        size = self._size(outputs)
        log_odds = self._log_mean(outputs, units) - jnp.log(size)
        return (
            _log_coefficient(y, size)
            - y * jnp.logaddexp(0, -log_odds)
            - size * jnp.logaddexp(0, log_odds)
        )

    def observations(self, outputs: Outputs, units: Units) -> Family:
        return _NegativeBinomial(np.exp(self._log_mean(outputs, units)), self._size(outputs))


def _log_coefficient(y: Array, size: Array) -> Array:
    """log Γ(y + size) - log Γ(size) - log Γ(y + 1), by Stirling's series where y is large."""
    a, b = y + size, y + 1
    stirling = (b - 0.5) * jnp.log1p((size - 1) / b) + (size - 1) * (jnp.log(a) - 1)
    ratio = jnp.where(y > 20, stirling + (1 / a - 1 / b) / 12, gammaln(a) - gammaln(b))
    return ratio - gammaln(size)


def _on_counts(y: Floats, log_mass: Floats) -> Floats:
    return np.where((y >= 0) & (y == np.floor(y)), log_mass, -np.inf)


@dataclass(frozen=True)
class _Poisson(Counts):
    rate: Floats

    def mean(self) -> Floats:
        return self.rate

    def variance(self) -> Floats:
        return self.rate

    def cdf(self, y: Floats) -> Floats:
        return np.where(y >= 0, special.pdtr(np.floor(np.abs(y)), self.rate), 0)

    def log_density(self, y: Floats) -> Floats:
        return _on_counts(y, y * np.log(self.rate) - self.rate - special.gammaln(np.abs(y) + 1))

    def next_ratio(self, count: int) -> Floats:
        return self.rate / (count + 1)

    def sample(self, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.rate).astype(float)


@dataclass(frozen=True)
class _NegativeBinomial(Counts):
    rate: Floats
    size: Floats

    def mean(self) -> Floats:
        return self.rate

    def variance(self) -> Floats:
        return self.rate + self.rate**2 / self.size

    def cdf(self, y: Floats) -> Floats:
        success = self.size / (self.size + self.rate)
        return np.where(y >= 0, special.betainc(self.size, np.floor(np.abs(y)) + 1, success), 0)

    def log_density(self, y: Floats) -> Floats:
        count, odds = np.abs(y), self.rate / self.size
        coefficient = -np.log(count + self.size) - special.betaln(self.size, count + 1)
        return _on_counts(y, coefficient - count * np.log1p(1 / odds) - self.size * np.log1p(odds))

    def next_ratio(self, count: int) -> Floats:
        return (count + self.size) / (count + 1) * self.rate / (self.rate + self.size)

    def sample(self, rng: np.random.Generator) -> Floats:
        return rng.poisson(rng.gamma(self.size, self.rate / self.size)).astype(float)
