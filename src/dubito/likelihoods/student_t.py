"""Heavy-tailed noise."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from dubito.common.arrays import Floats, Tensor, sigmoid
from dubito.likelihoods.base import Outputs, Units
from dubito.likelihoods.families import Family
from dubito.likelihoods.gaussian import ConstantNoise

_LEAST_DF, _MOST_DF = 2.1, 50.0  # above 2, so that a prediction has a standard deviation


@dataclass(frozen=True)
class StudentT(ConstantNoise):
    """y = f(x) + σ t, with t's degrees of freedom learned between 2.1 and 50.

    `scale` sets σ or its prior, as for `Gaussian`.
    """

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + 1

    def _df(self, outputs: Outputs) -> Tensor:
        return _LEAST_DF * (_MOST_DF / _LEAST_DF) ** sigmoid(1.5 * outputs.parameter(-1) - 0.5)

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        df, variance = self._df(outputs), self._variance(outputs, units)
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * jnp.log(df * variance)
        return constant - (df + 1) / 2 * jnp.log1p((y - outputs.values) ** 2 / (df * variance))

    def observations(self, outputs: Outputs, units: Units) -> Family:
        scale = units.scale * self._variance(outputs, units) ** 0.5
        return _Student(units.center + units.scale * outputs.values, scale, self._df(outputs))


@dataclass(frozen=True)
class _Student(Family):
    location: Floats
    scale: Floats
    df: Floats

    def mean(self) -> Floats:
        return self.location

    def variance(self) -> Floats:
        return self.scale**2 * self.df / (self.df - 2)

    def cdf(self, y: Floats) -> Floats:
        return special.stdtr(self.df, (y - self.location) / self.scale)

    def log_density(self, y: Floats) -> Floats:
        constant = -special.betaln(0.5, self.df / 2) - np.log(self.scale * self.df**0.5)
        z = (y - self.location) / self.scale
        return constant - (self.df + 1) / 2 * np.log1p(z**2 / self.df)

    def sample(self, rng: np.random.Generator) -> Floats:
        return self.location + self.scale * rng.standard_t(self.df, self.location.shape)
