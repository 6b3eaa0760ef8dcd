"""Training rows as compiled code takes them: weighted, padded and cut into blocks."""

import operator
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dubito.common.arrays import Floats, Tensor
from dubito.core.shapes import PerRow, Scalar
from dubito.training.table import FOLDS

NO_FOLD = -1
_LARGEST_BLOCK = 2048  # rows whose activations still fit a core's cache


class Rows(NamedTuple):
    """Padding, and a missing target, have weight zero."""

    x: Annotated[Tensor, "*blocks features rows"]
    y: Annotated[Tensor, "*blocks targets rows"]
    weight: Annotated[Tensor, "*blocks targets rows"]
    fields: dict[str, Annotated[Tensor, "*blocks 1 rows"]]


def padded_size(rows: int) -> int:
    """Round up to one of eight sizes per doubling, so that similar tables share compiled code."""
    step = 1 << max(5, (rows - 1).bit_length() - 4)
    return max(step, -(-rows // step) * step)


def pack(x: Floats, y: PerRow, weight: PerRow, fields: Mapping[str, Floats] = {}) -> Rows:
    """`x` is (rows, features). Weightless cells copy real ones, so every density stays finite."""
    y = np.where(weight > 0, y, np.take_along_axis(y, weight.argmax(axis=1)[:, None], axis=1))
    y = np.minimum(y, fields.get("trials", np.inf))
    fields = {"fold": np.arange(float(len(x))) % FOLDS, **fields}
    own = {name: arranged(np.atleast_2d(values)) for name, values in fields.items()}
    return Rows(arranged(x.T), arranged(y), arranged(weight, "constant"), own)


def arranged(values: Floats, padding: Any = "edge") -> Floats:
    """From (lines, rows) to (blocks, lines, rows of a block)."""
    rows, blocks = values.shape[1], 1
    while (size := padded_size(rows)) // blocks > _LARGEST_BLOCK:
        blocks *= 2
    # Shuffled, any run of a large table's rows is a fair minibatch.
    order = np.random.default_rng(0).permutation(rows) if blocks > 1 else slice(None)
    padded = np.pad(values.astype(np.float32)[:, order], ((0, 0), (0, size - rows)), padding)
    return np.ascontiguousarray(padded.reshape(len(values), blocks, -1).swapaxes(0, 1))


def sum_over_blocks(
    of_block: Callable[[Any, Rows, Any], Scalar], parameters: Any, rows: Rows, shared: Any
) -> Scalar:
    """Sum a function over the blocks of rows.

    Its gradient is taken block by block, so memory does not grow with the rows. The blocks'
    values are summed at the end, not in a running total, to stay accurate in float32.
    """
    if len(rows.x) == 1:
        return of_block(parameters, jax.tree.map(lambda part: part[0], rows), shared)

    @jax.custom_vjp
    def total(parameters: Any, rows: Rows, shared: Any) -> Scalar:
        return jnp.sum(jax.lax.map(lambda block: of_block(parameters, block, shared), rows))

    def forward(parameters: Any, rows: Rows, shared: Any) -> tuple[Scalar, Any]:
        def add(gradient: Any, block: Rows) -> tuple[Any, Scalar]:
            value, more = jax.value_and_grad(of_block)(parameters, block, shared)
            return jax.tree.map(operator.add, gradient, more), value

        gradient, values = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, parameters), rows)
        return jnp.sum(values), gradient

    def backward(gradient: Any, cotangent: Scalar) -> tuple[Any, None, None]:
        return jax.tree.map(lambda part: cotangent * part, gradient), None, None

    total.defvjp(forward, backward)
    return total(parameters, rows, shared)
