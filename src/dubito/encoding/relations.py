"""Linear relations that all training rows obey, such as shares that sum to 1.

The data say nothing of what happens off them, though each number may be well within its own range.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints

_TIGHT = 0.05  # the sd of a relation's residual, with the numbers standardised
_SLACK, _LEAST_TOLERANCE = 4.0, 0.2  # times the largest residual seen; and in those same units
_MOST_MISSING = 0.2
_MOST_COLUMNS, _MOST_RELATIONS = 1000, 50


class Relations(NamedTuple):
    """Each is |(numbers / scales - center) · weights| ≤ tolerance."""

    columns: Ints  # positions among the numbers
    weights: Floats  # (columns, relations)
    scales: Floats  # (columns,)
    center: Floats  # (columns,)
    tolerances: Floats

    @classmethod
    def of(cls, numbers: Mapping[str, Floats]) -> "Relations | None":
        every = list(numbers.values())
        columns = np.flatnonzero([np.isnan(own).mean() <= _MOST_MISSING for own in every])
        if not 2 <= len(columns) <= _MOST_COLUMNS:
            return None
        x = np.column_stack([every[index] for index in columns])
        x = x[~np.isnan(x).any(axis=1)]
        if len(x) < 2 * len(columns) + 10:  # few rows obey some relation by chance
            return None
        sizes = np.abs(x).max(axis=0) + 1e-300
        x /= sizes
        center, scales = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
        x -= center
        x /= scales
        variances, directions = np.linalg.eigh(x.T @ x / len(x))
        weights = directions[:, variances < _TIGHT**2][:, :_MOST_RELATIONS]
        if not weights.size:
            return None
        tolerances = np.maximum(_SLACK * np.abs(x @ weights).max(axis=0), _LEAST_TOLERANCE)
        return cls(columns, weights, sizes * scales, center / scales, tolerances)

    def residuals(self, numbers: Mapping[str, Floats]) -> Floats:
        """(rows, relations). A row with a gap in a number that a relation needs obeys it."""
        every = list(numbers.values())
        x = np.column_stack([every[index] for index in self.columns]) / self.scales
        is_unknown = np.isnan(x) @ (np.abs(self.weights) > _TIGHT / 5)
        return np.where(is_unknown, 0, np.nan_to_num(x - self.center) @ self.weights)

    def widened(self, numbers: Mapping[str, Floats]) -> "Relations":
        largest = np.abs(self.residuals(numbers)).max(axis=0)
        return self._replace(tolerances=np.maximum(self.tolerances, _SLACK * largest))

    def warn_if_broken(self, numbers: Mapping[str, Floats]) -> None:
        residuals = self.residuals(numbers)
        if (broken := np.any(np.abs(residuals) > self.tolerances, axis=1)).any():
            involved = np.abs(self.weights @ residuals[broken.argmax()])
            names = np.array(list(numbers), object)[self.columns[involved > involved.max() / 8]]
            notes.warn(
                f"The columns {checks.listing(names)} keep to one relation in every training row, "
                f"such as a fixed sum. It is broken in {checks.counted(int(broken.sum()), 'row')}, "
                f"starting with row {broken.argmax() + 1}. Those predictions are extrapolations.",
                notes.Extrapolation,
            )
