"""The fused gradient, as JAX calls it."""

from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from dubito.backends.llvm.calls import installed
from dubito.common.arrays import Tensor

_NAME = "dubito_gradient"


class Operands(NamedTuple):
    """All that `passes.gradient` reads, but for the position."""

    orders: Tensor
    constants: Tensor
    x: Tensor
    rest: Tensor  # the targets, the weights and the fields
    fixed: Tensor
    knob: Tensor


def is_ready() -> bool:
    """It serves one CPU device."""
    is_plain = jax.default_backend() == "cpu" and jax.local_device_count() == 1
    return is_plain and installed("gradient") is not None and _registered()


@cache
def _registered() -> bool:
    jax.ffi.register_ffi_target(_NAME, jax.ffi.pycapsule(installed("gradient")), platform="cpu")
    return True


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
