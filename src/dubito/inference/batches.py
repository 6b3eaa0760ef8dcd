"""Minibatches of the training rows, weighted so that a sum over one estimates the sum over all."""

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.rows import Rows

_LEAST_BLOCKS = 4


class Batches:
    """A small table is sampled row by row.

    In a large one that would miss the cache at every cell. Its rows were shuffled as they were
    packed, so a batch is a run of them, of about the size asked for, and batches follow each other
    in turn: over a pass, their errors cancel.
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
        """(number, size) of row numbers; with no columns, each stands for all rows."""
        if size >= self.blocks * self.block_rows:
            return jnp.zeros((number, 0), int)
        if not (length := self._run_length(size)):
            return jax.random.randint(key, (number, size), 0, self.count)
        runs = -(-self.count // length)
        starts = (jax.random.randint(key, (), 0, runs) + jnp.arange(number)) % runs * length
        return jnp.broadcast_to(starts[:, None], (number, size))  # only a run's start is needed

    def take(self, batch: Array) -> Rows:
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
