"""Noise whose shape depends on the inputs: skewed, or with several humps."""

from dataclasses import dataclass

import numpy as np

from dubito.backends.arrays import xp
from dubito.common.arrays import Floats
from dubito.common.specs import saved
from dubito.core.distributions.base import Numeric
from dubito.core.distributions.normal import Normal, Normals
from dubito.core.likelihoods.base import Outputs
from dubito.core.likelihoods.flexible import Flexible
from dubito.core.likelihoods.gaussian import measured, normal
from dubito.core.likelihoods.heteroscedastic import Heteroscedastic
from dubito.core.priors.scales import LogNormal
from dubito.core.units import Units

_SHOULDERS = 2
_MOST_LOG_ODDS, _MOST_LOG_WIDTH = 10.0, 3.0


@dataclass(frozen=True)
class NormalMixture(Heteroscedastic):
    """`Heteroscedastic` with two shoulders, whose shares, widths and offsets follow the inputs.

    Three more learned gains can shrink those to constants. The network's main output places the
    core, not the mean: tied to the mean, a narrow core would move whenever a share did.
    """

    words = "a number whose noise is skewed or has several humps"
    side_outputs, noise_outputs = 1 + 3 * _SHOULDERS, 0

    shape_gain: LogNormal = saved(LogNormal(0.5, 0.5))
    wide_odds: LogNormal = saved(LogNormal(0.002, 1.7))
    wide_offset: float = saved(0.7)  # the prior's sd, over the target's

    @property
    def parameter_count(self) -> int:  # type: ignore[override]
        return 8 + bool(self.wide_offset)

    def warm_distribution(self, outputs: Outputs, units: Units) -> Numeric:
        return Flexible().warm_distribution(outputs, units)

    def split_start(self) -> tuple[Floats, Floats]:
        """Three equal humps, each of two fifths of the width, side by side."""
        return np.array([0, 3.7, -3.7, -5, 3.7, -3.7, 5]), -0.45 * np.eye(self.parameter_count)[0]

    def distribution(self, outputs: Outputs, units: Units) -> Numeric:
        first, *others = xp.split(outputs.side, self.side_outputs, axis=-2)
        variances = self._variances(outputs._replace(side=first), units)
        core, wide = (normal(outputs.values, variance, units) for variance in variances)
        if self.wide_offset:
            offset = self.wide_offset * units.sd * outputs.parameter(8)
            wide = normal(outputs.values + offset, variances[1], units)
        shoulder_odds, wide_odds = self._odds(outputs)
        of_share, of_width, of_offset = (
            self.shape_gain.value(outputs.parameter(k)) for k in (5, 6, 7)
        )
        odds, parts = [1.0, wide_odds], [core, wide]
        for share, width, offset in zip(others[::3], others[1::3], others[2::3], strict=True):
            log_odds = xp.clip(2 * of_share * share, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
            log_width = xp.clip(of_width * width / 2, -_MOST_LOG_WIDTH, _MOST_LOG_WIDTH)
            sharpness = core.sharpness / self.shoulder * xp.exp(-log_width)
            odds.append(shoulder_odds / _SHOULDERS * xp.exp(log_odds))
            parts.append(Normal(core.location + of_offset * offset / sharpness, sharpness))
        return Normals.by_odds(odds, measured(parts, outputs, units))
