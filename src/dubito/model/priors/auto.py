"""The default prior: Gaussian weights with learned scales per layer, unit, input and output."""

from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Ints
from dubito.model.network import Network, Weights
from dubito.model.priors.base import FREE_START, standard_normal
from dubito.model.priors.scaled import ScaledGaussian
from dubito.model.priors.scales import LogNormal
from dubito.model.scaling import NONE, Run, Scaling

# Chosen on rows held out of the training parts of the benchmark tables, and on synthetic tables.
_LAYER = LogNormal(2.0, 0.5)
_UNIT = LogNormal(1.0, 0.5)
_INPUT = LogNormal(1.0, 0.7)
_OUTPUT = LogNormal(1.0, 1.0)
_LINEAR_PATH = LogNormal(0.2, 1.0)
_LOGIT = LogNormal(2.0, 1.5)
_LINEAR_LOGIT = LogNormal(1.0, 2.0)
_HIDDEN_BIAS = 1.2
_OUTPUT_BIAS = 1.5
_USUAL_FAN_IN = 16
_GAIN = LogNormal(0.7, 1.5)
_FADING = 8.0  # so that a quarter of all units have a gain below 0.007


class _Term(NamedTuple):
    """A matrix's scales, by number: two for each unit, and the first of its sources' own."""

    fan_in: int
    first: Ints
    second: Ints
    each: int


def _gain(u: Array) -> Array:
    """Log-normal above its median, and falling to nothing far faster below."""
    return _GAIN.value(u) * jnp.exp(-_FADING * jnp.minimum(u, 0) ** 2)


def _biases(network: Network) -> tuple[float, ...]:
    return (*[_HIDDEN_BIAS] * len(network.hidden), _OUTPUT_BIAS)


@dataclass(frozen=True)
class Auto(ScaledGaussian):
    """A weight's sd is 1/√fan-in times the log-normal scales of the groups it belongs to.

    Each output has one scale for the network and one for the linear path, so that the data can
    shrink the model to a linear one or to a constant. Side outputs get no learned scale here,
    since the likelihood learns their gain. For `logits` the outputs' scales are wider: log odds
    have no spread to standardise by, and are large where classes hardly overlap.
    """

    early_weight = FREE_START

    logits: bool = False

    def for_logits(self) -> "Auto":
        return replace(self, logits=True)

    def _terms(self, network: Network) -> tuple[Scaling, list[_Term]]:
        """The scales; and which of them each layer has, and then any linear path."""
        scaling, hidden = Scaling(), network.hidden
        output, line = (_LOGIT, _LINEAR_LOGIT) if self.logits else (_OUTPUT, _LINEAR_PATH)
        layers, units = scaling.add(_LAYER, len(hidden)), scaling.add(_UNIT, sum(hidden[:1]))
        inputs = int(scaling.add(_INPUT, network.inputs)[0])
        outputs = np.append(scaling.add(output, network.outputs), [NONE] * network.side_outputs)
        gains = [*map(np.full, hidden, layers), outputs.astype(int)]
        terms = [
            _Term(fan_in, gain, np.full(len(gain), NONE), NONE)
            for gain, (_, fan_in) in zip(gains, network.shapes, strict=True)
        ]
        terms[0] = terms[0]._replace(second=units if hidden else terms[0].second, each=inputs)
        if network.linear_path:
            gain = scaling.add(line, network.outputs)
            terms.append(_Term(network.inputs, gain, np.full(len(gain), NONE), inputs))
        return scaling, terms

    def hyper_size(self, network: Network) -> int:
        return len(self._terms(network)[0].scales)

    def scales(self, network: Network, hyper: Array) -> Weights:
        scaling, terms = self._terms(network)
        median, sd = scaling.constants()
        gains = jnp.append(median * jnp.exp(sd * hyper), 1)
        matrices = [
            (gains[first] * gains[second])[:, None]
            * (1 if each == NONE else gains[each : each + fan_in])
            / fan_in**0.5
            for fan_in, first, second, each in terms
        ]
        path = matrices.pop() if network.linear_path else jnp.ones(())
        return Weights(tuple(matrices), _biases(network), path)

    def scaling(self, network: Network) -> Scaling:
        """The same prior, as the fused code takes it."""
        scaling, terms = self._terms(network)
        for (fan_in, first, second, each), bias in zip_longest(terms, _biases(network)):
            factors = np.full(fan_in, fan_in**-0.5)
            scaling.runs += [Run(factors, a, b, each) for a, b in zip(first, second, strict=True)]
            scaling.runs += [Run(np.full(len(first), bias))] if bias else []
        return scaling

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        return [(0, network.size + len(network.hidden))]

    @property
    def follows_fan_in(self) -> bool:
        return True

    def normal_coordinates(self, network: Network) -> int:
        return self.size(network)

    def start_scales(self, network: Network) -> Array:
        return self.typical_scales(network)


@dataclass(frozen=True)
class AutoUnits(Auto):
    """The default for a sampled width: each unit's outgoing weights share one more scale.

    That scale is next to zero for a quarter of the units, however little noise there is. Such units
    are harmless, so jumps add and remove them freely, and every unit can fade in or out at any
    time by the sampler's own moves. A fixed fan-in stands in for a hidden layer's own, so that a
    jump leaves the other units as they are.
    """

    def hyper_size(self, network: Network) -> int:
        return super().hyper_size(network) + sum(network.hidden)

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(network.hidden, initial=super().hyper_size(network)))[:-1]
        shared, *gains = jnp.split(hyper, cuts)
        scales = super().scales(network, shared)
        later = (
            matrix * (len(gain) / _USUAL_FAN_IN) ** 0.5 * _gain(gain)
            for matrix, gain in zip(scales.matrices[1:], gains, strict=True)
        )
        return scales._replace(matrices=(scales.matrices[0], *later))

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        first = network.size + super().hyper_size(network)
        gains = list(accumulate(network.hidden, initial=first))[:-1]
        return [*super().unit_coordinates(network), *enumerate(gains)]

    @property
    def follows_fan_in(self) -> bool:
        return False

    def warm_log_prob(self, network: Network, flat: Array) -> Array:
        return standard_normal(flat / self.typical_scales(network))

    def locate(self, network: Network, flat: Array) -> Array:
        """Each unit's scale is the typical size of its outgoing weights that are not zero."""
        z = network.unflatten(flat / self.typical_scales(network))
        sizes = [
            jnp.sqrt(jnp.sum(m**4, axis=0) / (jnp.sum(m**2, axis=0) + 1e-9) / 2 + 1e-3)
            for m in z.matrices[1:]
        ]
        later = (matrix / size for matrix, size in zip(z.matrices[1:], sizes, strict=True))
        weights = network.flatten(z._replace(matrices=(z.matrices[0], *later)))
        shared = jnp.zeros(super().hyper_size(network))
        grid = jnp.linspace(-1, 5, 1201)
        gains = (jnp.interp(size * _GAIN.median, _gain(grid), grid) for size in sizes)
        return jnp.concatenate([weights, shared, *gains])
