"""Infer a column's parser once, and parse by it; and find the codes for a gap, such as -999.

Files and DataFrames both come through here.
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
_CODE = re.compile(r"-?(9+[5-9]|([5-8])\2+)|-[1-9]")  # others that come with those
_LEAST_OTHERS, _MOST_CODES = 3, 5
NUMBERS = Parser("number")
_NUMERIC = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty")


def blanked(
    values: pd.Series,
    missing: tuple[str, ...],
    conventions: Conventions = USUAL,
    parser: Parser | None = None,
) -> pd.Series:
    """Without the cells that spell one of those texts, or are the same number."""
    if not missing:
        return values
    if values.dtype.kind in "iuf":
        return values.mask(values.isin(code_values(missing)))
    written = Written(cells := Distinct(values), conventions)
    same = np.isin(written.bare(parser or written.parser()), code_values(missing))
    return values.mask((same | cells.texts.isin(list(map(tidy, missing))).to_numpy())[cells.codes])


def absent_from(values: pd.Series, missing: tuple[str, ...]) -> tuple[str, ...]:
    """A code that is among values which were read without it has since become a value."""
    return tuple(own for own in missing if blanked(values, (own,)).count() == values.count())


@cache
def code_values(missing: tuple[str, ...]) -> list[float]:
    found = guessed(Distinct(pd.Series(missing, dtype=object)), Conventions())
    return found[~np.isnan(found)].tolist()  # type: ignore[no-any-return]


def warn_of_codes(name: str, values: Floats) -> None:
    """Values at an end that stand apart, and are nines or the like, or negative and repeated."""
    for end, sign in {np.fmin.reduce(values): 1, np.fmax.reduce(values): -1}.items():
        is_nines = bool(_NINES.fullmatch(f"{end:.12g}"))
        if not (is_nines or (end < 0 and end.is_integer())):
            continue
        levels = np.unique(values[~np.isnan(values)])[::sign]
        like = [is_nines and bool(_CODE.fullmatch(f"{own:.12g}")) for own in levels[1:_MOST_CODES]]
        for count in range(1 + [*like, False].index(False), 0, -1):
            if _stand_apart(codes := levels[:count], levels[count:], is_nines):
                if (rows := np.isin(values, codes)).sum() > 1 or is_nines:
                    shown = [f"{own:.12g}" for own in sorted(codes)]
                    notes.warn(
                        f"Column {name!r} is {' or '.join(shown)} in "
                        f"{checks.counted(int(rows.sum()), 'row')}, far from its other values "
                        f"({name_rows(rows, None, values)}). If that is a code for missing, say so "
                        f"with --missing {' --missing '.join(shown)}, or replace it by NaN."
                    )
                break


def _stand_apart(codes: Floats, others: Floats, are_nines: bool) -> bool:
    if len(others) < _LEAST_OTHERS + 2 * (not are_nines):
        return False
    gap, span = abs(others[0] - codes[-1]), np.ptp(others)
    return bool(gap > span / 2 or codes.max() < 0 <= others.min() if are_nines else gap > 2 * span)


def infer(
    values: pd.Series, name: str, kind: str | None = None, conventions: Conventions = USUAL
) -> tuple[Read, Parser]:
    """Numbers, dates, booleans or categories, and their parser. A `kind` overrides the guess."""
    kind = "category" if kind == "text" else kind  # both keep each cell as it is written
    known, plain = recorded(values, name)[0], Parser(missing=tuple(conventions.missing))
    values = blanked(values, plain.missing, conventions)
    is_labelled = isinstance(values.dtype, pd.CategoricalDtype) and kind is None
    typed = None if kind == "category" or is_labelled else _typed(values, name)
    if kind == "category" or is_labelled:
        found, parser = Read(values.reset_index(drop=True)), plain
        found = found if is_labelled else parse(values, name, plain)
    elif typed is not None and typed.dtype == "boolean" and kind is None:
        found, parser = Read(typed), plain
    elif typed is not None and (kind == "date" or typed.dtype.kind == "M"):
        parser = dates.infer_typed(name, typed)
        found = Read(dates.parse_typed(name, typed, parser))
    elif typed is not None:
        found, unit = Read(typed), _unit_of(values) or conventions.unit
        parser = Parser("number", unit=unit, letters=None if unit else "none")
    elif kind != "date" and (fast := numbers.plain(values, NUMBERS, conventions, kind)) is not None:
        found, unit, mark = Read(fast), conventions.unit, "." if fast.dtype == float else None
        parser = Parser("number", decimal=mark, unit=unit, letters=None if unit else "none")
    else:
        found, parser = _of_text(Distinct(values), name, kind, conventions)
    known = known and replace(known, missing=absent_from(values, known.missing))
    if known and known.kind == parser.kind:  # the reader has seen the cells as they were written
        return found, replace(known, zone=known.zone if parser.zone == "UTC" else parser.zone)
    return found, replace(parser, missing=known.missing if known else plain.missing)


def _of_text(
    cells: Distinct, name: str, kind: str | None, conventions: Conventions
) -> tuple[Read, Parser]:
    if not cells.filled and (kind or len(set(cells.texts) - {""}) < 2):
        return Read(pd.Series(np.full(len(cells.codes), np.nan))), Parser(kind or "number")
    if kind is None and labels.are_booleans(cells):
        return Read(labels.as_booleans(cells)), Parser()
    for own, kind_of in ((dates, "date"), (numbers, "number")):
        if kind in (None, kind_of) and (parser := own.infer(name, cells, conventions, bool(kind))):
            return own.parse(name, cells, parser, conventions), parser
    return Read(labels.as_categories(name, cells, conventions, verbatim=False)), Parser()


def parse(values: pd.Series, name: str, parser: Parser, conventions: Conventions = USUAL) -> Read:
    """`conventions` are those of the file, where it shows or states any."""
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
        found = numbers.parse(name, Distinct(values), parser, conventions)
    else:
        own, unit = typed.to_numpy(float, na_value=np.nan), _unit_of(values) or conventions.unit
        found = Read(pd.Series(numerals.converted(name, own, unit, parser.unit), copy=False))
    return _as_in_training(found, name, known, parser, is_unchanged) if known else found


def _as_in_training(found: Read, name: str, known: Parser, parser: Parser, whole: bool) -> Read:
    """Numbers that `read_table` has read without the model. A frame's record can outlive them."""
    rule = numerals.unit_meaning(known.unit or "", parser, is_money(parser.unit))
    if (known.time_index, parser.time_index) == ("h:m?", "m:s"):
        rule = 1 / 60, 0.0, ""
    if not known.unit or (rule and rule[:2] == (1, 0)) or not (rule or parser.unit):
        return found
    if rule and whole:
        return found._replace(values=found.values * rule[0] + rule[1])
    notes.warn(numerals.unit_mismatch(name, known.unit, parser.unit or "bare numbers"))
    return found


def to_numbers(
    values: pd.Series, name: str, parser: Parser = NUMBERS, finite: bool = True
) -> Floats:
    """As an input has them, with NaN for missing ones."""
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
    if is_plain and not (parser.missing or values.attrs):
        found = values.to_numpy(float)
    else:
        found = parse(values, name, parser).as_input(name).to_numpy(float, na_value=np.nan)
    if finite and np.isinf(found).any():
        raise ValueError(
            f"Column {name!r} holds infinity: {name_rows(np.isinf(found), None, found)}. "
            "Replace it with a number, or leave the cell empty."
        )
    return found


def _typed(values: pd.Series, name: str) -> pd.Series | None:
    """Unless they are text."""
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
