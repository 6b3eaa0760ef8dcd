"""The targets, which are numbers or classes, and the weights that their rows were given.

Values have the shape (targets, rows), with NaN where one is missing.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.bounds import Bounds
from dubito.io import limits
from dubito.io.cells.interpret import absent_from, blanked, infer, parse, to_numbers
from dubito.io.cells.labels import NO_LABEL, match_labels, to_labels
from dubito.io.cells.limits import least_of
from dubito.io.cells.parser import Parser, recorded, tidy
from dubito.io.frames import match_columns, without_arrow

_MOST_SUMMARY_CLASSES = 5


@dataclass(frozen=True)
class Targets:
    """The names of one or more numeric targets, and how to read their values."""

    kind: ClassVar[str] = "number"
    task: ClassVar[str] = "regression"

    names: tuple[str, ...]
    flat: bool  # True if y was one-dimensional.
    classes: Any = None
    order: tuple[int, ...] = ()  # The positions of ordered classes, from the lowest up.
    positive: int | None = None  # The position of the class that scores and explanations refer to.
    parsers: tuple[Parser, ...] = ()  # A model from an older file has none.

    @classmethod
    def of(cls, y: Any, ordinal: bool = False) -> tuple["Targets", Bounds]:
        """Learn how to read `y`, and return the targets with their values."""
        frame, flat = _as_frame(_without_events(y)[0])
        with notes.silenced():  # Reading them below gives the same notes.
            each = [infer(column, str(name), cls.kind) for name, column in frame.items()]
        least = (least_of(parsed.values.to_numpy(float, na_value=np.nan)) for parsed, _ in each)
        parsers = tuple(replace(pair[1], least=at) for pair, at in zip(each, least, strict=True))
        targets = cls(tuple(frame.columns), flat, parsers=parsers)
        return targets, targets.read(y)

    @property
    def units(self) -> list[str | None]:
        return [self.parser(k).unit for k in range(len(self.names))]

    def parser(self, place: int) -> Parser:
        return self.parsers[place] if self.parsers else Parser(self.kind)

    @property
    def shown(self) -> list[int]:
        """Return the outcomes' positions, in the order in which to show them."""
        return list(self.order or range(len(self.outcomes)))

    @property
    def outcomes(self) -> list[str]:
        """Return the names of what the model gives a mean of: the targets, or the classes."""
        return list(self.names)

    def read(self, y: Any) -> Bounds:
        """Return the values of these targets in `y`, with any censoring."""
        y, happened = _without_events(y)
        frame, _ = _as_frame(y)
        if len(matched := match_columns(frame.columns, self.names)) == len(self.names):
            frame = frame[list(matched.values())]
        if frame.shape[1] != len(self.names):
            raise ValueError(
                f"y has {frame.shape[1]} columns, and the model predicts "
                f"{checks.listing(self.names)}."
            )
        bounds = self._bounds(frame)
        return bounds if happened is None else bounds.with_events(self.names, happened[None])

    def _bounds(self, frame: pd.DataFrame) -> Bounds:
        each = (
            parse(column, str(name), self.parser(k)).as_target(str(name), self.parser(k).least)
            for k, (name, column) in enumerate(frame.items())
        )
        return Bounds.signed(*map(np.array, zip(*each, strict=True)))

    def check_usable(self, values: Floats, weight: Floats) -> None:
        for name, count in zip(self.names, np.count_nonzero(weight, axis=1), strict=True):
            if count < 2:
                raise ValueError(
                    f"The target {name!r} has a value in only {checks.counted(count, 'sample')}. "
                    "A fit needs two rows or more."
                )

    def variances(self, values: Floats) -> Floats:
        """Return the variance against which a change in each outcome is measured."""
        return np.nanvar(values, axis=1)

    def summary(self, values: Floats) -> Floats:
        """Return the standardised targets, (rows, count), from which an encoding may learn."""
        centred = np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True))
        sd = centred.std(axis=1, keepdims=True)
        return np.asarray((centred / np.where(sd > 0, sd, 1)).T)


