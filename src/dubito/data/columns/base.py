"""The base class of fitted columns. They keep summaries, and no value that few rows have."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.array_api import anywhere
from dubito.common.arrays import Floats, Mask, Tensor
from dubito.common.caching import cached
from dubito.common.specs import Spec
from dubito.io.cells.parser import Parser

FEW_ROWS = 10  # A label or a value is rare if fewer rows share it.
GUESSES = 25  # The number of values ("guesses") with which an unknown cell is imputed.


def blurred(chosen: Floats, values: Floats, weight: Floats | float = 1.0) -> Floats:
    """Move those of the `chosen` values that are rare among all `values` (microaggregation).

    Neighbouring rare values are averaged in pairs, and each is then interpolated by its rank
    between those means and the common values. That keeps the order and any even spacing, and
    commutes with a change of units. Values beyond the chosen ones play no part, since they may be
    outliers. In a small table, a value is common if 5% of the rows have it, and three or more.
    """
    rows = np.broadcast_to(np.maximum(weight, 1), values.shape)
    inside = (chosen.min() <= values) & (values <= chosen.max())
    levels, counts = np.unique(values[inside], return_counts=True)
    if len(levels) == 1:
        return chosen
    heavy = inside & (rows > 1)  # These stand for several rows each.
    further = np.bincount(np.searchsorted(levels, values[heavy]), rows[heavy] - 1, len(levels))
    is_rare = counts + further < np.clip(rows.sum() / 20, 3, FEW_ROWS)
    pairs = np.flatnonzero(is_rare[:-1] & is_rare[1:]) + 0.5
    ranks: Floats = np.unique(np.concatenate([np.flatnonzero(~is_rare), pairs[::2], pairs[-1:]]))
    anchors = np.interp(ranks, np.arange(len(levels)), levels)
    return np.interp(np.searchsorted(levels, chosen), ranks, anchors)


def rounded_outwards(low: float, high: float) -> dict[str, Any]:
    """Widen a range until each end has two significant digits, or its length has."""

    def down(end: float) -> float:
        if not 0 < (size := min(abs(end), high - low)) < math.inf:
            return end
        digits = 1 - math.floor(math.log10(size))
        nearest = round(end, digits)
        return nearest if nearest <= end else round(nearest - 10.0**-digits, digits)

    return {"low": down(low), "high": -down(-high)}


class Encoded(NamedTuple):
    """One column of a table, as features."""

    features: Floats  # (rows, features)
    unknown: Floats  # The proportion of the draws that impute each row's leading features.
    absent: Mask  # True in the rows that have no value.
    numbers: Floats | None = None  # The values themselves, for a numeric column.


@dataclass(frozen=True)
class Column(Spec, ABC):
    """A fitted input column, with the number of training `rows` and of those `missing` a value."""

    kind: ClassVar[str]

    name: str
    rows: int
    missing: int
    parser: Parser = field(default=Parser(), kw_only=True, repr=False)
    # The proportion of draws that impute a missing value; the others use its learned
    # effect. Before format 6 it was None: all draws did so, if training had under ten such values.
    imputed: float | None = field(default=1.0, kw_only=True, repr=False)

    def encode(self, values: pd.Series) -> Encoded:
        return self.encoded(self.parse(values))

    @abstractmethod
    def parse(self, values: pd.Series) -> Tensor:
        """Return a number for each cell, and warn of values unlike those of training."""

    def parse_cells(self, cells: list[Any]) -> Tensor:
        """Parse a few cells. A subclass may skip pandas for cells that need no warning."""
        return self.parse(pd.Series(cells))

    def encoded(self, parsed: Tensor) -> Encoded:
        """Return the features of parsed values."""
        return self._with_indicator(self._features(parsed), np.isnan(parsed))

    @abstractmethod
    def _features(self, parsed: Tensor) -> Floats: ...

    @abstractmethod
    def guesses(self) -> Floats:
        """Return the leading features of `GUESSES` values that represent the training rows."""

    @property
    def optional(self) -> bool:
        """Return whether a table may lack the column, even if columns are taken by position."""
        return False

    def grid(self) -> pd.Series:
        """Return the values at which to show the column's effect."""
        return pd.Series([], dtype=float)

    def typical(self, count: int) -> pd.Series:
        """Return so many values that are distributed as in training, missing values included."""
        missing = round(count * self.missing / self.rows)
        levels = (np.arange(count - missing) + 0.5) / max(1, count - missing)
        return self._spread(levels).reindex(range(count))

    def _spread(self, levels: Floats) -> pd.Series:
        """Return the column's quantiles at those levels."""
        return pd.Series([], dtype=float)

    def widened(self, values: pd.Series) -> "Column":
        """Return the column with its range or levels extended to cover those values."""
        return self

    def concealed(self, counted: bool) -> "Column":
        """Return the column as a file keeps it. `counted` says whether weights were frequencies."""
        return self

    def describe(self) -> dict[str, Any]:
        """Return the column's kind and summary as plain data."""
        return {"name": self.name, "kind": self.kind, "missing": self.missing}

    @cached
    def imputed_features(self) -> int:
        """Return how many features an imputation replaces, which includes any indicator."""
        return self.guesses().shape[1] + (self.imputed is not None)

    def marked(self, features: Floats, absent: Mask) -> Floats:
        """Add a centred missingness indicator, if training had missing values."""
        if not self.missing:
            return features
        return np.column_stack([features, 2 * (absent - self.missing / self.rows)])

    def _with_indicator(self, features: Floats, absent: Mask) -> Encoded:
        features = self.marked(np.where(absent[:, None], 0.0, features), absent)
        share = float(self.missing < 10) if self.imputed is None else self.imputed
        unknown = share * absent if anywhere(absent) else np.broadcast_to(0.0, absent.shape)
        return Encoded(features, unknown, absent)


