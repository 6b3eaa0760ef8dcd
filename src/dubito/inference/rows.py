"""The training rows for compiled code: weighted, padded, and split into blocks or minibatches."""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats, Ints, PerRow, Scalar, Tensor
from dubito.preprocessing.table import FOLDS

NO_FOLD = -1
_LARGEST_BLOCK = 2048  # The activations of this many rows still fit in a core's cache.
_LEAST_BLOCKS = 4


class Rows(NamedTuple):
    """The rows are stored in blocks. Padding and missing targets have weight zero."""

    x: Annotated[Tensor, "*blocks features rows"]
    y: Annotated[Tensor, "*blocks targets rows"]
    weight: Annotated[Tensor, "*blocks targets rows"]
    fields: dict[str, Annotated[Tensor, "*blocks 1 rows"]]


def padded_size(rows: int) -> int:
    """Round up to one of eight sizes per doubling, so that similar tables share compiled code."""
    step = 1 << max(5, (rows - 1).bit_length() - 4)
    return max(step, -(-rows // step) * step)


def pack(
    x: Floats, y: PerRow, weight: PerRow, fields: Mapping[str, Floats] = {}, batches: int = 0
) -> Rows:
    """Return the rows in blocks, given `x` of shape (rows, features).

    Cells of weight zero copy real ones, so that every density stays finite. If `batches` is not 0,
    there are that many blocks, and each is a minibatch.
    """
    y = np.where(weight > 0, y, np.take_along_axis(y, weight.argmax(axis=1)[:, None], axis=1))
    y = np.minimum(y, fields.get("trials", np.inf))
    fields = {"fold": np.arange(float(len(x))) % FOLDS, **fields}
    arrange = partial(_gathered, _stratified(y[0], batches)) if batches else arranged
    of_fields = {name: arrange(np.atleast_2d(values)) for name, values in fields.items()}
    return Rows(arrange(x.T), arrange(y), arrange(weight, "constant"), of_fields)


def _stratified(y: Floats, batches: int) -> Ints:
    """Return row indices (batches, rows of a batch), stratified by `y` and padded with -1."""
    rng, size = np.random.default_rng(0), padded_size(-(-len(y) // batches))
    order = np.full(size * batches, -1)
    order[: len(y)] = np.lexsort((rng.random(len(y)), y))
    return rng.permuted(order.reshape(size, batches), axis=1).T


def _gathered(order: Ints, values: Floats, padding: str = "edge") -> Floats:
    blocks = np.empty((len(order), len(values), order.shape[1]), np.float32)
    for block, rows in zip(blocks, order, strict=True):
        block[:] = values[:, rows] if padding == "edge" else values[:, rows] * (rows >= 0)
    return blocks


def minibatch(rows: Rows, number: Array | int) -> Rows:
    """Return one block, weighted so that its sum estimates the sum over all rows."""
    one: Rows = jax.tree.map(lambda part: jnp.asarray(part)[number, None], rows)
    return one._replace(weight=one.weight * len(rows.x))


def arranged(values: Floats, padding: Any = "edge") -> Floats:
    """Rearrange an array from (lines, rows) to (blocks, lines, rows of a block)."""
    rows, blocks = values.shape[1], 1
    while (size := padded_size(rows)) // blocks > _LARGEST_BLOCK:
        blocks *= 2
    # After shuffling, any consecutive rows of a large table are a random minibatch.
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


class Batches:
    """This picks random minibatches. In a small table, it picks each row independently.

    In a large table that would miss the cache at every cell. Its rows were shuffled by `pack`, so a
    minibatch is a run of consecutive rows, of about the size asked for. The runs are taken in turn,
    so that their errors cancel over a pass.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.count = jnp.sum(jnp.any(rows.weight > 0, axis=1))
        self.blocks, _, self.block_rows = rows.x.shape

    def _run_length(self, size: int) -> int | None:
        if self.blocks < _LEAST_BLOCKS or not 128 <= size <= self.block_rows * 2:
            return None
        length = self.block_rows
        while length > size * 1.42 and length % 2 == 0:
            length //= 2
        return length

    def pick(self, key: Array, number: int, size: int) -> Array:
        """Return row indices of shape (number, size), or (number, 0) to mean all rows."""
        if size >= self.blocks * self.block_rows:
            return jnp.zeros((number, 0), int)
        if not (length := self._run_length(size)):
            return jax.random.randint(key, (number, size), 0, self.count)
        runs = -(-self.count // length)
        starts = (jax.random.randint(key, (), 0, runs) + jnp.arange(number)) % runs * length
        return jnp.broadcast_to(starts[:, None], (number, size))  # Only a run's start is needed.

    def take(self, batch: Array) -> Rows:
        """Return the rows of a minibatch, weighted so that their sum estimates that of all rows."""
        if not batch.size:
            return self.rows
        block, column = jnp.divmod(batch, self.block_rows)
        length = self._run_length(batch.size)

        def pick(part: Array) -> Array:
            if not length:
                return part[block, :, column].T[None]
            return jax.lax.dynamic_slice(part, (block[0], 0, column[0]), (1, part.shape[1], length))

        rows: Rows = jax.tree.map(pick, self.rows)
        times = -(-self.count // length) if length else self.count / batch.size
        return rows._replace(weight=rows.weight * times)
