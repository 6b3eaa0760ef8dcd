"""The fused code, as JAX and NumPy call it. LLVM is imported only when it is first needed."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from dubito.common import notes
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.model.fused.orders import TILE, Orders, slope_of
from dubito.model.network import Network

_NAME = "dubito_gradient"
_LOCK = threading.Lock()


class Operands(NamedTuple):
    """All that `passes.gradient` reads, but for the position."""

    orders: Tensor
    constants: Tensor
    x: Tensor
    rest: Tensor  # the targets, the weights and the fields
    fixed: Tensor
    knob: Tensor


def samples(network: Network) -> bool:
    """Whether it serves sampling: on one CPU device."""
    is_plain = jax.default_backend() == "cpu" and jax.local_device_count() == 1
    return is_plain and _code(network, "gradient") is not None


def predicts(network: Network) -> bool:
    return _code(network, "outputs") is not None


def _code(network: Network, name: str) -> Any:
    """For every activation but SiLU."""
    return None if network.activation == "silu" else installed(name)


def installed(name: str) -> Any:
    """A piece of code, or None. DUBITO_FUSED=0 turns all of them off."""
    if os.environ.get("DUBITO_FUSED") == "0":
        return None
    with _LOCK:
        return _installed(name)


@cache
def _installed(name: str) -> Any:
    try:
        from dubito.model.fused import library, normal_sums, passes

        if name in normal_sums.TERMS:
            return library.for_python(partial(normal_sums.add_up, name), 6)
        if name == "outputs":
            return library.for_python(passes.outputs, 7)
        library.for_xla(_NAME, passes.gradient, (len(Operands._fields) + 1, 4))
        return _NAME
    except (ImportError, OSError, RuntimeError) as error:
        notes.note(f"The fused CPU code could not be set up ({error}), so all is slower.")
        return None


def run(scratch: int, operands: Operands, position: Array) -> Any:
    """The sum, its gradient, and the position's values."""
    shapes = (), position.shape, position.shape, (scratch,)
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return jax.ffi.ffi_call(_NAME, results, vmap_method="sequential")(*operands, position)[:3]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def total(scratch: int, operands: Operands, position: Array) -> Array:
    """The sum, as a function that JAX can differentiate once."""
    return run(scratch, operands, position)[0]


total.defvjp(
    lambda *arguments: tuple(run(*arguments)[:2]),
    lambda _, gradient, cotangent: (None, cotangent * gradient),
)


def outputs(network: Network, orders: Orders) -> Callable[[Floats, Floats, Ints], Floats]:
    """A function of draws, versions of the features, and each draw's version."""
    code, slope = _code(network, "outputs"), np.array([slope_of(network)], np.float32)
    template, header = orders.array(), orders.header
    at = header._fields.index("blocks")

    def evaluate(draws: Floats, x: Floats, versions: Ints) -> Floats:
        rows, own = x.shape[-1], template.copy()
        padded = np.zeros((*x.shape[:-1], -(-rows // TILE) * TILE), np.float32)
        padded[..., :rows], own[at : at + 2] = x, (len(draws), padded.shape[-1])
        result = np.empty((len(draws), header.outputs, padded.shape[-1]), np.float32)
        sizes = np.array([draws.shape[1], *versions], np.int32)
        scratch = np.empty(orders.scratch, np.float32)
        code(own, sizes, np.ascontiguousarray(draws, np.float32), padded, slope, result, scratch)
        return result[..., :rows]

    return evaluate
