"""The default prior: Gaussian weights with learned scales per layer, input and output."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Tensor
from dubito.model.priors.base import FREE_START, standard_normal
from dubito.model.priors.scaled import ScaledGaussian
from dubito.model.priors.scales import INPUT_SCALE, NONE, LogNormal, Scaling
from dubito.model.terms.network import Network

# These were tuned on synthetic tables, and on rows held out of the benchmarks' training sets.
_LAYER = LogNormal(2.0, 0.5)
_OUTPUT = LogNormal(1.0, 1.0)
_LOGIT = LogNormal(2.0, 1.5)
_HIDDEN_BIAS = 1.2
OUTPUT_BIAS = 1.5
_USUAL_FAN_IN = 16
_FADING = 8.0  # With this rate, a quarter of all units have a gain below 0.007.


@dataclass(frozen=True)
class _Fading(LogNormal):
    """A scale that is log-normal above its median, and falls to zero far faster below it."""

    def value(self, u: Tensor) -> Tensor:
        return super().value(u) * xp.exp(-_FADING * xp.minimum(u, 0) ** 2)


_GAIN = _Fading(0.7, 1.5)


@dataclass(frozen=True)
class Auto(ScaledGaussian):
    """The default prior: a weight's sd is 1/√fan-in times the log-normal scales of its groups.

    Each hidden layer, input and output has a scale. An output's scale lets the data shrink the
    network to a constant. Side outputs, which set the likelihood's other parameters, get none here,
    since the likelihood learns their gain. With `logits` the outputs' scales are wider: log odds
    have no spread to standardise by, and are large where classes hardly overlap.
    """

    early_weight = FREE_START

    logits: bool = False

    follows_fan_in = True

    def for_logits(self) -> "Auto":
        return replace(self, logits=True)

    def scaling(self, network: Network) -> Scaling:
        scaling, hidden = Scaling(), network.hidden
        layers, inputs = scaling.add(_LAYER, len(hidden)), scaling.add(INPUT_SCALE, network.inputs)
        outputs = scaling.add(_LOGIT if self.logits else _OUTPUT, network.outputs)
        gains = [*layers, np.append(outputs, np.full(network.side_outputs, NONE))]
        for k, (shape, gain) in enumerate(zip(network.shapes, gains, strict=True)):
            fan_in, each = self._sources(scaling, shape[1]) if k else (shape[1], inputs)
            scaling.add_matrix(shape, fan_in**-0.5, gain, each=each)
            bias = _HIDDEN_BIAS if k < len(hidden) else OUTPUT_BIAS
            scaling.add_matrix((1, shape[0]), bias)
        return scaling

    def _sources(self, scaling: Scaling, width: int) -> tuple[int, Any]:
        """Return the fan-in from a hidden layer, and the indices of any scales of its units."""
        return width, ()

    def normal_coordinates(self, network: Network) -> int:
        return self.size(network)

    def start_scales(self, network: Network) -> Tensor:
        return self.typical_scales(network)


@dataclass(frozen=True)
class AutoUnits(Auto):
    """The default prior for a sampled width: each unit's outgoing weights share one more scale.

    That scale is next to zero for a quarter of the units, however little noise there is. Such units
    are harmless, so jumps add and remove them freely, and every unit can fade in or out at any
    time by the sampler's own moves. A fixed fan-in replaces each hidden layer's width, so that a
    jump leaves the other units as they are.
    """

    follows_fan_in = False

    def _sources(self, scaling: Scaling, width: int) -> tuple[int, Any]:
        return _USUAL_FAN_IN, scaling.add(_GAIN, width)

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        first = self.size(network) - sum(network.hidden)
        return list(enumerate(accumulate(network.hidden[:-1], initial=first)))

    def warm_log_prob(self, network: Network, flat: Tensor) -> Tensor:
        return standard_normal(flat / self.typical_scales(network))

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        """Return a position where a unit's scale is the size of its nonzero outgoing weights."""
        z = network.unflatten(flat / self.typical_scales(network))
        sizes = [
            xp.sqrt(xp.sum(m**4, axis=0) / (xp.sum(m**2, axis=0) + 1e-9) / 2 + 1e-3)
            for m in z.matrices[1:]
        ]
        later = (matrix / size for matrix, size in zip(z.matrices[1:], sizes, strict=True))
        weights = network.flatten(z._replace(matrices=(z.matrices[0], *later)))
        shared = np.zeros(self.size(network) - network.size - sum(network.hidden))
        grid = xp.linspace(-1, 5, 1201)
        gains = (xp.interp(size * _GAIN.median, _GAIN.value(grid), grid) for size in sizes)
        return xp.concatenate([weights, shared, *gains])
