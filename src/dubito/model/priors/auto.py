"""The default prior: Gaussian weights with learned scales per layer, unit, input and output."""

from dataclasses import dataclass, replace
from itertools import accumulate

import jax.numpy as jnp
from jax import Array

from dubito.model.network import Network, Weights
from dubito.model.priors.base import FREE_START, standard_normal
from dubito.model.priors.scaled import ScaledGaussian
from dubito.model.priors.scales import LogNormal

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

    def _groups(self, network: Network) -> list[int]:
        first_width = network.hidden[0] if network.hidden else 0
        linear = network.outputs * network.linear_path
        return [len(network.hidden), first_width, network.inputs, network.outputs, linear]

    def hyper_size(self, network: Network) -> int:
        return sum(self._groups(network))

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(self._groups(network)))[:-1]
        layers, units, inputs, outputs, linear = jnp.split(hyper, cuts)
        output, linear_path = (_LOGIT, _LINEAR_LOGIT) if self.logits else (_OUTPUT, _LINEAR_PATH)
        last = jnp.concatenate([output.value(outputs), jnp.ones(network.side_outputs)])
        gains = [*_LAYER.value(layers), last[:, None]]
        matrices = [g / fan_in**0.5 for g, (_, fan_in) in zip(gains, network.shapes, strict=True)]
        per_input = _INPUT.value(inputs)
        matrices[0] = matrices[0] * per_input
        if network.hidden:
            matrices[0] = matrices[0] * _UNIT.value(units)[:, None]
        path = jnp.ones(())
        if network.linear_path:
            path = linear_path.value(linear)[:, None] * per_input / network.inputs**0.5
        biases = (*[_HIDDEN_BIAS] * len(network.hidden), _OUTPUT_BIAS)
        return Weights(tuple(matrices), biases, path)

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

    That scale has much mass near zero, so a unit that the data do not need becomes harmless, and
    can then be switched off at once. A fixed fan-in stands in for a hidden layer's own, so that
    doing so leaves the other units as they are.
    """

    def hyper_size(self, network: Network) -> int:
        return super().hyper_size(network) + sum(network.hidden)

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(network.hidden, initial=super().hyper_size(network)))[:-1]
        shared, *gains = jnp.split(hyper, cuts)
        scales = super().scales(network, shared)
        later = (
            matrix * (len(gain) / _USUAL_FAN_IN) ** 0.5 * _GAIN.value(gain)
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
        return jnp.concatenate([weights, shared, *(jnp.log(size) / _GAIN.sd for size in sizes)])
