"""Cells that give only a limit, such as <0.12, and what an input and a target make of them."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.arrays import Floats
from dubito.io.cells.parser import name_rows

SIDES = ["", "<", "<=", ">", ">="]
TOO_LITTLE = frozenset(
    {"nd", "n.d.", "n.d", "not detected", "bdl", "<lod", "<loq", "<dl"}
    | {"t", "tr", "trace", "traces"}
)


class Read(NamedTuple):
    """A column's values, and for each any sign that makes it a limit, or word for too little."""

    values: pd.Series
    marks: np.ndarray | None = None

    def as_text(self) -> pd.Series:
        """What is censored stays text, such as <0.12."""
        if self.marks is None:
            return self.values
        pairs = zip(self.marks, self.values.to_numpy(float).tolist(), strict=True)
        each = (own + unmistakable(at) * (at == at) if own else at for own, at in pairs)
        return pd.Series(each, dtype=object)

    def as_input(self, name: str) -> pd.Series:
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
        """With their signs. To leave out what was too little would raise every prediction."""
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
    """With a fourth decimal place, if three could be taken for thousands."""
    text = repr(value).removesuffix(".0")
    return text + "0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))


def least_of(values: Floats) -> float | None:
    return float(values[values > 0].min()) if np.any(values > 0) else None
