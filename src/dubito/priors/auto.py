"""The default prior: Gaussian weights with learned scales per layer, unit, input and output."""

from dataclasses import dataclass
from itertools import accumulate

import jax.numpy as jnp
from jax import Array

from dubito.network.network import Network, Weights
from dubito.priors.scaled import ScaledGaussian
from dubito.priors.scales import LogNormal

# Chosen on rows held out of the training parts of the benchmark tables, and on synthetic tables.
_LAYER = LogNormal(2.0, 0.5)
_UNIT = LogNormal(1.0, 0.5)
_INPUT = LogNormal(1.0, 0.7)
_OUTPUT = LogNormal(1.0, 1.0)
_LINEAR_PATH = LogNormal(0.2, 1.0)
_HIDDEN_BIAS = 1.2
_OUTPUT_BIAS = 1.5


@dataclass(frozen=True)
class Auto(ScaledGaussian):
    """A weight's sd is 1/√fan-in times the log-normal scales of the groups it belongs to.

    Each output has one scale for the network and one for the linear path, so that the data can
    shrink the model to a linear one or to a constant. Side outputs get no learned scale here,
    since the likelihood learns their gain.
    """

    def _groups(self, network: Network) -> list[int]:
        first_width = network.hidden[0] if network.hidden else 0
        linear = network.outputs * network.linear_path
        return [len(network.hidden), first_width, network.inputs, network.outputs, linear]

    def hyper_size(self, network: Network) -> int:
        return sum(self._groups(network))

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(self._groups(network)))[:-1]
        layers, units, inputs, outputs, linear = jnp.split(hyper, cuts)
        last = jnp.concatenate([_OUTPUT.value(outputs), jnp.ones(network.side_outputs)])
        gains = [*_LAYER.value(layers), last[:, None]]
        matrices = [g / fan_in**0.5 for g, (_, fan_in) in zip(gains, network.shapes, strict=True)]
        per_input = _INPUT.value(inputs)
        matrices[0] = matrices[0] * per_input
        if network.hidden:
            matrices[0] = matrices[0] * _UNIT.value(units)[:, None]
        path = jnp.ones(())
        if network.linear_path:
            path = _LINEAR_PATH.value(linear)[:, None] * per_input / network.inputs**0.5
        biases = (*[_HIDDEN_BIAS] * len(network.hidden), _OUTPUT_BIAS)
        return Weights(tuple(matrices), biases, path)

    def start_scales(self, network: Network) -> Array:
        return self.typical_scales(network)
