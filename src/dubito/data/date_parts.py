"""A time index that is not one column: a level of the frame's index, or a date in parts."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Tensor
from dubito.io.cells.dates import DATE_LIKE
from dubito.io.cells.interpret import to_numbers
from dubito.io.cells.parser import name_rows
from dubito.io.frames import as_frame, find_columns, match_columns

_RANGES = {"year": (1, 9999), "quarter": (1, 4), "month": (1, 12), "day": (1, 31), "hour": (0, 23)}


class DateParts(NamedTuple):
    """How to assemble the time column of a table.

    An index becomes the table's last column. A date in parts takes the place of its year column.
    """

    name: str
    parts: tuple[tuple[str, str], ...] = ()  # Pairs of a unit and its column, from the year down.
    optional: bool = False  # True if later tables may lack the index, since no role named it.

    @classmethod
    def of(cls, table: Any, given: Any) -> "DateParts | None":
        """Read the time role. The result is None if that is absent, or names one column."""
        each = list(given) if isinstance(given, list | tuple) else [given]
        if isinstance(given, cls) or given is None or not each:
            return given or None
        if not each[1:]:
            levels = match_columns(_levels(table), [str(each[0])]).values()
            has = levels and match_columns(map(str, table.columns), levels)
            return None if has or not levels else cls(min(levels))
        columns = as_frame(table)[0].columns
        names = [columns[k] if k in range(len(columns)) else str(k) for k in each]
        stated = {name: _unit(name) for name in find_columns(columns, names)}
        spare = (unit for unit in _RANGES if unit not in ("quarter", *stated.values()))
        by_unit = {unit or next(spare, ""): name for name, unit in stated.items()}
        parts = tuple((unit, by_unit[unit]) for unit in _RANGES if unit in by_unit)
        units = " ".join(dict(parts))
        if len(parts) < len(each) or not re.fullmatch("year (quarter|month( day( hour)?)?)", units):
            raise ValueError(
                "The role 'time' takes 1 column, or else a year and a quarter, or a year, a month "
                f"and perhaps a day and an hour. It was given {checks.listing(names)}."
            )
        return cls(parts[0][1], parts)

    @classmethod
    def guesses(cls, table: Any) -> Iterator["DateParts"]:
        """Yield the index's dates, and the years that have a month of the same name beside them."""
        if hasattr(table, "dtype"):  # an array has no names
            return
        for name, level in _levels(table).items():
            if _are_dates(level) and not match_columns(map(str, table.columns), [name]):
                yield cls(name, optional=True)
        columns = [] if getattr(table, "shape", ())[1:] == (0,) else as_frame(table)[0].columns
        for year in (name for name in columns if _unit(name) == "year"):
            names = {
                unit: re.sub("(?i)year", unit, year) for unit in ("year", "month", "day", "hour")
            }
            matched = match_columns(columns, names.values())
            count = [*(name in matched for name in names.values()), False].index(False)
            parts = tuple((unit, matched[name]) for unit, name in list(names.items())[:count])
            yield from (cls(year, parts[:size]) for size in range(count, 1, -1))

    @property
    def columns(self) -> list[str]:
        return [name for _, name in self.parts] or [self.name]

    def with_index(self, table: Any) -> Any:
        """Add the index as a column, unless the table has one of that name."""
        if self.parts or not (levels := _levels(table)):
            return table
        candidates = (
            [levels[self.name]] if self.name in levels else [*filter(_are_dates, levels.values())]
        )
        if not candidates or match_columns(map(str, table.columns), [self.name]):
            return table
        table = table.copy(deep=False)
        table[self.name] = candidates[0]
        return table

    def completed(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with the time in the column of its name."""
        if self.optional and self.name not in frame:
            notes.warn(
                f"The model follows the dates in the index ({self.name!r}), and this table has "
                "none, so its rows may be of any time in training. Give it that index, or fit "
                "with roles={'time': None}."
            )
            return frame.assign(**{self.name: pd.NaT})
        if not self.parts or frame[self.name].dtype.kind == "M":
            return frame
        names = find_columns(frame.columns, self.columns)
        numbers = [to_numbers(frame[name], name) for name in names]
        for (unit, name), values, wrong in zip(
            self.parts, numbers, self.wrong(numbers), strict=True
        ):
            if wrong.any():
                raise ValueError(
                    f"Column {name!r} is the {unit} of the time, and has "
                    f"{name_rows(wrong, None, values)}, which is no such {unit}. "
                    "Correct those rows."
                )
        return frame.assign(**{self.name: np.rint(self.days(numbers) * 86_400).astype("M8[s]")})

    def days(self, numbers: list[Tensor]) -> Tensor:
        """Return the days since 1970. It is plain arithmetic, so that a graph can do it too."""
        parts = dict(zip(dict(self.parts), numbers, strict=True))
        month = parts["month"] if "month" in parts else 3 * parts["quarter"] - 2
        return (
            _first_day(parts["year"], month) + parts.get("day", 1) - 1 + parts.get("hour", 0) / 24
        )

    def wrong(self, numbers: list[Tensor]) -> Iterator[Tensor]:
        """Yield, for each part, the rows in which it is impossible."""
        for (unit, _), values in zip(self.parts, numbers, strict=True):
            low, high = _RANGES[unit]
            if unit == "day":
                high = _first_day(numbers[0], numbers[1] + 1) - _first_day(numbers[0], numbers[1])
            yield (values < low) | (values > high) | (values > np.floor(values))

    def split(self, dates: pd.DatetimeIndex) -> dict[str, Floats]:
        """Return those times as the table has them."""
        return {name: getattr(dates, unit).astype(int) for unit, name in self.parts} or {
            self.name: dates
        }


def _first_day(year: Tensor, month: Tensor) -> Tensor:
    """Return the days from 1970 to a month's first day.

    Years are counted from March, so that a leap day is their last.
    """
    year, month = year - 1.0 * (month < 3), month - 3 + 12.0 * (month < 3)
    leaps = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leaps + np.floor((153 * month + 2) / 5) - 719_468


def _unit(name: str) -> str | None:
    """Return the unit of time that a column's name mentions, if any."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return next((unit for unit in _RANGES if unit in words), None)


def _levels(table: Any) -> dict[str, pd.Index]:
    """Return the index's levels by name. Dates that have none are called "index"."""
    if not isinstance(table, pd.DataFrame):
        return {}
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    return {
        str(level.name or "index"): level for level in levels if level.name or _are_dates(level)
    }


def _are_dates(level: pd.Index) -> bool:
    if level.inferred_type == "string":
        return bool(level[:20].str.fullmatch(DATE_LIKE.pattern, na=False).any())
    return level.inferred_type in ("datetime64", "datetime", "date", "period")
