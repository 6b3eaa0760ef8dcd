"""Noise whose size depends on the inputs."""

from dataclasses import dataclass

from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric
from dubito.core.distributions.normal import Normal, Normals
from dubito.core.likelihoods.base import Outputs
from dubito.core.likelihoods.gaussian import Varying, measured, normal
from dubito.core.priors.scales import LogNormal
from dubito.core.shapes import Cells
from dubito.core.units import Units


@dataclass(frozen=True)
class Heteroscedastic(Varying):
    """y - f(x) is N(0, v(x)), with v(x) = r² + σ² exp(2 γ g(x)), but for two wider components.

    g is a second output of the network, and its learned gain γ can shrink it to a constant.
    A free noise level collapses on repeated rows and rounded targets, so it has two guards. r is
    the rounding error of a target on a coarse grid. A rare component N(0, 9 v(x) + τ²), of about
    0.05%, keeps an outlier from bending the fit, and any new row from a vanishing density. The
    shoulder, 2.5 times as wide as the core and of a learned share, takes up mildly heavy tails.
    """

    words = "a number with symmetric noise"
    takes = frozenset({"censoring", "error", "exposure"})
    side_outputs = noise_outputs = 1
    parameter_count = 5

    shoulder: float = saved(2.5)
    shoulder_odds: LogNormal = saved(LogNormal(0.05, 1.2))
    wide_factor: float = saved(9.0)
    wide_sd: LogNormal = saved(LogNormal(0.47, 0.5))
    wide_odds: LogNormal = saved(LogNormal(0.0005, 1.0))

    def _variances(self, outputs: Outputs, units: Units) -> tuple[Cells, Cells]:
        """The usual and the wide one."""
        usual = self.learned_variance(outputs, units, self.log_noise_factor(outputs))
        usual += units.rounding**2
        floor = (units.spread * self.wide_sd.value(outputs.parameter(2))) ** 2
        return usual, self.wide_factor * usual + floor

    def _odds(self, outputs: Outputs) -> tuple[Cells, Cells]:
        """Of the shoulder and of the wide component, against the core."""
        return self.shoulder_odds.value(outputs.parameter(4)), self.wide_odds.value(
            outputs.parameter(3)
        )

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        core, wide = (normal(outputs.values, v, units) for v in self._variances(outputs, units))
        shoulder = Normal(core.location, core.sharpness / self.shoulder)
        parts = core, shoulder, Normal(core.location, wide.sharpness)
        return Normals.by_odds((1.0, *self._odds(outputs)), measured(parts, outputs, units))

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return self.constant_normal(outputs, units)
