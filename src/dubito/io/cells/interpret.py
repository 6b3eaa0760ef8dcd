"""Infer a column's parser in training, apply it to later data, and spot missing-value codes.

Columns from files and from DataFrames both pass through here.
"""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from pandas.api import types

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.io.cells import dates, labels, numbers, numerals
from dubito.io.cells.limits import Read
from dubito.io.cells.numerals import Written, guessed, is_money
from dubito.io.cells.parser import USUAL, Conventions, Distinct, Parser, name_rows, recorded, tidy

_NINES = re.compile(r"-?9{2,}(\.9+)?|-9|-?8{3,}")
_CODE = re.compile(r"-?(9+[5-9]|([5-8])\2+)|-[1-9]")  # Such codes often accompany the nines.
_LEAST_OTHERS, _MOST_CODES = 3, 5
NUMBERS = Parser("number")
_NUMERIC = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty")


def blanked(
    values: pd.Series,
    missing: tuple[str, ...],
    conventions: Conventions = USUAL,
    parser: Parser | None = None,
) -> pd.Series:
    """Return the column with NaN for each cell that equals a `missing` code, as text or number."""
    if not missing:
        return values
    if values.dtype.kind in "iuf":
        return values.mask(values.isin(code_values(missing)))
    written = Written(cells := Distinct(values), conventions)
    same = np.isin(written.bare(parser or written.parser()), code_values(missing))
    return values.mask((same | cells.texts.isin(list(map(tidy, missing))).to_numpy())[cells.codes])


