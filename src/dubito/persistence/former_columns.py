"""The encodings of columns that only model files of formats 1 to 3 have. No fit makes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Ints
from dubito.data.columns.category import Category
from dubito.data.columns.number import Number


@dataclass(frozen=True)
class TabledCategory(Category):
    """A category with fixed features for each level, in place of an embedding."""

    table: tuple[tuple[float, ...], ...] = ()
    learned: bool = False  # True if the training targets set those features.

    is_embedded = False

    def widened(self, values: pd.Series) -> Self:
        return self

    def _features(self, parsed: Ints) -> Floats:
        return np.take_along_axis(np.array(self.table), np.maximum(parsed[:, None], 0), 0)


@dataclass(frozen=True)
class OffsetNumber(Number):
    """A number with one more feature, which is the effect of each value that it had in training."""

    offsets: tuple[tuple[float, ...], ...] = ()  # The values, and then their effects.

    def _features(self, parsed: Floats) -> Floats:
        """A new value has the effect 0. The match allows for float32 rounding."""
        values, effects = map(np.array, self.offsets)
        nearest = np.searchsorted((values[1:] + values[:-1]) / 2, parsed)
        value, effect = (np.take_along_axis(array, nearest, 0) for array in (values, effects))
        effect = np.where(abs(parsed - value) <= 2e-7 * abs(value), effect, 0.0)
        return np.hstack([super()._features(parsed), effect[:, None]])
