"""Handle censored cells, such as <0.12 or "not detected", in inputs and in targets."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.arrays import Floats
from dubito.io.cells.parser import name_rows

SIDES = ["", "<", "<=", ">", ">="]
# These words mean that a value lies below the limit of detection.
TOO_LITTLE = frozenset(
    {"nd", "n.d.", "n.d", "not detected", "bdl", "<lod", "<loq", "<dl"}
    | {"t", "tr", "trace", "traces"}
)


class Read(NamedTuple):
    """This is a parsed column, with a mark for each censored value.

    A mark is one of `SIDES`, where "" means an exact value, or a word in `TOO_LITTLE`, whose value
    is NaN. `marks` is None if no value is censored.
    """

    values: pd.Series
    marks: np.ndarray | None = None

    def as_text(self) -> pd.Series:
        """Return the column with its censored values as text, such as <0.12."""
        if self.marks is None:
            return self.values
        pairs = zip(self.marks, self.values.to_numpy(float).tolist(), strict=True)
        cells = (
            mark + unmistakable(value) * (value == value) if mark else value
            for mark, value in pairs
        )
        return pd.Series(cells, dtype=object)

    def as_input(self, name: str) -> pd.Series:
        """Return the column as an input, with a number substituted for each censored value.

        A value below a positive limit becomes half the limit, and any other becomes the limit
        itself. Words such as "not detected" become missing.
        """
        if self.marks is None:
            return self.values
        values, texts = self.values.to_numpy(float), self.as_text().to_numpy()
        below = np.isin(self.marks, ["<", "<="])
        if (limited := np.isin(self.marks, SIDES[1:])).any():
            (notes.warn if below.any() else notes.note)(
                f"Column {name!r} has limits: {name_rows(limited, None, texts)}. A value below a "
                "limit was taken as half the limit, and one above a limit as the limit itself."
            )
        if (words := ~np.isin(self.marks, SIDES)).any():
            notes.warn(
                f"Column {name!r} has {name_rows(words, None, texts)}, which count as missing."
            )
        return pd.Series(np.where(below & (values > 0), values / 2, values))

    def as_target(self, name: str, least: float | None) -> tuple[Floats, np.ndarray]:
        """Return the values of a target and their censoring signs.

        Words such as "not detected" are left-censored at `least`, by default the smallest positive
        value. Dropping those rows would bias every prediction upwards.
        """
        values = self.values.to_numpy(float, na_value=np.nan)
        marks = np.full(len(values), "") if self.marks is None else self.marks
        words, least = ~np.isin(marks, SIDES), least or least_of(values)
        if words.any() and least:
            notes.warn(
                f"Column {name!r} has {name_rows(words, None, marks.astype(object))}, taken to lie "
                f"below its least value, {least:g}. If that text means not measured, name it with "
                "--missing."
            )
        return np.where(words, least or np.nan, values), np.where(words, "<" * bool(least), marks)


def unmistakable(value: float) -> str:
    """Return a number as text, with a fourth decimal if three could be taken for thousands."""
    text = repr(value).removesuffix(".0")
    return text + "0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))


def least_of(values: Floats) -> float | None:
    """Return the smallest positive value, or None if there is none."""
    return float(values[values > 0].min()) if np.any(values > 0) else None
