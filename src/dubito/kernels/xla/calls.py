"""Call the fused gradient kernel from JAX."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from dubito.common.arrays import Tensor
from dubito.kernels.llvm.calls import installed

ALL_ROWS = -1  # It is passed in place of a minibatch's number.


class Operands(NamedTuple):
    """These are all the arguments of `passes.gradient` except the position."""

    instructions: Tensor
    constants: Tensor
    x: Tensor
    rest: Tensor  # It holds the targets, the weights and the fields.
    fixed: Tensor
    scalars: Tensor  # These are the likelihood's scalar argument and the minibatch's number.


def is_ready() -> bool:
    """Return whether the fused kernels can be used, which needs a single CPU device."""
    is_plain = jax.default_backend() == "cpu" and jax.local_device_count() == 1
    return is_plain and _registered("gradient") and _registered("rotation")


@cache
def _registered(name: str) -> bool:
    if (code := installed(name)) is not None:
        jax.ffi.register_ffi_target(f"dubito_{name}", jax.ffi.pycapsule(code), platform="cpu")
    return code is not None


def call(name: str, shapes: Sequence[tuple[int, ...]], *operands: Any, **options: Any) -> Any:
    """Run the named kernel, whose results have the given shapes."""
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    return jax.ffi.ffi_call(f"dubito_{name}", results, vmap_method="sequential", **options)(
        *operands
    )


def run(scratch: int, operands: Operands, position: Array) -> Any:
    """Return the sum over rows, its gradient, and the parameter values at the position."""
    shapes = (), position.shape, position.shape, (scratch,)
    return call("gradient", shapes, *operands, position)[:3]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def total(scratch: int, operands: Operands, position: Array) -> Array:
    """Return the sum over rows, as a function that JAX can differentiate once."""
    return run(scratch, operands, position)[0]


total.defvjp(
    lambda *arguments: tuple(run(*arguments)[:2]),
    lambda _, gradient, cotangent: (None, cotangent * gradient),
)
