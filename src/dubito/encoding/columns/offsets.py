"""Numbers whose exact values act as labels.

A reading that repeats can stand for a batch, a day or a product, and shift the target in a way that
no smooth function follows. Such a column gets one more feature: each value's shrunken mean of what
a smooth fit to all columns leaves over.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.encoding.columns.effects import held_out_effects, level_effects
from dubito.encoding.smooth_fit import can_judge, left_over

_MOST_ROWS = 50_000
_LEAST_VALUES, _MOST_VALUES, _LEAST_REPEATS = 64, 4000, 4
_BINS, _FOLDS = 32, 10
_LEAST_GAIN = 0.1  # of the variance left over, beyond what bins of neighbouring values explain
_LEAST_LEFT_OVER = 0.01  # of the target's variance


class Offsets(NamedTuple):
    values: tuple[float, ...]  # ascending
    effects: tuple[float, ...]


def look_up(offsets: Offsets, numbers: Floats) -> Floats:
    """A value not met in training gets 0. The match allows for a passage through float32."""
    values, effects = map(np.array, offsets)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, np.nan_to_num(numbers))
    return np.where(np.isclose(numbers, values[nearest], rtol=2e-7, atol=0), effects[nearest], 0.0)


def find_offsets(
    numbers: Mapping[str, Floats], features: list[Floats], y: Floats
) -> dict[str, Offsets]:
    """The columns that earn the feature."""
    if not can_judge(len(y), sum(part.shape[1] for part in features)):
        return {}
    rows = _sample(len(y))
    candidates = {}
    for name, column in numbers.items():
        values = np.unique(column[rows][~np.isnan(column[rows])])
        if _LEAST_VALUES <= len(values) <= min(_MOST_VALUES, len(rows) / _LEAST_REPEATS):
            candidates[name] = values
    if not candidates:
        return {}
    left, found = _left_over(features, y), {}
    if left.var() < _LEAST_LEFT_OVER:
        return {}
    left = left / left.std()
    for name, values in candidates.items():
        codes = _codes(values, numbers[name][rows])
        own = held_out_effects(codes, left, len(values), _FOLDS)[:, 0]
        binned = held_out_effects(_binned(codes, len(values)), left, _BINS, _FOLDS)[:, 0]
        if _explained(own, left[:, 0]) - _explained(binned, left[:, 0]) >= _LEAST_GAIN:
            effects = level_effects(codes, left, len(values))[0]
            found[name] = Offsets(tuple(values.tolist()), tuple(effects.tolist()))
    return found


def held_out_offsets(
    columns: list[tuple[Offsets, Floats]], features: list[Floats], y: Floats
) -> Iterator[Floats]:
    """For each column's numbers, the feature as training takes it: each row's from other folds."""
    rows, left = _sample(len(y)), _left_over(features, y)
    for offsets, numbers in columns:
        own, values = look_up(offsets, numbers), np.array(offsets[0])
        codes = _codes(values, numbers[rows])
        own[rows] = held_out_effects(codes, left / left.std(), len(values), _FOLDS)[:, 0]
        yield own


def _sample(rows: int) -> Ints:
    return np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]


def _left_over(features: list[Floats], y: Floats) -> Floats:
    rows = _sample(len(y))
    return left_over(np.hstack([part[rows] for part in features]), y[rows, None])


def _codes(values: Floats, numbers: Floats) -> Ints:
    return np.where(np.isin(numbers, values), np.searchsorted(values, numbers), -1)


def _binned(codes: Ints, levels: int) -> Ints:
    return np.where(codes < 0, -1, codes * _BINS // levels)


def _explained(feature: Floats, left: Floats) -> float:
    return float(max(0.0, float(feature @ left)) ** 2 / (feature @ feature + 1e-12) / len(left))