def absent_from(values: pd.Series, missing: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `missing` codes that do not occur among the values.

    If a code occurs in a column from which it was removed on reading, it has since become a value.
    """
    return tuple(code for code in missing if blanked(values, (code,)).count() == values.count())


@cache
def code_values(missing: tuple[str, ...]) -> list[float]:
    """Return the numeric values of those `missing` codes that are numbers."""
    values = guessed(Distinct(pd.Series(missing, dtype=object)), Conventions())
    return values[~np.isnan(values)].tolist()  # type: ignore[no-any-return]


def warn_of_codes(name: str, values: Floats) -> None:
    """Warn of extreme values that look like codes for missing, such as -999.

    They must be far from the other values, and either be nines or the like, or negative integers
    that occur more than once.
    """
    for end, sign in {np.fmin.reduce(values): 1, np.fmax.reduce(values): -1}.items():
        is_nines = bool(_NINES.fullmatch(f"{end:.12g}"))
        if not (is_nines or (end < 0 and end.is_integer())):
            continue
        levels = np.unique(values[~np.isnan(values)])[::sign]
        like = [
            is_nines and bool(_CODE.fullmatch(f"{value:.12g}")) for value in levels[1:_MOST_CODES]
        ]
        for count in range(1 + [*like, False].index(False), 0, -1):
            if _stand_apart(codes := levels[:count], levels[count:], is_nines):
                if (rows := np.isin(values, codes)).sum() > 1 or is_nines:
                    shown = [f"{value:.12g}" for value in sorted(codes)]
                    notes.warn(
                        f"Column {name!r} is {' or '.join(shown)} in "
                        f"{checks.counted(int(rows.sum()), 'row')}, far from its other values "
                        f"({name_rows(rows, None, values)}). If that is a code for missing, say so "
                        f"with --missing {' --missing '.join(shown)}, or replace it by NaN."
                    )
                break


def _stand_apart(codes: Floats, others: Floats, are_nines: bool) -> bool:
    """Return whether the suspected codes are far from the other values, relative to their range."""
    if len(others) < _LEAST_OTHERS + 2 * (not are_nines):
        return False
    distance, span = abs(others[0] - codes[-1]), np.ptp(others)
    return bool(
        distance > span / 2 or codes.max() < 0 <= others.min() if are_nines else distance > 2 * span
    )


def infer(
    values: pd.Series, name: str, kind: str | None = None, conventions: Conventions = USUAL
) -> tuple[Read, Parser]:
    """Return a column as numbers, dates, booleans or categories, with the parser that does so.

    A `kind` overrides the inferred one.
    """
    kind = "category" if kind == "text" else kind  # Both keep each cell as it is written.
    known, plain = recorded(values, name)[0], Parser(missing=tuple(conventions.missing))
    values = blanked(values, plain.missing, conventions)
    is_labelled = isinstance(values.dtype, pd.CategoricalDtype) and kind is None
    typed = None if kind == "category" or is_labelled else _typed(values, name)
    if kind == "category" or is_labelled:
        read, parser = Read(values.reset_index(drop=True)), plain
        read = read if is_labelled else parse(values, name, plain)
    elif typed is not None and typed.dtype == "boolean" and kind is None:
        read, parser = Read(typed), plain
    elif typed is not None and (kind == "date" or typed.dtype.kind == "M"):
        parser = dates.infer_typed(name, typed)
        read = Read(dates.parse_typed(name, typed, parser))
    elif typed is not None:
        read, unit = Read(typed), _unit_of(values) or conventions.unit
        parser = Parser("number", unit=unit, letters=None if unit else "none")
    elif kind != "date" and (fast := numbers.plain(values, NUMBERS, conventions, kind)) is not None:
        read, unit, mark = Read(fast), conventions.unit, "." if fast.dtype == float else None
        parser = Parser("number", decimal=mark, unit=unit, letters=None if unit else "none")
    else:
        read, parser = _of_text(Distinct(values), name, kind, conventions)
    known = known and replace(known, missing=absent_from(values, known.missing))
    if known and known.kind == parser.kind:  # The file's reader saw the original text.
        return read, replace(known, zone=known.zone if parser.zone == "UTC" else parser.zone)
    return read, replace(parser, missing=known.missing if known else plain.missing)


def _of_text(
    cells: Distinct, name: str, kind: str | None, conventions: Conventions
) -> tuple[Read, Parser]:
    """Infer the parser of a text column, trying booleans, dates, numbers and then categories."""
    if not cells.filled and (kind or len(set(cells.texts) - {""}) < 2):
        return Read(pd.Series(np.full(len(cells.codes), np.nan))), Parser(kind or "number")
    if kind is None and labels.are_booleans(cells):
        return Read(labels.as_booleans(cells)), Parser()
    for module, its_kind in ((dates, "date"), (numbers, "number")):
        if kind in (None, its_kind) and (
            parser := module.infer(name, cells, conventions, bool(kind))
        ):
            return module.parse(name, cells, parser, conventions), parser
    return Read(labels.as_categories(name, cells, conventions, verbatim=False)), Parser()


def parse(values: pd.Series, name: str, parser: Parser, conventions: Conventions = USUAL) -> Read:
    """Parse a column as its training data were parsed.

    `conventions` are those of the file that it comes from, if there is one.
    """
    known, is_unchanged = recorded(values, name)
    values = blanked(values, (*parser.missing, *conventions.missing), conventions, parser)
    if parser.kind == "category":
        return Read(labels.as_categories(name, Distinct(values), conventions, verbatim=True))
    typed = _typed(values, name)
    if parser.kind == "date" and typed is None:
        return dates.parse(name, Distinct(values), parser, conventions)
    if parser.kind == "date":
        return Read(dates.parse_typed(name, typed, parser))
    if typed is not None and typed.dtype.kind == "M":
        raise ValueError(f"Column {name!r} must hold numbers, and holds dates. Convert it.")
    if typed is None and (typed := numbers.plain(values, parser, conventions, "number")) is None:
        read = numbers.parse(name, Distinct(values), parser, conventions)
    else:
        floats, unit = typed.to_numpy(float, na_value=np.nan), _unit_of(values) or conventions.unit
        read = Read(pd.Series(numerals.converted(name, floats, unit, parser.unit), copy=False))
    return _as_in_training(read, name, known, parser, is_unchanged) if known else read


def _as_in_training(
    read: Read, name: str, known: Parser, parser: Parser, is_unchanged: bool
) -> Read:
    """Convert numbers that `read_table` read by the parser `known` to the unit of training.

    The frame's record of that parser outlives edits to the column. So the numbers are converted
    only if they seem unchanged, and otherwise a warning is issued.
    """
    rule = numerals.unit_meaning(known.unit or "", parser, is_money(parser.unit))
    if (known.clock, parser.clock) == ("h:m?", "m:s"):
        rule = 1 / 60, 0.0, ""
    if not known.unit or (rule and rule[:2] == (1, 0)) or not (rule or parser.unit):
        return read
    if rule and is_unchanged:
        return read._replace(values=read.values * rule[0] + rule[1])
    notes.warn(numerals.unit_mismatch(name, known.unit, parser.unit or "bare numbers"))
    return read


def to_numbers(
    values: pd.Series, name: str, parser: Parser = NUMBERS, finite: bool = True
) -> Floats:
    """Return a column as the floats that an input would have, with NaN for missing values."""
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
    if is_plain and not (parser.missing or values.attrs):
        floats = values.to_numpy(float)
    else:
        floats = parse(values, name, parser).as_input(name).to_numpy(float, na_value=np.nan)
    if finite and np.isinf(floats).any():
        raise ValueError(
            f"Column {name!r} holds infinity: {name_rows(np.isinf(floats), None, floats)}. "
            "Replace it with a number, or leave the cell empty."
        )
    return floats


def _typed(values: pd.Series, name: str) -> pd.Series | None:
    """Return a column that already holds numbers, dates or booleans in their dtype, else None."""
    content, values = types.infer_dtype(values, skipna=True), values.reset_index(drop=True)
    if content == "complex":
        raise ValueError(f"Complex data not supported. Split column {name!r} into two real ones.")
    if content in ("datetime64", "datetime", "date", "period"):
        return dates.stamps(values)
    if content in ("timedelta64", "timedelta"):
        return pd.to_timedelta(values).dt.total_seconds()
    if content == "boolean":
        return values.astype(pd.BooleanDtype())
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return values
    if content in _NUMERIC:
        return numbers.narrowest(values.to_numpy(object, na_value=np.nan).astype(float))
    return None


def _unit_of(values: pd.Series) -> str | None:
    return "s" if types.infer_dtype(values, skipna=True).startswith("timedelta") else None
