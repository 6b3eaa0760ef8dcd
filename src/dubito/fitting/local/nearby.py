"""Fit the short-range Gaussian process, and let held-out rows say how far to trust it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dubito.common.arrays import Floats, Ints
from dubito.fitting.local.residuals import Residuals
from dubito.prediction.local import Grids, Nearby

PENALTIES = (0.4, 1.6, 6.4)  # the noise variance of a typical row, over the process's variance
_SLOTS_A_ROW, _MOST_SLOTS = 16, 2**21  # the second counts those of all outputs
_ITERATIONS, _BLOCK_ROWS = 12, 1024
_MOST_EXPLAINED = 0.6
_ERRORS, _LARGEST_GAIN = 2.0, 1.25  # standard errors of the gain that are put down to chance


class Cells:
    """The cells that some rows lie in, as a sparse matrix with a column for each slot."""

    def __init__(self, grids: Grids, x: Floats, size: int) -> None:
        blocks = np.array_split(x, 1 + len(x) // _BLOCK_ROWS)
        slots = np.concatenate([grids.slots(block, 2 * size).astype(np.int32) for block in blocks])
        signs = (1 - 2 * (slots.ravel() & 1)).astype(np.float32) / np.float32(slots.shape[1] ** 0.5)
        starts = np.arange(0, slots.size + 1, slots.shape[1], dtype=np.int32)
        self.matrix = sparse.csr_array((signs, slots.ravel() >> 1, starts), (len(x), size))
        self.grids = slots.shape[1]

    def solve(self, residuals: Residuals, penalties: Sequence[float]) -> Floats:
        """Return the ridge regression's weights, (penalties, outputs + 1, slots).

        Conjugate gradients solve (W^½ K W^½ + τ) a = W^-½ s, for the kernel K, the information W
        and the scores s. The last output is a constant 1, whose fit measures nearness.
        """
        information = np.vstack([residuals.information, residuals.information.mean(axis=0)])
        scores = np.vstack([residuals.scores, information[-1]])
        roots, scores = (
            np.tile(part.T, len(penalties)).astype(np.float32, order="C")
            for part in (np.sqrt(information) + 1e-9, scores)
        )
        ridge = np.repeat(penalties, len(information)).astype(np.float32)
        solution, left = np.zeros_like(scores), scores / roots
        shared = self.matrix.multiply(self.matrix)  # how crowded a row's cells are preconditions it
        diagonal = roots**2 * np.sqrt(shared @ shared.sum(axis=0))[:, None] + ridge
        direction, before = np.zeros_like(scores), np.float32(1)
        for _ in range(_ITERATIONS):
            size = np.sum(left * left / diagonal, axis=0) + np.float32(1e-30)
            direction = left / diagonal + size / before * direction
            image = (
                roots * (self.matrix @ (self.matrix.T @ (roots * direction))) + ridge * direction
            )
            step = size / (np.sum(direction * image, axis=0) + np.float32(1e-20))
            solution, left, before = solution + step * direction, left - step * image, size
        weights = (self.matrix.T @ (roots * solution)).T
        return np.asarray(weights.reshape(len(penalties), len(information), -1) / self.grids**0.5)


def table_size(rows: int, outputs: int) -> int:
    """Return the number of slots. With fewer than 16 a row, collisions cost accuracy."""
    return int(min(_SLOTS_A_ROW * rows, _MOST_SLOTS // (outputs + 1)))


def quantised(weights: Floats, penalty: float, gain: float, explained: float = 0.0) -> Nearby:
    """Return the process with its weights in 8 bits each, and its shifts multiplied by the gain."""
    weights = weights * np.append(np.full(len(weights) - 1, gain), 1)[:, None]
    steps = np.abs(weights).max(axis=1) / 127 + 1e-300
    tables = np.rint(weights / steps[:, None]).astype(np.int8)
    return Nearby(tables, steps, np.array([penalty, gain, explained]))


class Trial(NamedTuple):
    """What each penalty predicts for held-out rows, and those rows' own residuals."""

    shifts: Floats  # (penalties, outputs, rows)
    nearness: Floats  # (penalties, rows)
    residuals: Residuals
    blocks: Ints  # rows that were held out together share a label


def chosen(trials: Sequence[Trial]) -> tuple[int, float, float]:
    """Return the best penalty's position, its gain, and the share of the noise that it explains.

    The gain is the slope of the held-out residuals on the shifts. It is shrunk by its standard
    error, as in James and Stein, so it is 0 where the process does no better than chance. The
    share is that of a row with the nearness 1, and follows from how far the held-out
    squared residuals fell.
    """
    shifts = np.concatenate([trial.shifts for trial in trials], axis=-1)
    scores, information = np.concatenate([trial.residuals for trial in trials], axis=-1)
    blocks = np.concatenate([trial.blocks for trial in trials])
    sizes = np.sum(information * shifts**2, axis=(1, 2)) + 1e-300
    products = np.sum(scores * shifts, axis=(1, 2))
    gains = np.clip(products / sizes, 0, _LARGEST_GAIN)
    best = int(np.argmax(gains * products - gains**2 * sizes / 2))
    misses = (scores - gains[best] * information * shifts[best]) * shifts[best]
    error = np.linalg.norm(np.bincount(blocks, misses.sum(axis=0)))
    trust = max(0.0, 1 - (_ERRORS * error / (products[best] or 1e-100)) ** 2)
    gain = gains[best] * trust
    squares = np.sum(scores**2 / (information + 1e-9)) + 1e-300
    fall = (2 * gain * products[best] - gain**2 * sizes[best]) / squares
    nearness = np.concatenate([trial.nearness[best] for trial in trials]).mean()
    return best, float(gain), float(np.clip(fall / (nearness + 1e-9), 0, _MOST_EXPLAINED))
