"""Training rows as compiled code takes them: weighted, padded and cut into blocks."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Tensor

_LARGEST_BLOCK = 2048  # rows whose activations still fit a core's cache
_GRID = 2.0**-20


class Rows(NamedTuple):
    """Each field has shape (blocks, count, rows in a block), or lacks the first axis in a block.

    Padding, and a missing target, have weight zero.
    """

    x: Tensor
    y: Tensor
    weight: Tensor


def padded_size(rows: int) -> int:
    """Round up to one of eight sizes per doubling, so that similar tables share compiled code."""
    step = 1 << max(5, (rows - 1).bit_length() - 4)
    return max(step, -(-rows // step) * step)


def pack(x: Floats, y: Floats, weight: Floats) -> Rows:
    """Arrange inputs (rows, features), and targets and weights (targets, rows)."""
    size = padded_size(len(x))
    blocks = 1
    while size // blocks > _LARGEST_BLOCK:
        blocks *= 2

    # Shuffled, any run of a large table's rows is a fair minibatch.
    order = np.random.default_rng(0).permutation(len(x)) if blocks > 1 else slice(None)

    def arrange(values: Floats) -> Floats:
        padded = np.zeros((len(values), size), np.float32)
        padded[:, : len(x)] = values.astype(np.float32)[:, order]
        return np.ascontiguousarray(padded.reshape(len(values), blocks, -1).swapaxes(0, 1))

    return Rows(arrange(x.T), arrange(np.where(weight > 0, y, 0)), arrange(weight))


def snap(values: Tensor) -> Floats:
    """Round standardised values to a fixed grid.

    A chain is chaotic, so a last-bit difference would give other draws. Snapping removes the
    differences that a change of units leaves behind.
    """
    return np.asarray(np.round(values / _GRID) * _GRID + 0.0)