@dataclass(frozen=True)
class ClassTarget(Targets):
    """A categorical target. Its values are positions in `classes`, and negative for a new class."""

    kind = "category"
    task = "classification"

    @classmethod
    def of(cls, y: Any, ordinal: bool = False) -> tuple[Targets, Bounds]:
        """Learn the classes of `y`. If they are `ordinal`, a declared level counts even with no
        rows.
        """
        from sklearn.utils import column_or_1d  # It is slow to import, and only a fit needs it.

        frame, flat = _as_frame(y)
        if not flat:
            column_or_1d(frame, warn=True)
        name, column = frame.columns[0], frame.iloc[:, 0]
        if not getattr(column.dtype, "ordered", False):
            targets, values = cls._unordered(name, column)
            if ordinal and targets.classes.dtype.kind not in "biufmM":
                raise ValueError(
                    f"The classes of {name!r} are text, which has no order of its own. Give an "
                    "ordered pandas Categorical, or list them with --order."
                )
            order = tuple(range(len(targets.classes) * ordinal))
            return replace(targets, order=order), Bounds.exact(values)
        column = column if ordinal else column.cat.remove_unused_categories()
        targets, (places,) = cls._unordered(name, pd.Series(column.cat.categories))
        order = tuple(dict.fromkeys(places[~np.isnan(places)].astype(int).tolist()))
        values = np.append(places, np.nan)[column.cat.codes.to_numpy()]
        return replace(targets, order=order), Bounds.exact(values[None])

    @classmethod
    def _unordered(cls, name: str, column: pd.Series) -> tuple[Targets, Floats]:
        missing_codes = absent_from(column, (recorded(column, name)[0] or Parser()).missing)
        if pd.api.types.infer_dtype(column.astype(object)) == "string":
            column = _one_spelling(column)
        known = column.notna().to_numpy()
        labels = np.asarray(column[known].infer_objects())
        if labels.dtype == object and any(map(pd.api.types.is_list_like, labels)):
            raise ValueError(f"The target {name!r} holds lists. Give each row one class.")
        if labels.dtype.kind == "f":
            to_numbers(column, name)  # This refuses infinities.
            if np.any(labels % 1) and len(np.unique(labels)) > min(20, len(labels) / 2):
                raise ValueError(
                    f"Unknown label type: the target {name!r} is continuous. Use BNNRegressor "
                    "(--task regression), or group its values into classes."
                )
        try:
            classes, codes = np.unique(labels, return_inverse=True)
        except TypeError:  # Labels of several types cannot be sorted.
            codes, classes = pd.factorize(labels)
        limits.check(
            f"Too many classes in the target {name!r}",
            len(classes),
            limits.CLASSES,
            "Group them or, if they are numbers, use regression.",
        )
        values = np.full((1, len(column)), np.nan)
        values[0, known] = codes
        return cls((name,), True, classes, parsers=(Parser(missing=missing_codes),)), values

    @property
    def outcomes(self) -> list[str]:
        return list(map(tidy, self.classes))

    def _bounds(self, frame: pd.DataFrame) -> Bounds:
        positions, labels = pd.factorize(
            to_labels(blanked(frame.iloc[:, 0], self.parser(0).missing))
        )
        codes = np.array([*match_labels(labels, self.outcomes), NO_LABEL])[positions]
        return Bounds.exact(np.where(codes == NO_LABEL, np.nan, codes)[None])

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


def _one_spelling(column: pd.Series) -> pd.Series:
    """Give texts that read alike ("yes ", "yes") their commonest form, and make "" missing."""
    given, tidied = column.astype(object).reset_index(drop=True), to_labels(column)
    if tidied.equals(given):
        return column
    commonest = given[tidied.notna()].value_counts().index
    return tidied.map({tidy(label): label for label in commonest[::-1]}).astype(object)


def _without_events(y: Any) -> tuple[Any, Mask | None]:
    """Return the times and the event indicators, if `y` is scikit-survival's structured array."""
    if not (isinstance(y, np.ndarray) and y.dtype.names):
        return y, None
    names = sorted(y.dtype.names, key=lambda name: y[name].dtype != bool)
    if [y[name].dtype == bool for name in names] != [True, False]:
        raise ValueError("A structured y needs two fields: a boolean for the event, and the time.")
    return pd.Series(y[names[1]], name=names[1]), y[names[0]]


def _as_frame(y: Any) -> tuple[pd.DataFrame, bool]:
    """Return the targets as named columns, and whether they were one-dimensional."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if isinstance(y, pd.Categorical):
        y = pd.Series(y)
    if not isinstance(y, pd.Series | pd.DataFrame):
        array = np.asarray(y)
        if isinstance(y, list | tuple) and array.dtype.kind == "U":
            mixed = np.array(y, dtype=object)
            array = array if all(isinstance(cell, str) for cell in mixed.flat) else mixed
        if array.ndim not in (1, 2):
            raise ValueError(f"y must have one or two dimensions, and has shape {array.shape}.")
        y = pd.Series(array) if array.ndim == 1 else pd.DataFrame(array).add_prefix("y")
    if isinstance(y, pd.Series):
        return without_arrow(y.to_frame("y" if y.name is None else str(y.name))), True
    return without_arrow(y).rename(columns=str), False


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
