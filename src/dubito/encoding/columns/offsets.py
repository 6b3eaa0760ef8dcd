"""Effects of a number's exact values, as model files of format 1 may hold them."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats


class Offsets(NamedTuple):
    values: tuple[float, ...]  # ascending
    effects: tuple[float, ...]


def look_up(offsets: Offsets, numbers: Floats) -> Floats:
    """A value not met in training gets 0. The match allows for a passage through float32."""
    values, effects = map(np.array, offsets)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, np.nan_to_num(numbers))
    return np.where(np.isclose(numbers, values[nearest], rtol=2e-7, atol=0), effects[nearest], 0.0)
