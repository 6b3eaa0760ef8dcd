"""This module lets one formula run on NumPy, on JAX and in an ONNX export.

`xp.f(...)` calls `jax.numpy.f` if a positional argument is a JAX array, and `numpy.f` otherwise;
`special` does the same for `scipy.special`. Sampling thus runs on JAX in float32, and prediction on
NumPy in float64. An export passes tracing arrays, which record NumPy's operations as a graph. The
functions here are the few operations in which the three back ends differ.
"""

import sys
from collections.abc import Callable, Iterable
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np
import scipy.special

from dubito.common.arrays import Tensor

State = TypeVar("State", bound=tuple)
_NUMPY_TYPES = np.ndarray, np.generic, int, float


def is_jax(*values: Any) -> bool:
    """Return whether any value, or any item of a list or tuple among them, is a JAX array.

    Every array with a namespace other than NumPy's is taken to be one.
    """
    for value in values:
        if not isinstance(value, _NUMPY_TYPES) and (
            is_jax(*value)
            if isinstance(value, list | tuple)
            else hasattr(value, "__array_namespace__")
        ):
            return True
    return False


class _Namespace:
    """This namespace sends each call to NumPy or JAX, according to its arguments.

    It never imports JAX, since a caller who holds a JAX array has already done so.
    """

    def __init__(self, on_numpy: Any, on_jax: Callable[[Any], Any]) -> None:
        self._on_numpy, self._on_jax = on_numpy, on_jax

    def __getattr__(self, name: str) -> Callable[..., Any]:
        on_numpy = getattr(self._on_numpy, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            function = (
                getattr(self._on_jax(sys.modules["jax"]), name) if is_jax(*args) else on_numpy
            )
            return function(*args, **kwargs)

        setattr(self, name, call if callable(on_numpy) else on_numpy)
        return getattr(self, name)


xp: Any = _Namespace(np, lambda jax: jax.numpy)
special: Any = _Namespace(scipy.special, lambda jax: jax.scipy.special)


def rsqrt(x: Tensor) -> Tensor:
    """Return 1 / √x."""
    return sys.modules["jax"].lax.rsqrt(x) if is_jax(x) else 1 / np.sqrt(x)


def constant(x: Tensor) -> Tensor:
    """Return `x` as a constant, through which no gradient passes."""
    return sys.modules["jax"].lax.stop_gradient(x) if is_jax(x) else x


def largest(x: Tensor, count: int) -> Tensor:
    """Return the `count` largest values along the last axis, in descending order."""
    return sys.modules["jax"].lax.top_k(x, count)[0] if is_jax(x) else -np.sort(-x)[..., :count]


def elementwise(function: Callable[[Tensor], Tensor], x: np.ndarray) -> np.ndarray:
    """Apply a function of one number, which may use JAX, to each of `x`, even within a trace."""
    if (jax := sys.modules.get("jax")) is None:
        with np.errstate(all="ignore"):
            return np.array([function(value) for value in x], float)
    with jax.ensure_compile_time_eval():
        return np.array(jax.jit(jax.vmap(function))(x), float).reshape(x.shape)


@singledispatch
def look_up(index: Tensor, table: np.ndarray) -> Tensor:
    """Return the entries of a one-dimensional `table` at the positions in `index`."""
    return table.take(index)


@singledispatch
def rough(x: Tensor) -> Tensor:
    """Return `x`, marking that single precision is enough from here on.

    Only an exported graph makes use of that, while it solves for a quantile.
    """
    return x


@singledispatch
def anywhere(mask: Tensor) -> bool:
    """Return whether any cell of the mask is set, so that needless work can be skipped.

    An exported graph cannot know that in advance, so during an export the answer is always True.
    """
    return bool(np.count_nonzero(mask))


@singledispatch
def alike(mask: Tensor) -> Iterable[tuple[Any, Tensor]]:
    """Group the rows of a mask into batches that have the same number of cells set.

    Each batch is a pair: the row indices, and one-hot matrices of shape (rows, count, columns) that
    select those cells. Rows with no cell set are left out.
    """
    counts, batches = mask.sum(axis=1), []
    for count in np.unique(counts[counts > 0]):
        matching = np.flatnonzero(counts == count)
        for rows in np.array_split(matching, 1 + len(matching) * count * mask.shape[1] // 2**20):
            batches.append((rows, np.nonzero(mask[rows])[1].reshape(len(rows), count)))
    return ((rows, np.eye(mask.shape[1])[columns]) for rows, columns in batches)


@singledispatch
def repeat(settled: Tensor, step: Callable[..., State], state: State, most: int) -> State:
    """Iterate `step` until every element has converged, or `most` times, and return the state.

    `settled` is the mask of converged elements, and all arrays of `state` have its shape.
    `step(iteration, rows, settled, *state)` returns the next `(settled, *state)`. Rows, which are
    on the last axis, drop out of the computation as they converge.
    """
    parts, rows = [settled, *state], np.arange(settled.shape[-1])
    for iteration in range(most):
        active = ~parts[0][..., rows].reshape(-1, len(rows)).all(axis=0)
        if not (count := np.count_nonzero(active)):
            break
        rows = rows[active] if 2 * count < len(rows) else rows
        if len(rows) == settled.shape[-1]:
            parts = list(step(iteration, slice(None), *parts))
            continue
        updates = step(iteration, rows, *(part[..., rows] for part in parts))
        parts = [*map(np.array, parts)]
        for part, update in zip(parts, updates, strict=True):
            part[..., rows] = update
    return tuple(parts[1:])  # type: ignore[return-value]
