"""Likelihoods whose noise is a mixture, so that it can be skewed, heavy-tailed or multimodal.

The default's noise is a simple family plus a second component with a learned weight, offset and
width. That component can be a heavy tail on one side or both, or a second mode, and its weight may
depend on the inputs. Under the prior it is rare and close to the first, so the noise shrinks to the
simple family. The predicted mean is that of the whole mixture, so every row counts in it, whichever
component explains the row.

The network's main output is the location of the first component. If it were the mixture's mean, a
narrow first component would move whenever the weight did, and the sampler could hardly change that
weight.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.common.array_api import rsqrt, xp
from dubito.common.arrays import Cells, Floats
from dubito.common.specs import saved
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.likelihoods.gaussian import Heteroscedastic, Varying, measured, normal
from dubito.model.likelihoods.normal import Mixture, Normal, Normals
from dubito.model.likelihoods.positive import Exponentiated, GeneralizedGamma
from dubito.model.priors.scales import LogNormal
from dubito.model.units import Units

# The warm start has a fixed wide component, or it would bend the function to reach the tail's rows.
_WARM_ODDS, _WARM_WIDTH = 0.02, 6.0
_SHOULDERS = 2
_MOST_LOG_ODDS, _MOST_LOG_WIDTH = 10.0, 3.0


@dataclass(frozen=True)
class TwoComponents(Varying):
    """The base of mixtures with a rare second component.

    The last four parameters are that component's offset, width and odds, and the gain by which its
    log odds follow the second side output.
    """

    side_outputs, noise_outputs = 2, 1

    second_odds: LogNormal = saved(LogNormal(0.004, 1.7))
    odds_gain: LogNormal = saved(LogNormal(0.25, 0.7))
    second_width: LogNormal = saved(LogNormal(1.0, 0.8))  # relative to the typical noise sd
    second_offset: float = saved(1.5)  # the prior sd, relative to that width

    def _second_component(
        self, outputs: Outputs, usual_sd: Cells
    ) -> tuple[Outputs, Cells, Cells, Cells]:
        """Return the first component's outputs, and the second's odds, offset and added sd."""
        first, second = xp.split(outputs.side, 2, axis=-2)
        log_factor = xp.clip(self.odds_gain.value(outputs.parameter(-1)) * second, -10.0, 10.0)
        odds = self.second_odds.value(outputs.parameter(-2)) * xp.exp(log_factor)
        width = usual_sd * self.second_width.value(outputs.parameter(-3))
        offset = self.second_offset * outputs.parameter(-4) * width
        return outputs._replace(side=first), odds, offset, width

    def warm_parameters(self) -> Floats:
        """Start the second component wide and not too rare, or the network would fit its rows."""
        start = np.zeros(self.parameter_count)
        for at, prior, value in (
            (-3, self.second_width, _WARM_WIDTH),
            (-2, self.second_odds, _WARM_ODDS),
        ):
            start[at] = np.log(value / prior.median) / prior.sd
        return start

    def _usual_sd(self, outputs: Outputs, units: Units) -> Cells:
        """Return the typical noise sd before recalibration, which must not move the mean."""
        return units.sd * xp.minimum(self.noise.value(outputs.parameter(0)), 1.0)


@dataclass(frozen=True)
class Flexible(TwoComponents):
    """Heteroscedastic noise that can be skewed, heavy-tailed or bimodal.

    The noise is a mixture of three normals. The core has the variance v(x), as in
    `Heteroscedastic`. A "shoulder" is 2.5 times as wide, and its learned weight and offset give
    skew. The last is rare under the prior, and has a learned offset, the variance v(x) + τ², and a
    weight that may depend on the inputs.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.Flexible())
    """

    words = "a number with flexible noise"
    takes = frozenset({"censoring", "error", "exposure"})
    parameter_count = 8

    shoulder: float = saved(2.5)
    shoulder_odds: LogNormal = saved(LogNormal(0.05, 1.2))

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        first, odds, offset, width = self._second_component(outputs, self._usual_sd(outputs, units))
        variance = self.learned_variance(first, units, self.log_noise_factor(first))
        variance = variance + units.rounding**2
        of_shoulder = self.shoulder_odds.value(outputs.parameter(2))
        skew = outputs.parameter(3) * variance * rsqrt(variance)
        shift = odds * offset / (1 + odds)
        core = outputs.values - skew * (of_shoulder / (1 + of_shoulder))
        mean, *parts = measured(
            [
                normal(outputs.values + shift, variance, units),
                normal(core, variance, units),
                normal(core + skew, self.shoulder**2 * variance, units),
                normal(outputs.values + offset, variance + width**2, units),
            ],
            outputs,
            units,
        )
        return Normals.by_odds((1.0, of_shoulder, odds * (1 + of_shoulder)), parts, mean.location)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        core = self.constant_normal(outputs, units)
        wide = Normal(core.location, core.inverse_sd / _WARM_WIDTH)
        return Normals.by_odds((1.0, _WARM_ODDS), (core, wide))


@dataclass(frozen=True)
class FlexibleGamma(TwoComponents, GeneralizedGamma):
    """Positive values, as a mixture of `GeneralizedGamma` and a rare log-normal component.

    The second component's mean is a learned multiple of the first's, and its weight may depend on
    the inputs.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.FlexibleGamma())
    """

    parameter_count = 7

    # On the log scale a wide first component is a long tail already, so the second's prior stops
    # growing with it at `widest_unit`. Its offset and width level off by `largest_offset`.
    widest_unit: float = saved(0.3)
    largest_offset: float = saved(4.0)

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        usual = (units.scale * self._usual_sd(outputs, units)) ** 2
        first, odds, offset, width = self._second_component(
            outputs, rsqrt(1 / usual + self.widest_unit**-2)
        )
        offset = offset * rsqrt(1 + (offset / self.largest_offset) ** 2)
        core: Any = super().distribution(first, units)
        # A gamma's σ can be large from its lower tail alone, so it is the variance that is matched.
        variance = core.log_normal_variance() + 1 / (width**-2 + (self.largest_offset / 3) ** -2)
        second = Exponentiated(Normal(core.log_mean + offset - variance / 2, rsqrt(variance)))
        mean = xp.exp(core.log_mean) * (1 + odds * xp.exp(offset)) / (1 + odds)
        return Mixture.by_odds((1.0, odds), (core, second), mean)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        core = self._with_noise(outputs, units, 0.0, 0.0)
        logs = [Normal(core.log_mean - core.sd**2 / 2, 1 / (k * core.sd)) for k in (1, _WARM_WIDTH)]
        return Exponentiated(Normals.by_odds((1.0, _WARM_ODDS), logs))  # type: ignore[arg-type]


@dataclass(frozen=True)
class NormalMixture(Heteroscedastic):
    """A mixture density network, for noise whose skew or modes change with the inputs.

    It is `Heteroscedastic` with two shoulder components, whose weights, widths and offsets depend
    on the inputs. Three more learned gains can shrink those to constants. The main output is the
    location of the core component, and not the mixture's mean.

    Examples
    --------
    >>> from dubito import BNNRegressor, likelihoods
    >>> model = BNNRegressor(likelihood=likelihoods.NormalMixture())
    """

    words = "a number whose noise is skewed or has several modes"
    side_outputs, noise_outputs = 1 + 3 * _SHOULDERS, 0

    shape_gain: LogNormal = saved(LogNormal(0.5, 0.5))
    wide_odds: LogNormal = saved(LogNormal(0.002, 1.7))
    wide_offset: float = saved(0.7)  # the prior sd, relative to the target's sd

    @property
    def parameter_count(self) -> int:  # type: ignore[override]
        return 8 + bool(self.wide_offset)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return Flexible().warm_distribution(outputs, units)

    def split_start(self) -> tuple[Floats, Floats]:
        """Start from three equal modes side by side, each with two fifths of the width."""
        return np.array([0, 3.7, -3.7, -5, 3.7, -3.7, 5]), -0.45 * np.eye(self.parameter_count)[0]

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        first, *others = xp.split(outputs.side, self.side_outputs, axis=-2)
        variances = self._variances(outputs._replace(side=first), units)
        core, wide = (normal(outputs.values, variance, units) for variance in variances)
        if self.wide_offset:
            offset = self.wide_offset * units.sd * outputs.parameter(8)
            wide = normal(outputs.values + offset, variances[1], units)
        shoulder_odds, wide_odds = self._odds(outputs)
        weight_gain, width_gain, offset_gain = (
            self.shape_gain.value(outputs.parameter(k)) for k in (5, 6, 7)
        )
        odds, parts = [1.0, wide_odds], [core, wide]
        for weight, width, offset in zip(others[::3], others[1::3], others[2::3], strict=True):
            log_odds = xp.clip(2 * weight_gain * weight, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
            log_width = xp.clip(width_gain * width / 2, -_MOST_LOG_WIDTH, _MOST_LOG_WIDTH)
            inverse_sd = core.inverse_sd / self.shoulder * xp.exp(-log_width)
            odds.append(shoulder_odds / _SHOULDERS * xp.exp(log_odds))
            parts.append(Normal(core.location + offset_gain * offset / inverse_sd, inverse_sd))
        return Normals.by_odds(odds, measured(parts, outputs, units))
