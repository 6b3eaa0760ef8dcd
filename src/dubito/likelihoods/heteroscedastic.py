"""Noise whose size depends on the inputs: the default for regression."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Tensor, namespace, sigmoid
from dubito.likelihoods.base import ForNumbers, Outputs, Units
from dubito.likelihoods.families import ContaminatedNormal, Family
from dubito.likelihoods.gaussian import learned_variance, normal_log_prob
from dubito.priors.scales import LogNormal

_GAIN = LogNormal(0.2, 0.4)
_WIDE_SD = LogNormal(0.47, 0.5)
_WIDE_LOG_ODDS, _WIDE_LOG_ODDS_SD = -6.0, 0.5
_WIDE_FACTOR = 9.0
_MOST_LOG_FACTOR = 15.0


@dataclass(frozen=True)
class Heteroscedastic(ForNumbers):
    """y ~ (1 - ε) N(f(x), v(x)) + ε N(f(x), 9 v(x) + τ²), with v(x) = r² + σ² exp(2 γ g(x)).

    g is a second output of the network, and its learned gain γ can shrink it to a constant.
    A free noise level collapses on repeated rows and rounded targets, so it has two guards. r is
    the rounding error of a target on a coarse grid. The rare wide component (ε is about 0.25%)
    keeps an outlier from bending the fit, and any new row from a vanishing density.
    """

    side_outputs = 1

    @property
    def parameter_count(self) -> int:
        return 4

    def _components(self, outputs: Outputs, units: Units) -> tuple[Tensor, Tensor, Tensor]:
        xp = namespace(outputs.side)
        log_factor = _GAIN.value(outputs.parameter(1)) * outputs.side
        log_factor = xp.clip(log_factor, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)
        usual = learned_variance(outputs.parameter(0), units, log_factor) + units.rounding**2
        wide = _WIDE_FACTOR * usual + (units.spread * _WIDE_SD.value(outputs.parameter(2))) ** 2
        return usual, wide, _WIDE_LOG_ODDS + _WIDE_LOG_ODDS_SD * outputs.parameter(3)

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        usual, wide, log_odds = self._components(outputs, units)
        residual = y - outputs.values
        either = jnp.logaddexp(
            normal_log_prob(residual, usual), log_odds + normal_log_prob(residual, wide)
        )
        return either - jnp.logaddexp(0.0, log_odds)

    def warm_log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        # Constant noise first, or a chain can settle on explaining signal as noise.
        variance = learned_variance(outputs.parameter(0), units) + units.rounding**2
        return normal_log_prob(y - outputs.values, variance)

    def observations(self, outputs: Outputs, units: Units) -> Family:
        usual, wide, log_odds = self._components(outputs, units)
        return ContaminatedNormal(
            units.center + units.scale * outputs.values,
            units.scale * usual**0.5,
            units.scale * wide**0.5,
            sigmoid(log_odds),
        )
