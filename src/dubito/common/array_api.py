"""One namespace for formulas that are written once.

`xp` is NumPy's, or JAX's for a call that is given one of its arrays. Sampling so runs on JAX in
float32, and prediction on NumPy in float64. An export passes arrays that record what NumPy is asked
to do. The functions here are the few operations in which those three differ.
"""

import sys
from collections.abc import Callable, Iterable
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np
import scipy.special

from dubito.common.arrays import Tensor

State = TypeVar("State", bound=tuple)
_PLAIN = np.ndarray, np.generic, int, float


def is_jax(*values: Any) -> bool:
    """Whether any of them has another array namespace than NumPy's."""
    for value in values:
        if not isinstance(value, _PLAIN) and (
            is_jax(*value)
            if isinstance(value, list | tuple)
            else hasattr(value, "__array_namespace__")
        ):
            return True
    return False


class _Namespace:
    """JAX is looked up and never imported: whoever has one of its arrays has done that."""

    def __init__(self, plain: Any, of_jax: Callable[[Any], Any]) -> None:
        self._plain, self._of_jax = plain, of_jax

    def __getattr__(self, name: str) -> Callable[..., Any]:
        plain = getattr(self._plain, name)

        def call(*given: Any, **named: Any) -> Any:
            own = getattr(self._of_jax(sys.modules["jax"]), name) if is_jax(*given) else plain
            return own(*given, **named)

        setattr(self, name, call if callable(plain) else plain)
        return getattr(self, name)


xp: Any = _Namespace(np, lambda jax: jax.numpy)
special: Any = _Namespace(scipy.special, lambda jax: jax.scipy.special)


def rsqrt(x: Tensor) -> Tensor:
    return sys.modules["jax"].lax.rsqrt(x) if is_jax(x) else 1 / np.sqrt(x)


def constant(x: Tensor) -> Tensor:
    """It passes no gradient."""
    return sys.modules["jax"].lax.stop_gradient(x) if is_jax(x) else x


def largest(x: Tensor, count: int) -> Tensor:
    """So many along the last axis, in descending order."""
    return sys.modules["jax"].lax.top_k(x, count)[0] if is_jax(x) else -np.sort(-x)[..., :count]


@singledispatch
def look_up(index: Tensor, table: np.ndarray) -> Tensor:
    """Return a flat table's entries at those positions."""
    return table.take(index)


@singledispatch
def rough(x: Tensor) -> Tensor:
    """Return the values. A graph that is solving for a quantile goes on from them in float32."""
    return x


@singledispatch
def anywhere(mask: Tensor) -> bool:
    """Whether work for those cells is needed. A graph cannot know, and always does it."""
    return bool(np.count_nonzero(mask))


@singledispatch
def alike(mask: Tensor) -> Iterable[tuple[Any, Tensor]]:
    """The rows of a mask that have any cell set, in batches that have equally many.

    Each batch comes with the matrices (rows, count, columns) that select those cells.
    """
    counts, found = mask.sum(axis=1), []
    for count in np.unique(counts[counts > 0]):
        own = np.flatnonzero(counts == count)
        for rows in np.array_split(own, 1 + len(own) * count * mask.shape[1] // 2**20):
            found.append((rows, np.nonzero(mask[rows])[1].reshape(len(rows), count)))
    return ((rows, np.eye(mask.shape[1])[columns]) for rows, columns in found)


@singledispatch
def repeat(settled: Tensor, step: Callable[..., State], state: State, most: int) -> State:
    """Take `step(turn, rows, settled, *state)`, which gives the next of both, until all settle.

    The arrays have one shape. Rows, on the last axis, drop out as they settle.
    """
    parts, rows = [settled, *state], np.arange(settled.shape[-1])
    for turn in range(most):
        going = ~parts[0][..., rows].reshape(-1, len(rows)).all(axis=0)
        if not (count := np.count_nonzero(going)):
            break
        rows = rows[going] if 2 * count < len(rows) else rows
        if len(rows) == settled.shape[-1]:
            parts = list(step(turn, slice(None), *parts))
            continue
        new, parts = step(turn, rows, *(own[..., rows] for own in parts)), [*map(np.array, parts)]
        for own, found in zip(parts, new, strict=True):
            own[..., rows] = found
    return tuple(parts[1:])  # type: ignore[return-value]
