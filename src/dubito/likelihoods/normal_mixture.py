"""Noise whose shape depends on the inputs: skewed, or with several humps."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Tensor, namespace
from dubito.likelihoods.base import Outputs, Units
from dubito.likelihoods.families import Family, Normal, Normals
from dubito.likelihoods.heteroscedastic import SHOULDER, Heteroscedastic
from dubito.priors.scales import LogNormal

_SHOULDERS = 2
_GAIN = LogNormal(0.5, 0.5)
_MOST_LOG_ODDS, _MOST_LOG_WIDTH = 10.0, 3.0


@dataclass(frozen=True)
class NormalMixture(Heteroscedastic):
    """`Heteroscedastic` with two shoulders, whose shares, widths and offsets follow the inputs.

    Three more learned gains can shrink those to constants. The network's main output places the
    core, not the mean: tied to the mean, a narrow core would move whenever a share did.
    """

    side_outputs = 1 + 3 * _SHOULDERS

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + 3

    def _parts(self, outputs: Outputs, units: Units) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each normal's share, mean and sd, in the network's units."""
        xp, core = namespace(outputs.side), outputs.values
        first, *others = xp.split(outputs.side, self.side_outputs, axis=-2)
        usual, wide = self._variances(outputs._replace(side=first), units)
        shoulder_odds, wide_odds = self._odds(outputs)
        of_share, of_width, of_offset = (_GAIN.value(outputs.parameter(k)) for k in (5, 6, 7))
        parts = [(1.0, core, usual**0.5), (wide_odds, core, wide**0.5)]
        for share, width, offset in zip(others[::3], others[1::3], others[2::3], strict=True):
            log_odds = xp.clip(2 * of_share * share, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
            log_width = xp.clip(of_width * width / 2, -_MOST_LOG_WIDTH, _MOST_LOG_WIDTH)
            sd = SHOULDER * usual**0.5 * xp.exp(log_width)
            odds = shoulder_odds / _SHOULDERS * xp.exp(log_odds)
            parts.append((odds, core + of_offset * offset * sd, sd))
        total = reduce(add, (odds for odds, _, _ in parts))
        return [(odds / total, mean, sd) for odds, mean, sd in parts]

    def log_prob(self, outputs: Outputs, y: Array, units: Units) -> Array:
        parts = self._parts(outputs, units)
        halved = [0.5 * ((y - mean) / sd) ** 2 for _, mean, sd in parts]
        least = jax.lax.stop_gradient(reduce(jnp.minimum, halved))
        terms = (
            share / sd * jnp.exp(least - own)
            for (share, _, sd), own in zip(parts, halved, strict=True)
        )
        return jnp.log(reduce(add, terms)) - least

    def observations(self, outputs: Outputs, units: Units) -> Family:
        parts = tuple(
            (share, Normal(units.center + units.scale * mean, units.scale * sd))
            for share, mean, sd in self._parts(outputs, units)
        )
        return Normals(reduce(add, (share * part.location for share, part in parts)), parts)
