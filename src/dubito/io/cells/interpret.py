"""Decide what a column holds, and convert it. Files and DataFrames both come through here."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from dubito.common import notes
from dubito.common.arrays import Floats, Mask
from dubito.io.cells import dates, labels, numbers
from dubito.io.cells.text import MISSING, Conventions, Distinct, name_rows

DATE_ORDER = "dubito_date_order"  # the key in a date column's attrs
UNIT = "dubito_unit"  # and in a number column's. A frame's attrs have a dict by name for each
_MOST_STRAYS, _MOST_WORDS, _MANY_VALUES = 0.2, 3, 12
_TOO_LITTLE = frozenset(
    {"nd", "n.d.", "n.d", "not detected", "bdl", "<lod", "<loq", "<dl", "trace", "traces"}
)


def interpret(
    values: pd.Series, name: str, conventions: Conventions, kind: str | None = None
) -> pd.Series:
    """Return numbers, dates, booleans or categories. A `kind` overrides the guess."""
    if kind == "category":
        return labels.as_categories(name, Distinct(values), conventions, verbatim=True)
    if isinstance(values.dtype, pd.CategoricalDtype) and kind is None:
        return values.reset_index(drop=True)
    typed = _already_typed(values, name, kind)
    if typed is None:
        typed = _plain_text(values, conventions, kind)
    if typed is None:
        typed = _from_text(Distinct(values), name, conventions, kind)
    if kind == "date" and not types.is_datetime64_any_dtype(typed):
        return pd.Series(dates.from_numbers(name, typed.to_numpy(float, na_value=np.nan)))
    if types.is_datetime64_any_dtype(typed):
        typed = dates.without_placeholders(name, typed)
    return typed.reset_index(drop=True)


def attribute(values: pd.Series, key: str, name: str) -> Any:
    found = values.attrs.get(key)
    return found.get(name) if isinstance(found, dict) else found


def to_limits(values: pd.Series, name: str) -> tuple[Floats, np.ndarray]:
    """The numbers, infinite ones too, and the sign that stood before each: <, <=, >, >= or none."""
    typed = interpret(values, name, Conventions(keep_limits=True), "number")
    if typed.dtype != object:
        return to_numbers(typed, name, finite=False), np.full(len(typed), "")
    signs, digits = typed.map(str).str.extract("([<>=]*)(.*)").to_numpy(str).T
    return digits.astype(float), signs


def as_numbers(values: pd.Series, name: str) -> pd.Series:
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
    return values if is_plain else interpret(values, name, Conventions(), "number")


def to_numbers(values: pd.Series, name: str, finite: bool = True) -> Floats:
    """Numbers, and NaN for missing ones."""
    typed = as_numbers(values, name)
    if typed.dtype.kind == "M":
        raise ValueError(f"Column {name!r} must hold numbers, and holds dates. Convert it.")
    found = typed.to_numpy(float, na_value=np.nan)
    if finite and np.isinf(found).any():
        raise ValueError(
            f"Column {name!r} holds infinity: {name_rows(np.isinf(found), None, found)}. "
            "Replace it with a number, or leave the cell empty."
        )
    return found


def _already_typed(values: pd.Series, name: str, kind: str | None) -> pd.Series | None:
    content = types.infer_dtype(values, skipna=True)
    if content == "complex":
        raise ValueError(f"Complex data not supported. Split column {name!r} into two real ones.")
    if content in ("datetime64", "datetime", "date", "period"):
        return pd.Series(dates.from_stamps(values))
    if content in ("timedelta64", "timedelta"):
        return pd.to_timedelta(values).dt.total_seconds()
    if content == "boolean":
        return values.astype("boolean")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return values
    if content in ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "empty"):
        return _narrowest(values.astype(object).where(values.notna(), np.nan).to_numpy(float))
    return None


def _plain_text(values: pd.Series, conventions: Conventions, kind: str | None) -> pd.Series | None:
    if (found := numbers.plain_numbers(values)) is None:
        return None
    if any(np.any(part > np.floor(part)) for part in (found[:100], found)):
        settled = (conventions.decimal or conventions.likely_decimal) == "."
        return pd.Series(found, copy=False) if settled else None
    texts = values.astype("string[pyarrow]")
    if kind is None and numbers.are_codes(texts):
        return None
    if (conventions.decimal or conventions.likely_decimal) != "." and texts.str.contains(
        ".", regex=False
    ).any():
        return None
    return _narrowest(found)


def _from_text(cells: Distinct, name: str, conventions: Conventions, kind: str | None) -> pd.Series:
    filled = cells.count(~cells.among(MISSING))
    if not filled and (kind or len(set(cells.texts) - {""}) < 2):
        return pd.Series(np.full(len(cells.codes), np.nan))
    if labels.are_booleans(cells) or (kind and _all_among(cells, labels.TRUE | labels.FALSE)):
        if kind is None:
            return labels.as_booleans(cells)
        return pd.Series(
            np.where(cells.among(MISSING), np.nan, cells.among(labels.TRUE))[cells.codes]
        )

    dated = cells.count(dates.looks_like(cells))
    if dated and (kind == "date" or _few(filled - dated, filled)):
        found = dates.parse(name, cells, conventions)
        if kind or cells.count(found.strays) < filled / 2:
            _report_strays(name, cells, found.strays, "dates")
            typed = pd.Series(found.values)
            typed.attrs[DATE_ORDER] = found.order
            return typed
    if (hours := dates.hours(name, cells)) is not None:
        return _with_unit(pd.Series(hours), "h")

    with_digits = cells.texts.str.contains("[0-9０-９∞]|(?i:inf)").to_numpy(bool)
    has_digits = cells.count(with_digits)
    words = int(np.sum(~with_digits & ~cells.among(MISSING)))
    may_be_numbers = _few(filled - has_digits, filled) or words <= _MOST_WORDS
    if kind or (has_digits and may_be_numbers and not numbers.are_codes(cells.texts)):
        reading = numbers.parse(cells, conventions)
        if conventions.keep_limits:
            reading = _with_non_detects(name, cells, reading)
        if kind and cells.count(reading.strays) == filled and not cells.among(_TOO_LITTLE).any():
            raise ValueError(
                f"Column {name!r} must hold {kind}s, and has {cells.where(reading.strays)}. "
                "Check that it is the right column."
            )
        if kind or _are_numbers(name, cells, reading, filled):
            _report_strays(name, cells, reading.strays, "numbers")
            values = numbers.accept(name, cells, reading, conventions)
            typed = (
                pd.Series(values, dtype=object) if values.dtype == object else _narrowest(values)
            )
            return _with_unit(typed, reading.suffixes.unit or "".join(reading.currencies[:1]))
    return labels.as_categories(name, cells, conventions, verbatim=False)


def _all_among(cells: Distinct, words: frozenset[str]) -> bool:
    return bool(np.all(cells.among(words | MISSING)))


def _few(strays: int, filled: int) -> bool:
    return strays <= _MOST_STRAYS * filled or (strays <= 2 and filled > 2 * strays)


def _with_unit(values: pd.Series, unit: str) -> pd.Series:
    values.attrs |= {UNIT: unit} if unit else {}
    return values


def _are_numbers(name: str, cells: Distinct, reading: numbers.Numbers, filled: int) -> bool:
    """With few other cells; or with many values, and a few words that stand in for one."""
    values = np.unique(reading.values[~np.isnan(reading.values)])
    is_measured = len(values) >= (
        _MANY_VALUES // 2 if np.any(values[np.isfinite(values)] % 1) else _MANY_VALUES
    )
    if _few(cells.count(reading.strays), filled) or (
        is_measured and reading.strays.sum() <= _MOST_WORDS
    ):
        return True
    if (
        is_measured
        and cells.count(cells.texts.str.match(r"-?[\d.,]+( \D|$)").to_numpy(bool)) > 0.8 * filled
    ):
        notes.warn(
            f"Column {name!r} has numbers in different units, such as {cells.where(reading.strays)}"
            ", so it was read as categories. Write them in one unit."
        )
    return False


def _with_non_detects(name: str, cells: Distinct, reading: numbers.Numbers) -> numbers.Numbers:
    """Leaving them out of a target would raise every prediction."""
    below, positive = cells.among(_TOO_LITTLE), reading.values[reading.values > 0]
    if not (below.any() and len(positive)):
        return reading
    notes.warn(
        f"Column {name!r} has {cells.where(below)}, taken to lie below its least value, "
        f"{positive.min():g}. If that text means not measured, name it with --missing."
    )
    values, limits = (
        np.where(below, positive.min(), reading.values),
        np.where(below, "<", reading.limits),
    )
    return reading._replace(values=values, limits=limits, strays=reading.strays & ~below)


def _report_strays(name: str, cells: Distinct, strays: Mask, kind: str) -> None:
    if strays.any():
        notes.warn(
            f"Column {name!r} holds {kind}, but also {cells.where(strays)}. Those cells count as "
            "missing. Correct them, name the text with --missing, or use --category."
        )


def _narrowest(found: Floats) -> pd.Series:
    whole = np.all(found == np.floor(found)) and np.all(np.abs(found) < 2**53)
    return pd.Series(found.astype(np.int64) if whole else found)
