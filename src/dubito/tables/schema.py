"""The input columns as they were at fit, and the encoding of any later table by them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.common.specs import Registry
from dubito.tables.category_column import Category
from dubito.tables.cells import to_labels, to_numbers
from dubito.tables.column import Column, Ignored
from dubito.tables.frames import as_frame, find_columns
from dubito.tables.inputs import Gap, Inputs
from dubito.tables.number_column import Number

COLUMNS: Registry[Column] = Registry("column", [Number, Category, Ignored])


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # whether the training table had column names

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, named: bool, targets: Floats, standardize: bool, enrich: bool
    ) -> tuple["Schema", Floats]:
        """Return the schema and the training rows' features."""
        columns: list[Column] = []
        features = []
        for name in frame:
            values = frame[name].infer_objects()
            if values.nunique(dropna=False) < 2:
                columns.append(Ignored(name, len(frame), 0, "constant"))
            elif pd.api.types.is_numeric_dtype(values):
                columns.append(Number.fit(name, to_numbers(values, name), standardize, enrich))
                features.append(columns[-1].encode(values).features)
            else:
                columns.append(category := Category.fit(name, to_labels(values), targets))
                features.append(category.encode_training(values, targets))
        return cls(tuple(columns), named), _join(features, len(frame))

    def encode(self, table: Any, owner: str) -> Inputs:
        frame, named = as_frame(table)
        if not (named and self.named):
            if frame.shape[1] != len(self.columns):
                raise ValueError(
                    f"X has {frame.shape[1]} features, but {owner} is expecting "
                    f"{len(self.columns)} features as input."
                )
            frame = frame.set_axis([column.name for column in self.columns], axis=1)
        used = [column for column in self.columns if not isinstance(column, Ignored)]
        names = find_columns(frame.columns, [column.name for column in used])
        features, gaps, at = [], [], 0
        for index, column in enumerate(used):
            encoded, unknown = column.encode(frame[names[index]])
            if unknown.any():
                guesses = np.random.default_rng(index).permutation(column.guesses())
                gaps.append(Gap(unknown, slice(at, at + guesses.shape[1]), guesses))
            features.append(encoded)
            at += encoded.shape[1]
        return Inputs(_join(features, len(frame)), tuple(gaps))


def _join(features: list[Floats], rows: int) -> Floats:
    """A network needs an input, so a table with nothing usable gets a column of zeros."""
    return np.hstack(features) if features else np.zeros((rows, 1))
