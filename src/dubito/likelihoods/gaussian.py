"""Constant Gaussian noise: the model of Kong and Kim's Theorem 2."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common import checks
from dubito.common.arrays import Floats, Tensor, namespace
from dubito.likelihoods.base import ForNumbers, Outputs, Units
from dubito.likelihoods.families import Family, Normal
from dubito.priors.scales import LogNormal, ScalePrior

# Both are in standard deviations of the target. Below the least noise, float32 rounding in the
# network's output would dominate the log density.
_DEFAULT_NOISE = LogNormal(0.37, 2.0)
_LEAST_NOISE = 1e-4


def learned_variance(u: Tensor, units: Units, log_factor: Tensor = 0.0) -> Tensor:
    """The noise variance under the default prior, times exp(2 · log_factor)."""
    sd = _DEFAULT_NOISE.value(u) * namespace(u).exp(log_factor)
    return units.spread**2 * (sd**2 + _LEAST_NOISE**2)


def normal_log_prob(residual: Array, variance: Array) -> Array:
    return -0.5 * (residual**2 / variance + jnp.log(variance))


@dataclass(frozen=True)
class ConstantNoise(ForNumbers):
    """Noise of one scale σ for all rows. If it is learned, it is the first parameter.

    A number as `scale` fixes σ, in the target's units. A prior object is the prior of σ in the
    network's units. By default σ is log-normal around 0.37 standard deviations of the target,
    with a log-scale sd of 2.
    """

    scale: float | ScalePrior | None = None

    def __post_init__(self) -> None:
        if not (self.scale is None or isinstance(self.scale, ScalePrior)):
            checks.positive("The noise scale", self.scale)

    @property
    def parameter_count(self) -> int:
        return int(self.scale is None or isinstance(self.scale, ScalePrior))

    def log_prior(self, parameters: Array) -> Array:
        if not isinstance(self.scale, ScalePrior):
            return super().log_prior(parameters)
        return jnp.sum(self.scale.log_prob(parameters[:, 0])) + super().log_prior(parameters[:, 1:])

    def draw_parameters(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        parameters = super().draw_parameters(rng, shape)
        if isinstance(self.scale, ScalePrior):
            parameters[..., 0] = self.scale.draw(rng, shape)
        return parameters

    def _variance(self, outputs: Outputs, units: Units) -> Tensor:
        if self.scale is None:
            return learned_variance(outputs.parameter(0), units)
        if isinstance(self.scale, ScalePrior):
            return self.scale.value(outputs.parameter(0)) ** 2
        return (self.scale / units.scale) ** 2


@dataclass(frozen=True)
class Gaussian(ConstantNoise):
    """y ~ N(f(x), σ²). `scale` is a fixed σ in the target's units, or a prior on σ."""

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        return normal_log_prob(y - outputs.values, self._variance(outputs, units))

    def observations(self, outputs: Outputs, units: Units) -> Family:
        sd = units.scale * self._variance(outputs, units) ** 0.5
        return Normal(units.center + units.scale * outputs.values, sd)
