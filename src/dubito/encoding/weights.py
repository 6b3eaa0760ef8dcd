"""Which rows count, and how much."""

from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.encoding.columns.number import fences
from dubito.io.cells.text import name_rows

_MOST_MEAN, _MOST_MEAN_REPEATS = 2.0, 10.0
_WILD_GAP = 5.0  # ranges of the other values


def check_length(rows: int, values: Floats) -> None:
    if rows != values.shape[1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows and y has "
            f"{values.shape[1]}. Give one target for each row."
        )


def rows_that_count(values: Floats, weight: Floats | None = None) -> Mask:
    """Without weights, those that have a target."""
    weight = cell_weights(None, values) if weight is None else weight
    if not weight.any():
        raise ValueError("No row has a value for the target. Check the target's column.")
    if unlabelled := int(np.isnan(values).all(axis=0).sum()):
        notes.note(f"Left out {checks.counted(unlabelled, 'row')} with no target.")
    return np.asarray(weight.any(axis=0))


def cell_weights(sample_weight: Any, values: Floats) -> Floats:
    """The weight of each target cell. A missing one has none."""
    rows = values.shape[1]
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if weight.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weight.shape}.")
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("sample_weight must be finite and not negative.")
    if not np.any(weight):
        raise ValueError("sample_weight is zero for every row. Give some row a positive weight.")
    return np.where(np.isnan(values), 0.0, weight)


def warn_of_scale(weight: Floats) -> None:
    """Small whole weights are taken to be counts of repeats; others should average about 1."""
    mean = weight.mean()
    if not 1 / _MOST_MEAN <= mean <= (_MOST_MEAN if np.any(weight % 1) else _MOST_MEAN_REPEATS):
        notes.warn(
            f"The weights sum to {weight.sum():,.6g} over {checks.counted(len(weight), 'row')}. A "
            "weight counts as that many repeats of its row, so the fit will be far too "
            f"{'sure' if mean > 1 else 'unsure'} unless that is meant. If they only give the rows' "
            "relative importance, as in a survey, divide them by their mean."
        )


def without_wild_values(names: tuple[str, ...], values: Floats, weight: Floats) -> Floats:
    """Leave out target values so far from all others that they would set the scale alone.

    The noise's wide component absorbs ordinary outliers, and a long tail has no such gap.
    """
    values = values.copy()
    for name, y, kept in zip(names, values, weight > 0, strict=True):
        low, high = fences(y[kept])
        wild = kept & ((y < low) | (y > high))
        tame = y[kept & ~wild]
        distance = np.maximum(y - tame.max(), tame.min() - y) / (np.ptp(tame) or np.inf)
        if wild.any() and distance[wild].min() > _WILD_GAP and wild.sum() <= 1 + len(y) / 200:
            notes.warn(
                f"The target {name!r} is {name_rows(wild, None, y)}, far from all other values, "
                "so that was left out as an error. Correct it or, to keep it, name a likelihood "
                "such as 'heteroscedastic'."
            )
            y[wild] = np.nan
    return values
