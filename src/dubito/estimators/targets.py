"""Read the targets and the row weights that a caller passes to `fit`."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.likelihoods.base import ForNumbers, Likelihood
from dubito.model.fitted import Targets
from dubito.tables import limits
from dubito.tables.cells.interpret import to_numbers
from dubito.tables.cells.labels import NO_LABEL, match_labels, to_labels
from dubito.tables.cells.text import name_rows, tidy
from dubito.tables.columns.number import fences
from dubito.tables.frames import match_columns

_WILD_GAP = 5.0  # ranges of the other values


class Observed(NamedTuple):
    targets: Targets
    values: Floats  # (targets, rows): numbers or class numbers, NaN where missing


def _as_frame(y: Any) -> tuple[pd.DataFrame, bool]:
    """Return the targets as named columns, and whether they were one-dimensional."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if not isinstance(y, pd.Series | pd.DataFrame):
        array = np.asarray(y)
        if isinstance(y, list | tuple) and array.dtype.kind == "U":
            mixed = np.array(y, dtype=object)
            array = array if all(isinstance(cell, str) for cell in mixed.flat) else mixed
        if array.ndim not in (1, 2):
            raise ValueError(f"y must have one or two dimensions, and has shape {array.shape}.")
        y = pd.Series(array) if array.ndim == 1 else pd.DataFrame(array).add_prefix("y")
    if isinstance(y, pd.Series):
        return y.to_frame("y" if y.name is None else str(y.name)), True
    return y.rename(columns=str), False


def numeric_targets(y: Any) -> Observed:
    frame, flat = _as_frame(y)
    values = np.array([to_numbers(column, str(name)) for name, column in frame.items()])
    return Observed(Targets(tuple(frame.columns), flat), values)


def class_targets(y: Any) -> Observed:
    frame, flat = _as_frame(y)
    if not flat:
        column_or_1d(frame, warn=True)
    name, column = frame.columns[0], frame.iloc[:, 0]
    if pd.api.types.infer_dtype(column.astype(object)) == "string":
        tidied = to_labels(column)  # as later tables are read: "yes " is "yes", and "" is missing
        column = column if tidied.equals(column.astype(object).reset_index(drop=True)) else tidied
    known = column.notna().to_numpy()
    labels = np.asarray(column[known].infer_objects())
    if labels.dtype.kind == "f":
        to_numbers(column, name)  # refuses infinities
        if np.any(labels % 1) and len(np.unique(labels)) > min(20, len(labels) / 2):
            raise ValueError(
                f"Unknown label type: the target {name!r} is continuous. Use BNNRegressor "
                "(--task regression), or group its values into classes."
            )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:  # labels of several types have no order
        codes, classes = pd.factorize(labels)
    limits.check(
        f"Too many classes in the target {name!r}",
        len(classes),
        limits.CLASSES,
        "Group them or, if they are numbers, use regression.",
    )
    values = np.full((1, len(column)), np.nan)
    values[0, known] = codes
    return Observed(Targets((name,), True, classes), values)


def values_for(described: Targets, y: Any) -> Floats:
    """Read later targets as a fitted model numbers them. A class new to it is negative."""
    frame, _ = _as_frame(y)
    if len(found := match_columns(frame.columns, described.names)) == len(described.names):
        frame = frame[list(found.values())]
    if frame.shape[1] != len(described.names):
        raise ValueError(
            f"y has {frame.shape[1]} columns, and the model predicts "
            f"{checks.listing(described.names)}."
        )
    if described.classes is None:
        return numeric_targets(frame).values
    positions, labels = pd.factorize(to_labels(frame.iloc[:, 0]))
    codes = np.array([*match_labels(labels, map(tidy, described.classes)), NO_LABEL])[positions]
    return np.where(codes == NO_LABEL, np.nan, codes)[None]


def check_length(rows: int, values: Floats) -> None:
    if rows != values.shape[1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows and y has "
            f"{values.shape[1]}. Give one target for each row."
        )


def check_support(likelihood: Likelihood, described: Targets, values: Floats) -> None:
    for name, y in zip(described.names, values, strict=True):
        if (
            isinstance(likelihood, ForNumbers)
            and (outside := ~likelihood.supports(y) & ~np.isnan(y)).any()
        ):
            raise ValueError(
                f"Under the likelihood {likelihood.label()!r} the target must be "
                f"{likelihood.support}, but {name!r} is {name_rows(outside, None, y)}. "
                "Correct those rows, or choose another likelihood."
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


def check_usable(observed: Observed, weight: Floats) -> None:
    for name, values, kept in zip(observed.targets.names, observed.values, weight > 0, strict=True):
        if kept.sum() < 2:
            raise ValueError(
                f"The target {name!r} has a value in only "
                f"{checks.counted(int(kept.sum()), 'sample')}. A fit needs two rows or more."
            )
        classes = observed.targets.classes
        if classes is not None and np.ptp(values[kept]) == 0:
            raise ValueError(
                f"The target {name!r} has only one class, "
                f"{checks.listing([classes[int(values[kept][0])]])}. "
                "Add rows of another class, or choose another target."
            )


def without_wild_values(observed: Observed, weight: Floats) -> tuple[Floats, Floats]:
    """Leave out target values so far from all others that they would set the scale alone.

    The noise's wide component absorbs ordinary outliers, and a long tail has no such gap.
    """
    values = observed.values.copy()
    for name, y, kept in zip(observed.targets.names, values, weight > 0, strict=True):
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
    return values, np.where(np.isnan(values), 0.0, weight)


def fingerprint(x: Floats, y: Floats) -> str:
    """A hash of the encoded rows that have a target, whatever their order."""
    rows = np.column_stack([np.round(x, 4), y.T])[~np.isnan(y).all(axis=0)]
    rounded = pd.DataFrame(np.nan_to_num(rows).astype(np.float32) + 0.0)
    hashes = np.sort(pd.util.hash_pandas_object(rounded, index=False))
    return hashlib.sha256(hashes.tobytes()).hexdigest()
