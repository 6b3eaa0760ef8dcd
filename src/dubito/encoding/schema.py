"""The input columns as they were at fit, and the encoding of any later table by them."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.common.specs import Registry
from dubito.encoding.collinear import Collinear
from dubito.encoding.columns.base import Column, Ignored
from dubito.encoding.columns.category import Category
from dubito.encoding.columns.choice import fit_column
from dubito.encoding.columns.date import Date
from dubito.encoding.columns.number import Number
from dubito.encoding.columns.offsets import find_offsets, look_up
from dubito.encoding.inputs import Gap, Inputs
from dubito.io import limits
from dubito.io.cells.interpret import DATE_ORDER, interpret, to_numbers
from dubito.io.cells.text import Conventions
from dubito.io.frames import as_frame, find_columns

COLUMNS: Registry[Column] = Registry("column", [Number, Category, Date, Ignored])


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # whether the training table had column names
    collinear: Collinear | None = None  # if the fit decorrelated the numbers

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        named: bool,
        targets: Floats,
        kinds: Mapping[Any, str],
        standardize: bool = True,
        enrich: bool = False,
    ) -> tuple["Schema", dict[str, Floats], Floats]:
        """Return the schema, each used column's training features, and all as `encode` gives them.

        The two differ where a feature is learned from the targets: training takes it cross-fitted.
        `kinds` overrides the guess for columns given by name or position. With `enrich`, a skewed
        number gets a second, log-like feature, and one whose exact values act as labels gets
        their effects.
        """
        limits.check_shape(*frame.shape)
        given = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in kinds]
        kinds = dict(zip(find_columns(frame.columns, given), kinds.values(), strict=True))
        columns, features, plain, numbers = [], {}, {}, {}
        for name, raw in frame.items():
            values = interpret(raw, name, Conventions(), kinds.get(name))
            order = values.attrs.get(DATE_ORDER) or frame.attrs.get(DATE_ORDER)
            column = fit_column(
                name,
                values,
                targets,
                screen=name not in kinds and frame.shape[1] > 1,
                standardize=standardize,
                enrich=enrich,
                date_order=order.get(name) if isinstance(order, dict) else order,
            )
            columns.append(column)
            if not isinstance(column, Ignored):
                plain[name] = column.encode(values).features
                features[name] = column.cross_fitted(plain[name], values, targets)
            if isinstance(column, Number) and enrich and targets.shape[1] == 1:
                numbers[name] = to_numbers(values, name)
        found = find_offsets(numbers, list(features.values()), targets[:, 0]) if numbers else {}
        for index, column in enumerate(columns):
            if isinstance(column, Number) and column.name in found:
                offsets, own = found[column.name]
                columns[index] = replace(column, offsets=offsets)
                place = column.guesses().shape[1]
                for part, more in (
                    (features, own),
                    (plain, look_up(offsets, numbers[column.name])),
                ):
                    part[column.name] = np.insert(part[column.name], place, more, axis=1)
        return cls(tuple(columns), named), features, join(list(plain.values()), len(frame))

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, Ignored)]

    @property
    def slices(self) -> list[slice]:
        """Where the features of each column in use lie."""
        widths = (column.guesses().shape[1] + bool(column.missing) for column in self.used)
        return list(starmap(slice, pairwise(accumulate(widths, initial=0))))

    @property
    def number_features(self) -> list[int]:
        """Where the first feature of each number lies."""
        pairs = zip(self.used, self.slices, strict=True)
        return [own.start for column, own in pairs if isinstance(column, Number)]

    @property
    def feature_names(self) -> list[str]:
        """A column's first feature has its name, and further ones are numbered."""
        return [
            f"{column.name} ({index + 1})" if index else column.name
            for column, own in zip(self.used, self.slices, strict=True)
            for index in range(own.stop - own.start)
        ] or ["none"]

    def widened(self, table: Any) -> "Schema":
        """The same encoding, with training ranges that take these rows in."""
        frame = self.select(table)
        columns = (c.widened(frame[c.name]) if c.name in frame else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    def report_set_aside(self) -> None:
        by_reason = defaultdict(list)
        for column in self.columns:
            if isinstance(column, Ignored) and column.reason != "constant":
                by_reason[column.reason].append(column.name)
        for reason, names in by_reason.items():
            remedy = " To use a column anyway, set its kind (--number, --category, column_kinds=)."
            notes.note(
                f"Set aside {checks.listing(names)} as {reason}.{remedy * (reason != 'empty')}"
            )
        if not self.used:
            notes.warn("No input column is usable, so every row gets the same prediction.")

    def select(self, table: Any, owner: str = "the model") -> pd.DataFrame:
        """The columns in use, under their training names: by name, or else by position."""
        frame, named = as_frame(table)
        if not (named and self.named):
            if frame.shape[1] != len(self.columns):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {owner} is expecting "
                    f"{len(self.columns)} features as input."
                )
            frame = frame.set_axis([column.name for column in self.columns], axis=1)
        names = [column.name for column in self.used]
        return frame[find_columns(frame.columns, names)].set_axis(names, axis=1)

    def encode(self, table: Any, owner: str = "the model") -> Inputs:
        frame = self.select(table, owner)
        features, gaps, at = [], [], 0
        for index, column in enumerate(self.used):
            encoded, unknown = column.encode(frame[column.name])
            if unknown.any():
                guesses = np.random.default_rng(index).permutation(column.guesses())
                gaps.append(Gap(unknown, slice(at, at + guesses.shape[1]), guesses))
            features.append(encoded)
            at += encoded.shape[1]
        return Inputs(join(features, len(frame)), tuple(gaps), self.collinear)


def join(features: list[Floats], rows: int) -> Floats:
    """A network needs an input, so a table with nothing usable gets a column of zeros."""
    return np.hstack(features) if features else np.zeros((rows, 1))


def describe_table(frame: pd.DataFrame, kinds: Mapping[str, str]) -> dict[str, Any]:
    """Infinities, which the reader has reported, count as missing here."""
    frame = frame.copy()
    for name in frame.select_dtypes("floating"):
        frame[name] = frame[name].where(np.isfinite(frame[name]))
    with warnings.catch_warnings(action="ignore"):
        schema = Schema.fit(frame, True, np.zeros((len(frame), 1)), kinds)[0]
    return {"rows": len(frame), "columns": [column.describe() for column in schema.columns]}