@dataclass(frozen=True)
class Ignored(Column):
    """A column that was set aside."""

    kind = "ignored"

    reason: str
    value: str | float | None = field(default=None, kw_only=True)  # The value of a constant column.

    def parse(self, values: pd.Series) -> Floats:
        return np.zeros(len(values))

    def _features(self, parsed: Floats) -> Floats:
        return np.empty((len(parsed), 0))

    def guesses(self) -> Floats:
        return np.empty((GUESSES, 0))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"reason": self.reason}


def warn_if_far(
    name: str, values: Floats, low: float, high: float, margins: Floats, is_time: bool
) -> None:
    """Warn of values beyond the training range by more than that side's margin or its length."""
    below, above = np.minimum([margins[0], np.inf if is_time else margins[1]], high - low)
    far = (values < low - below) | (values > high + above)
    if len(values) > 1 and high > 1 and low > 0 and np.all((values > 0) & (values * 20 < low)):
        far = np.ones(len(values), bool)  # They may be fractions, where training had percentages.
    if far.any():
        notes.warn(
            f"Column {name!r} lies far outside the training data in "
            f"{checks.counted(int(far.sum()), 'row')}, starting with row {far.argmax() + 1}. "
            "Those predictions are extrapolations, and their intervals may not hold. "
            "If that is a surprise, check the column's units.",
            notes.Extrapolation,
        )


def compressed(z: Floats, fences: tuple[float, float] | None, by: Any = np.log1p) -> Floats:
    """Winsorise softly: beyond the limits `fences`, the result grows as a logarithm.

    Passing `np.expm1` as `by` inverts it.
    """
    if not fences:
        return z
    inside = np.clip(z, *fences)
    return inside + np.sign(z - inside) * by(np.abs(z - inside))


def unstandardised(
    z: Tensor, units: tuple[float, float], fences: tuple[float, float] | None
) -> Tensor:
    """Return the values that a column's first feature stands for, given its center and scale."""
    return units[0] + units[1] * compressed(z, fences, np.expm1)


def guess_levels() -> Floats:
    """Return the `GUESSES` evenly spaced probabilities at which a column keeps its quantiles."""
    return (np.arange(GUESSES) + 0.5) / GUESSES
