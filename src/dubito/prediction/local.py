"""The local term: what nearby and repeated training rows add to a prediction.

It is fitted to the residuals of the posterior mean, and has three parts:

- `Nearby` is a Gaussian process of short range, which corrects the mean near training rows.
- `Repeats` gives a row the outcomes of the training rows that had exactly its inputs.
- `Edges` adds uncertainty beyond the range of each number.

None of them stores a row. All three are written so that an export can trace them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dubito.common.array_api import look_up
from dubito.common.arrays import Cells, Floats, Ints, Tensor
from dubito.data.hashing import position_among, short_digest

_LARGEST_INPUT = 1e4  # in standard deviations; it keeps the hashing exact in float64
_LARGEST_EDGE_SD = 2.0  # in the outputs' units, which for numbers are the target's sd


class Grids(NamedTuple):
    """Random partitions of the input space into cells (random binning, Rahimi and Recht, 2007).

    Two rows share a cell with a probability that falls exponentially with their distance. Cells
    are hashed to the slots of one table, with a random sign, so a slot does not name its cell.
    """

    features: Ints  # (coordinates,)
    frequencies: Floats  # (coordinates,): 0 for a number; a category is the sine of its code
    projections: Floats  # (coordinates, cuts): each cut is a family of parallel planes
    offsets: Floats  # (cuts,)
    multipliers: Floats  # (cuts + 1, grids): of the hash, and 0 where a grid does not use a cut

    def coordinates(self, x: Floats) -> Floats:
        """Return the rows' coordinates, (rows, coordinates), from their features."""
        values = np.clip(x[:, self.features], -_LARGEST_INPUT, _LARGEST_INPUT)
        if not self.frequencies.any():
            return values
        return np.where(self.frequencies > 0, np.sin(values * self.frequencies), values)

    def slots(self, x: Floats, count: int) -> Ints:
        """Return each row's slot in each grid, (rows, grids), as a number below `count`."""
        bins = np.floor(self.coordinates(x) @ self.projections + self.offsets)
        hashes = bins @ self.multipliers[:-1] + self.multipliers[-1]
        return ((hashes - np.floor(hashes)) * count).astype(np.int64)


class Nearby(NamedTuple):
    """The posterior mean of a Gaussian process whose kernel is the share of cells in common."""

    tables: np.ndarray  # (outputs + 1, slots) in int8; the last table is fitted to a constant 1
    steps: Floats  # (outputs + 1,): what one unit of each table stands for
    settings: Floats  # the ridge penalty, the gain, and the share of the noise that it explains

    def at(self, grids: Grids, x: Floats) -> tuple[Floats, Floats]:
        """Return the shift of each output, and each row's nearness to training rows from 0 to 1."""
        slots = grids.slots(x, 2 * self.tables.shape[1])
        signs = 1 + 4 * (halves := slots // 2) - 2 * slots  # -1 for an odd slot
        sums = [np.sum(look_up(halves, table) * signs, axis=1) for table in self.tables]
        values = np.stack(sums) * self.steps[:, None]
        return values[:-1], np.clip(values[-1], 0, 1)


class Repeats(NamedTuple):
    """The outcomes of rows with equal inputs share a Dirichlet process around the model.

    After n such rows, their mean outcome has the weight n / (α + n), for the concentration α.
    """

    keys: Ints  # sorted short digests of the inputs
    shifts: Floats  # (outputs, keys)
    counts: Floats  # (keys,)
    settings: Floats  # the concentration α, and the digests' length in bits

    def at(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the shifts, the repeated rows' weight, and a factor of the noise variance."""
        concentration, bits = self.settings
        index, is_repeat = position_among(self.keys, short_digest(x, int(bits)))
        count = look_up(index, self.counts) * is_repeat
        shifts = np.stack([look_up(index, line) for line in self.shifts]) * is_repeat
        return shifts, count / (concentration + count), variance_left(concentration, count)


def variance_left(concentration: float, counts: Floats) -> Floats:
    """Return the share of the noise variance that is left after so many repeated rows."""
    return concentration / (1 + concentration) * (1 + 1 / (concentration + counts))


class Edges(NamedTuple):
    """Extrapolation uncertainty, which grows with the function's curvature in the data's range."""

    features: Ints  # (numbers,)
    ends: Floats  # (2, numbers)
    bends: Floats  # (outputs, numbers): second differences, over steps of a quarter of the range

    def sd(self, x: Floats) -> Floats:
        """Return the added standard deviation of each output, (outputs, rows)."""
        values, (low, high) = x[:, self.features], self.ends
        steps = np.maximum(np.maximum(low - values, values - high), 0) * (4 / (high - low))
        growth = steps * (1 + steps) / 2  # the sum of sums of a constant second difference
        return np.minimum(np.sqrt(self.bends**2 @ (growth * growth).T), _LARGEST_EDGE_SD)


class Local(NamedTuple):
    """The three parts. Each is absent where held-out rows showed no use for it."""

    grids: Grids | None = None
    nearby: Nearby | None = None
    repeats: Repeats | None = None
    edges: Edges | None = None

    def at(self, x: Floats) -> tuple[Cells, Tensor]:
        """Return the shift of every draw's first outputs, and a factor of the noise variance."""
        shifts: Tensor = 0.0
        factor: Tensor = 1.0
        if self.grids and self.nearby:
            shifts, nearness = self.nearby.at(self.grids, x)
            factor = 1 - self.nearby.settings[2] * nearness
        if self.repeats:
            repeated, weight, left = self.repeats.at(x)
            shifts, factor = repeated + (1 - weight) * shifts, np.minimum(factor, left)
        return shifts, factor


def normal_scores(count: int) -> Floats:
    """Return standard normal quantiles in a low-discrepancy (golden-ratio) order."""
    ranks = (np.arange(count) * (5**0.5 - 1) / 2 % 1).argsort().argsort()
    scores = ndtri((ranks + 0.5) / count)
    return np.asarray(scores / (scores.std() or 1))
