"""The fused network as a JAX function with a gradient. It agrees with `Network.__call__`."""

import os
import threading
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common import notes
from dubito.common.arrays import Tensor
from dubito.model.network import Network, Weights

_SLACK = 16  # floats at the end of each unit's row, so that units do not share cache sets
_LOCK = threading.Lock()


class Hidden(NamedTuple):
    """What the fused code learns of the hidden layers only as it runs."""

    code: Tensor = None
    widths: Tensor = None


def serves(network: Network) -> bool:
    """On one CPU device, for every activation but SiLU. DUBITO_FUSED=0 turns it off."""
    if network.activation == "silu" or os.environ.get("DUBITO_FUSED") == "0":
        return False
    if jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return False
    with _LOCK:
        return _engine() is not None


@cache
def _engine() -> Any:
    try:
        from dubito.model.fused.library import install

        return install()
    except (ImportError, OSError, RuntimeError) as error:
        notes.note(f"The fused CPU code could not be set up ({error}), so fits are slower.")
        return None


def code_of(network: Network) -> Tensor:
    """The fused code's number for the network's activation."""
    from dubito.model.fused.layer import LEAKY_RELU, TANH

    return np.int32(TANH if network.activation == "tanh" else LEAKY_RELU)


def evaluate(network: Network, code: Tensor, weights: Weights, x: Array) -> tuple[Array, ...]:
    """As `network.paths(weights, x)`, with the activation of that `code`. It skips idle units."""
    from dubito.model.fused.layer import TILE

    rows = x.shape[-1]
    padded = jnp.pad(x, ((0, 0), (0, -rows % TILE))) if rows % TILE else x
    last = _layers(network, weights.matrices, weights.biases, padded, Hidden(code, weights.in_use))
    if not network.linear_path:
        return (last[:, :rows],)
    line, no_bias = replace(network, hidden=()), np.zeros(network.outputs, np.float32)
    return last[:, :rows], _layers(line, (weights.linear,), (no_bias,), padded, Hidden())[:, :rows]


def _settings(
    network: Network, matrices: Any, rows: int, hidden: Hidden, layer: int, activated: bool
) -> tuple[Any, Any]:
    from dubito.model.fused.layer import IDENTITY

    widths = network.hidden if hidden.widths is None else hidden.widths.astype(np.int32)
    used = [network.inputs, *widths, len(matrices[-1])]
    counts = [rows, used[layer], used[layer + 1], hidden.code if activated else IDENTITY]
    xp: Any = jnp if any(isinstance(count, Array) for count in counts) else np
    slope = network.negative_slope * (network.activation == "leaky_relu")
    return xp.array(counts, np.int32), np.full(1, slope, np.float32)


def _call(name: str, shapes: list[tuple[int, ...]], *arguments: Any) -> Any:
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return jax.ffi.ffi_call(name, results, vmap_method="sequential")(*arguments)


def _forward(network: Network, matrices: Any, biases: Any, x: Array, hidden: Hidden) -> Any:
    values, rows = [x], x.shape[-1]
    for layer, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
        is_hidden = layer < len(network.hidden)
        settings = _settings(network, matrices, rows, hidden, layer, is_hidden)
        shape = (len(matrix), rows + _SLACK * is_hidden)
        values += _call("dubito_forward", [shape], matrix, bias, values[-1], *settings)
    return values[-1], (matrices, values[:-1], hidden)


def _backward(network: Network, saved: Any, delta: Array) -> Any:
    (matrices, values, hidden), rows = saved, delta.shape[-1]
    gradients = []
    for layer in reversed(range(len(matrices))):
        matrix, before = matrices[layer], values[layer]
        settings = _settings(network, matrices, rows, hidden, layer, layer > 0)
        shapes = [matrix.shape, matrix.shape[:1], before.shape if layer else (1, 1)]
        *own, delta = _call("dubito_backward", shapes, matrix, before, delta, *settings)
        gradients.append(own)
    return *zip(*gradients[::-1], strict=True), None, None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _layers(network: Network, matrices: Any, biases: Any, x: Array, hidden: Hidden) -> Array:
    return _forward(network, matrices, biases, x, hidden)[0]


_layers.defvjp(_forward, _backward)
