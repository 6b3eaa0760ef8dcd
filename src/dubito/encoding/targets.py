"""What is predicted: numbers or classes. Their values are (targets, rows), NaN where missing."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.io import limits
from dubito.io.cells.interpret import to_numbers
from dubito.io.cells.labels import NO_LABEL, match_labels, to_labels
from dubito.io.cells.text import tidy
from dubito.io.frames import match_columns

_MOST_SUMMARY_CLASSES = 5


@dataclass(frozen=True)
class Targets:
    """One or more numbers."""

    kind: ClassVar[str] = "number"
    task: ClassVar[str] = "regression"

    names: tuple[str, ...]
    flat: bool  # whether y was one-dimensional
    classes: Any = None

    @classmethod
    def of(cls, y: Any) -> tuple["Targets", Floats]:
        frame, flat = _as_frame(y)
        targets = cls(tuple(frame.columns), flat)
        return targets, targets._values(frame)

    @property
    def outcomes(self) -> list[str]:
        """What the model gives a mean of."""
        return list(self.names)

    def read(self, y: Any) -> Floats:
        """The values of a later table's targets."""
        frame, _ = _as_frame(y)
        if len(found := match_columns(frame.columns, self.names)) == len(self.names):
            frame = frame[list(found.values())]
        if frame.shape[1] != len(self.names):
            raise ValueError(
                f"y has {frame.shape[1]} columns, and the model predicts "
                f"{checks.listing(self.names)}."
            )
        return self._values(frame)

    def _values(self, frame: pd.DataFrame) -> Floats:
        return np.array([to_numbers(column, str(name)) for name, column in frame.items()])

    def check_usable(self, values: Floats, weight: Floats) -> None:
        for name, count in zip(self.names, np.count_nonzero(weight, axis=1), strict=True):
            if count < 2:
                raise ValueError(
                    f"The target {name!r} has a value in only {checks.counted(count, 'sample')}. "
                    "A fit needs two rows or more."
                )

    def variances(self, values: Floats) -> Floats:
        """What a change in each outcome is measured against."""
        return np.nanvar(values, axis=1)

    def summary(self, values: Floats) -> Floats:
        """(rows, count), standardised: what the encoding of a column may learn from."""
        centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
        sd = centred.std(axis=1, keepdims=True)
        return np.asarray((centred / np.where(sd > 0, sd, 1)).T)


@dataclass(frozen=True)
class ClassTarget(Targets):
    """Its values are positions in `classes`. That of a class new to the model is negative."""

    kind = "category"
    task = "classification"

    @classmethod
    def of(cls, y: Any) -> tuple[Targets, Floats]:
        from sklearn.utils import column_or_1d  # slow to import, and only a fit needs it

        frame, flat = _as_frame(y)
        if not flat:
            column_or_1d(frame, warn=True)
        name, column = frame.columns[0], frame.iloc[:, 0]
        if pd.api.types.infer_dtype(column.astype(object)) == "string":
            tidied = to_labels(
                column
            )  # as later tables are read: "yes " is "yes", and "" is missing
            column = (
                column if tidied.equals(column.astype(object).reset_index(drop=True)) else tidied
            )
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
        return cls((name,), True, classes), values

    @property
    def outcomes(self) -> list[str]:
        return list(map(tidy, self.classes))

    def _values(self, frame: pd.DataFrame) -> Floats:
        positions, labels = pd.factorize(to_labels(frame.iloc[:, 0]))
        codes = np.array([*match_labels(labels, self.outcomes), NO_LABEL])[positions]
        return np.where(codes == NO_LABEL, np.nan, codes)[None]

    def check_usable(self, values: Floats, weight: Floats) -> None:
        super().check_usable(values, weight)
        if np.ptp(codes := values[weight > 0]) == 0:
            raise ValueError(
                f"The target {self.names[0]!r} has only one class, "
                f"{checks.listing([self.classes[int(codes[0])]])}. "
                "Add rows of another class, or choose another target."
            )

    def variances(self, values: Floats) -> Floats:
        shares = np.bincount(values[0].astype(int), minlength=len(self.classes)) / values.size
        return np.full(len(shares), np.mean(shares * (1 - shares)))

    def summary(self, values: Floats) -> Floats:
        common = np.argsort(-np.bincount(values[0].astype(int)), kind="stable")
        return super().summary(1.0 * (values == common[:-1][:_MOST_SUMMARY_CLASSES, None]))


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
