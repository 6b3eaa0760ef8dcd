"""Noise whose size depends on the inputs."""

from dataclasses import dataclass

from dubito.model.distributions.base import Numeric
from dubito.model.distributions.normal import Normal, Normals
from dubito.model.likelihoods.base import ForNumbers, Outputs
from dubito.model.likelihoods.gaussian import learned_variance, measured, normal
from dubito.model.priors.scales import LogNormal
from dubito.model.shapes import Cells
from dubito.model.special import namespace
from dubito.model.units import Units

_GAIN = LogNormal(0.2, 0.4)
_WIDE_SD = LogNormal(0.47, 0.5)
_WIDE_ODDS = LogNormal(0.0005, 1.0)
SHOULDER, _SHOULDER_ODDS = 2.5, LogNormal(0.05, 1.2)
_WIDE_FACTOR = 9.0
_MOST_LOG_FACTOR = 15.0


def log_noise_factor(outputs: Outputs) -> Cells:
    """γ g(x), from the side output and the second parameter."""
    log_factor = _GAIN.value(outputs.parameter(1)) * outputs.side
    return namespace(log_factor).clip(log_factor, -_MOST_LOG_FACTOR, _MOST_LOG_FACTOR)


@dataclass(frozen=True)
class Heteroscedastic(ForNumbers):
    """y - f(x) is N(0, v(x)), with v(x) = r² + σ² exp(2 γ g(x)), but for two wider components.

    g is a second output of the network, and its learned gain γ can shrink it to a constant.
    A free noise level collapses on repeated rows and rounded targets, so it has two guards. r is
    the rounding error of a target on a coarse grid. A rare component N(0, 9 v(x) + τ²), of about
    0.05%, keeps an outlier from bending the fit, and any new row from a vanishing density. The
    shoulder, 2.5 times as wide as the core and of a learned share, takes up mildly heavy tails.
    """

    words = "a number with symmetric noise"
    takes = frozenset({"censoring", "error", "exposure"})
    side_outputs = 1
    parameter_count = 5

    def _variances(self, outputs: Outputs, units: Units) -> tuple[Cells, Cells]:
        """The usual and the wide one."""
        usual = learned_variance(outputs.parameter(0), units, log_noise_factor(outputs))
        usual += units.rounding**2
        floor = (units.spread * _WIDE_SD.value(outputs.parameter(2))) ** 2
        return usual, _WIDE_FACTOR * usual + floor

    def _odds(self, outputs: Outputs) -> tuple[Cells, Cells]:
        """Of the shoulder and of the wide component, against the core."""
        return _SHOULDER_ODDS.value(outputs.parameter(4)), _WIDE_ODDS.value(outputs.parameter(3))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        core, wide = (normal(outputs.values, v, units) for v in self._variances(outputs, units))
        shoulder = Normal(core.location, core.sharpness / SHOULDER)
        parts = core, shoulder, Normal(core.location, wide.sharpness)
        return Normals.by_odds((1.0, *self._odds(outputs)), measured(parts, outputs, units))

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        # Constant noise first, or a chain can settle on explaining signal as noise.
        variance = learned_variance(outputs.parameter(0), units) + units.rounding**2
        return measured([normal(outputs.values, variance, units)], outputs, units)[0]
