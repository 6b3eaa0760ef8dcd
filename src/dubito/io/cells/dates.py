"""Dates and times. The order of day and month is read off the column, or asked for."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.arrays import Mask
from dubito.io.cells.text import MISSING, Conventions, Distinct

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_TIME = rf"(?:(?:T|,? ){_CLOCK}(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = rf"[12]\d{{3}}(?:[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|[-/](?:0[1-9]|1[0-2]))"
_YEAR_LAST = rf"(?:(?:\d\d?[-/.] ?){{2}}\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d){_TIME}"
_WORDED = (
    rf"(?:[A-Z][a-z]+,? )?(?:{_DAY}[-. /]*{_MONTH}[-, /]*(?:\d{{4}}|\d\d)|"
    rf"{_MONTH} {_DAY},? \d{{4}}|{_MONTH}[- ]\d{{4}}){_TIME}"
)
DATE_LIKE = re.compile(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_WORDED}")
_SPREADSHEET_EPOCH = "1899-12-30"
_UNIT = "datetime64[us]"


class Dates(NamedTuple):
    values: np.ndarray  # for each row
    strays: Mask  # for each distinct text
    order: str | None


def looks_like(cells: Distinct) -> Mask:
    return cells.texts.str.fullmatch(f"(?:{DATE_LIKE.pattern})").to_numpy(bool)


def parse(name: str, cells: Distinct, conventions: Conventions) -> Dates:
    texts, order = cells.texts.where(looks_like(cells)), None
    year_last = texts.str.fullmatch(_YEAR_LAST).fillna(False).to_numpy(bool)
    if year_last.any():
        parts = texts[year_last].str.extract(r"(\d+)\D+(\d+)\D+(\d+)(.*)")
        order = conventions.date_order or _order(name, cells, year_last, parts, conventions)
        day, month, year = (parts[order.index(letter)] for letter in "dmy")
        year = year.astype(int)
        year += np.select([year < 69, year < 100], [2000, 1900])  # the POSIX rule
        texts[year_last] = year.astype("string") + "-" + month + "-" + day + parts[3]

    values = _stamps(texts, "ISO8601")
    # The lenient parser would swap an impossible month with its day, so those are kept from it.
    impossible = texts.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)").fillna(False).to_numpy(bool)
    rest = np.isnat(values) & texts.notna().to_numpy() & ~impossible
    values[rest] = _stamps(texts[rest], "mixed")
    return Dates(values[cells.codes], np.isnat(values) & ~cells.among(MISSING), order)


def from_numbers(name: str, numbers: np.ndarray) -> np.ndarray:
    """Dates that lost their format: 20240131, or a spreadsheet's count of days."""
    seen = numbers[~np.isnan(numbers)]
    if np.all((seen > 1e7) & (seen < 3e7)):
        return _stamps(pd.Series(numbers).round().astype("Int64").astype("string"), "%Y%m%d")
    if not np.all((seen > 3000) & (seen < 80_000)):
        raise ValueError(f"Column {name!r} must hold dates. Write them as 2024-01-31.")
    notes.note(f"Column {name!r} holds numbers, which were read as a spreadsheet's dates.")
    return pd.to_datetime(numbers, unit="D", origin=_SPREADSHEET_EPOCH).round("s").to_numpy(_UNIT)


def from_stamps(values: pd.Series) -> np.ndarray:
    """Times with a zone become UTC."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    return pd.to_datetime(values, utc=True).dt.tz_localize(None).to_numpy(_UNIT)


def hours_of_day(cells: Distinct) -> np.ndarray | None:
    """Each row's hours since midnight, if the column holds only times of day."""
    clock = cells.texts.str.fullmatch(_CLOCK).to_numpy(bool)
    if not clock.any() or not np.all(clock | cells.among(MISSING)):
        return None
    stamps = _stamps("2000-01-01 " + cells.texts.where(clock), "mixed")
    if np.isnat(stamps[clock]).any():
        return None
    return ((stamps - np.datetime64("2000-01-01")) / np.timedelta64(1, "h"))[cells.codes]


def _stamps(texts: pd.Series, form: str) -> np.ndarray:
    return from_stamps(pd.to_datetime(texts, format=form, errors="coerce", utc=True)).copy()


def _order(
    name: str, cells: Distinct, chosen: Mask, parts: pd.DataFrame, conventions: Conventions
) -> str:
    first, second = (parts[index].to_numpy(int) for index in (0, 1))
    day_first, month_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    texts = cells.texts[chosen]
    remedy = "Settle it with --date-order dmy or --date-order mdy (date_order= in read_table)."
    third = parts[2].to_numpy(int)
    # 24-01-05, 24-01-06 and so on are far likelier to be days of 2024 than one day of many years.
    if (
        third.max() <= 31
        and second.max() <= 12
        and len(set(first)) < len(set(third))
        and len(set(third)) > 2
    ):
        if conventions.likely_date_order:
            return conventions.likely_date_order
        raise ValueError(
            f"Column {name!r} has dates such as {texts.iloc[0]!r}, whose year may come first or "
            "last. Settle it with --date-order ymd, dmy or mdy (date_order= in read_table)."
        )
    if conventions.likely_date_order == "ymd" and third.max() <= 31:
        return "ymd"
    if day_first.any() and month_first.any():
        raise ValueError(
            f"Column {name!r} mixes day-first dates ({texts[day_first].iloc[0]!r}) with "
            f"month-first ones ({texts[month_first].iloc[0]!r}). Correct the file. {remedy}"
        )
    if day_first.any() or month_first.any() or np.all(first == second):
        return "mdy" if month_first.any() else "dmy"
    if (order := conventions.likely_date_order) and order != "ymd":
        notes.note(f"Column {name!r}: dates were read in the order {order}, as in training.")
        return order
    raise ValueError(
        f"Column {name!r} has dates such as {texts[first != second].iloc[0]!r}, and nothing "
        f"shows whether the day or the month comes first. {remedy}"
    )
