"""Noise whose size depends on the inputs: the default for regression."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.lax import rsqrt

from dubito.common.arrays import Tensor, namespace
from dubito.likelihoods.base import ForNumbers, Outputs, Units
from dubito.likelihoods.families import Family, Normal, Normals
from dubito.likelihoods.gaussian import learned_variance, normal_log_prob
from dubito.priors.scales import LogNormal

_GAIN = LogNormal(0.2, 0.4)
_WIDE_SD = LogNormal(0.47, 0.5)
_WIDE_ODDS = LogNormal(0.0005, 1.0)
SHOULDER, _SHOULDER_ODDS = 2.5, LogNormal(0.05, 1.2)
_WIDE_FACTOR = 9.0
_MOST_LOG_FACTOR = 15.0


@dataclass(frozen=True)
class Heteroscedastic(ForNumbers):
    """y - f(x) is N(0, v(x)), with v(x) = r² + σ² exp(2 γ g(x)), but for two wider components.

    g is a second output of the network, and its learned gain γ can shrink it to a constant.
    A free noise level collapses on repeated rows and rounded targets, so it has two guards. r is
    the rounding error of a target on a coarse grid. A rare component N(0, 9 v(x) + τ²), of about
    0.05%, keeps an outlier from bending the fit, and any new row from a vanishing density. The
    shoulder, 2.5 times as wide as the core and of a learned share, takes up mildly heavy tails.
    """

    side_outputs = 1

    @property
    def parameter_count(self) -> int:
        return 5

    def _variances(self, outputs: Outputs, units: Units) -> tuple[Tensor, Tensor]:
        """The usual and the wide one."""
        log_factor = _GAIN.value(outputs.parameter(1)) * outputs.side
        log_factor = namespace(log_factor).clip(log_factor, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)
        usual = learned_variance(outputs.parameter(0), units, log_factor) + units.rounding**2
        floor = (units.spread * _WIDE_SD.value(outputs.parameter(2))) ** 2
        return usual, _WIDE_FACTOR * usual + floor

    def _odds(self, outputs: Outputs) -> tuple[Tensor, Tensor]:
        """Of the shoulder and of the wide component, against the core."""
        return _SHOULDER_ODDS.value(outputs.parameter(4)), _WIDE_ODDS.value(outputs.parameter(3))

    def _components(self, outputs: Outputs, units: Units) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The usual and the wide variance; the shoulder's and the wide share."""
        odds = self._odds(outputs)
        return *self._variances(outputs, units), *(each / (1 + sum(odds)) for each in odds)

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        usual, wide, shoulder, share = self._components(outputs, units)
        # The wide exponent is factored out, so the others are never positive and one log suffices.
        halved, narrow, broad = 0.5 * (y - outputs.values) ** 2, rsqrt(usual), rsqrt(wide)
        core, flank = (
            jnp.exp(halved * (broad**2 - (narrow / times) ** 2)) / times for times in (1, SHOULDER)
        )
        total = narrow * ((1 - shoulder - share) * core + shoulder * flank) + share * broad
        return jnp.log(total) - halved * broad**2

    def warm_log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        # Constant noise first, or a chain can settle on explaining signal as noise.
        variance = learned_variance(outputs.parameter(0), units) + units.rounding**2
        return normal_log_prob(y - outputs.values, variance)

    def observations(self, outputs: Outputs, units: Units) -> Family:
        usual, wide, shoulder, share = self._components(outputs, units)
        mean, sd = units.center + units.scale * outputs.values, units.scale * usual**0.5
        parts = (
            (1 - shoulder - share, Normal(mean, sd)),
            (shoulder, Normal(mean, SHOULDER * sd)),
            (share, Normal(mean, units.scale * wide**0.5)),
        )
        return Normals(mean, parts)
