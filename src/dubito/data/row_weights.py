"""Find the rows that have a target, and check the weights that they were given."""

from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask


def check_length(rows: int, values: Floats) -> None:
    if rows != values.shape[1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows and y has "
            f"{values.shape[1]}. Give one target for each row."
        )


def rows_that_count(values: Floats, weight: Floats | None = None) -> Mask:
    """Return the rows that have weight. Without weights, they are those that have a target."""
    weight = cell_weights(None, values) if weight is None else weight
    if not weight.any():
        raise ValueError("No row has a value for the target. Check the target's column.")
    if unlabelled := int(np.isnan(values).all(axis=0).sum()):
        notes.note(f"Left out {checks.counted(unlabelled, 'row')} with no target.")
    return np.asarray(weight.any(axis=0))


def cell_weights(sample_weight: Any, values: Floats) -> Floats:
    """Return the weight of each target value, which is 0 for a missing one."""
    rows = values.shape[1]
    weight = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if weight.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight must have shape ({rows},), not {weight.shape}.")
    if not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("sample_weight must be finite and not negative.")
    if not np.any(weight):
        raise ValueError("sample_weight is zero for every row. Give some row a positive weight.")
    return np.where(np.isnan(values), 0.0, weight)
