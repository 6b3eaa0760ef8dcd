"""Dates and times. The order of day and month is read off the column, or asked for."""

import datetime
import re
import zoneinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dubito.common import notes
from dubito.common.arrays import Mask
from dubito.io.cells.text import MISSING, Conventions, Distinct, name_rows

_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = r"(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|[A-Z]{2,4}T|UTC|MSK|MES?Z|[A-Z][a-z]+/[\w/]+"
_TIME = rf"(?:(?:T|,? ){_CLOCK}(?: ?(?:{_ZONE}))?(?: ?\[[\w/]+\])?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|[12]\d{{3}}[-/](?:0[1-9]|1[0-2])"
_YEAR_LAST = rf"(?:(?:\d\d?[-/.] ?){{2}}\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d){_TIME}"
_WORDED = (
    rf"(?:[A-Z][a-z]+,? )?(?:{_DAY}[-. /]*{_MONTH}[-, /]*(?:\d{{4}}|\d\d)|"
    rf"{_MONTH} {_DAY},? \d{{4}}|{_MONTH}[-/ ']{{0,2}}\d{{4}}|{_MONTH}(?:[-/]| ?')\d\d){_TIME}"
)
_MONTH_ALONE = rf"(?:0?[1-9]|1[0-2])[-/](?:19|20)\d\d|(?:19|20)\d\d[- ](?:{_MONTH})"
DATE_LIKE = re.compile(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_WORDED}|{_MONTH_ALONE}")
_SPAN = r"\d+(?:\.\d+)? ?(?:days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s),? ?"
_DURATION = (
    rf"(?:{_SPAN})*\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?|(?:{_SPAN})+|P(?:\d+D)?T(?:[\d.]+[HMS])+"
)
# Hours ahead of UTC. Such as IST and CST stand for several zones; CST is taken as American.
_ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_ZONES |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9}
_ZONES |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {f"{z}{s}T": h - k for k, z in enumerate("ECMP") for s, h in (("S", -5), ("D", -4))}
_AHEAD = 5  # years into the future that short years may be centred on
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
        texts[year_last] = year + "-" + month + "-" + day + parts[3]
    values = _stamps(texts, "ISO8601")
    values[texts.str.match(r"\d\d-").fillna(False).to_numpy(bool)] = np.datetime64("NaT")
    if (rest := np.isnat(values) & texts.notna().to_numpy()).any():
        texts[rest] = _with_centuries(name, cells, texts[rest], year_last[rest], conventions)
        values[rest] = _in_zones(name, texts[rest])
    far = texts.str.extract(r"^([2-9]999)\D12\D31")[0].dropna()  # beyond pandas 2's range
    values[far.index] = (far + "-12-31").to_numpy(str).astype(_UNIT)
    unreal = texts.str.startswith("0000").fillna(False).to_numpy(bool)  # a database's "no date"
    return Dates(values[cells.codes], np.isnat(values) & ~cells.among(MISSING) & ~unreal, order)


def _with_centuries(
    name: str, cells: Distinct, texts: pd.Series, year_first: Mask, conventions: Conventions
) -> pd.Series:
    """Short years form the shortest span that they can, in the latest century that is plausible."""
    worded = texts.str.extract(rf"^(.*{_MONTH}[-, /']*)(\d\d)((?:,? \d\d?:.*)?)$")
    parts = worded.mask(
        pd.Series(year_first, texts.index), texts.str.extract(r"^()(\d\d)(-.*)$"), axis=0
    ).dropna()
    if parts.empty:
        return texts
    years, now = parts[1].to_numpy(int), datetime.date.today().year
    if conventions.likely_year:
        years += 100 * np.round((conventions.likely_year - years) / 100).astype(int)
    else:
        seen = np.unique(years)
        years += 100 * (years < seen[np.argmax(np.diff(seen, prepend=seen[-1] - 100))])
        latest = years.max() if re.search("(?i)birth|born|dob", name) else np.median(years) - _AHEAD
        years += 100 * int((now - latest) // 100)
        if years.min() < 2000 or years.max() > now:
            rows = np.isin(np.arange(len(cells.texts)), parts.index)
            notes.note(
                f"Column {name!r} has two-digit years ({cells.where(rows)}), read as {years.min()} "
                f"to {years.max()}. If that is wrong, write them in full."
            )
    full = (
        parts[0].str.replace("'", " ") + pd.Series(years, parts.index).astype("string") + parts[2]
    )
    return full.reindex(texts.index).fillna(texts)


def _in_zones(name: str, texts: pd.Series) -> np.ndarray:
    """In UTC. An unknown zone is taken for UTC if all have it, since only differences matter."""
    parts = texts.str.extract(
        r"^(.*\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?\[?([A-Z]{3,5}|[A-Z][a-z]+/[\w/]+)\]?$"
    )
    zones = parts[1].fillna("")
    texts = parts[0].fillna(texts).str.replace(r"(?:UTC|GMT)([-+])| ?\[.*", r"\1", regex=True)
    texts = texts.str.replace(rf"^({_MONTH})[-/ ]*(\d{{4}})$", r"1 \1 \2", regex=True)
    # The lenient parser would swap an impossible month with its day, so those are kept from it.
    impossible = texts.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)").fillna(False).to_numpy(bool)
    values = _stamps(texts.mask(impossible), "ISO8601")
    rest = np.isnat(values) & ~impossible
    values[rest] = _stamps(texts[rest], "mixed")
    for zone in set(zones) - {""}:
        own = (zones == zone).to_numpy(bool)
        if zone in _ZONES:
            values[own] -= np.timedelta64(_ZONES[zone], "h")
        elif zone in zoneinfo.available_timezones():
            local = pd.Series(values[own]).dt.tz_localize(
                zone, np.ones(own.sum(), bool), "shift_forward"
            )
            values[own] = from_stamps(local)
        elif own.all():
            notes.note(
                f"Column {name!r}: {zone!r} names no one time zone, so its times stay local."
            )
        else:
            raise ValueError(
                f"Column {name!r} mixes {zone!r} with other time zones. Write offsets, as +05:30."
            )
    return values


def without_placeholders(name: str, stamps: pd.Series) -> pd.Series:
    """Dates that mean "no end" or "none" would stretch the column."""
    values = stamps.to_numpy(_UNIT)
    unreal = (values >= np.datetime64("2099-12-31")) | (values < np.datetime64("0002-01-01"))
    days = pd.DatetimeIndex(values[unreal])
    unreal[unreal] = (days.year >= 2999) | np.isin(days.day_of_year, [1, 365, 366])
    if unreal.any() and not np.any(values[~unreal] > np.datetime64("2090-01-01")):
        shown = np.full(len(values), "", object)
        shown[unreal] = np.datetime_as_string(values[unreal], "D").tolist()
        notes.note(f"Column {name!r} has {name_rows(unreal, None, shown)}, taken to mean no date.")
        return stamps.mask(unreal)
    return stamps


def are_packed(numbers: np.ndarray) -> bool:
    """Whether all are months such as 202401, or all days such as 20240131."""
    seen = numbers[~np.isnan(numbers)]
    days = seen if np.all(seen > 1e7) else 100 * seen + 1
    parts = days // 10_000, days // 100 % 100, days % 100
    ends = zip(parts, (1800, 1, 1), (2200, 12, 31), strict=True)
    fit = all(np.all((low <= own) & (own <= high)) for own, low, high in ends)
    return bool(len(seen) and fit and not np.any(seen % 1))


def zone_of(values: pd.Series) -> str | None:
    if not isinstance(values.dtype, pd.DatetimeTZDtype):
        return None
    return str(pa.array(values.iloc[:0]).type.tz)


def from_numbers(name: str, numbers: np.ndarray) -> np.ndarray:
    """Dates that lost their format: 20240131, 202401, or a spreadsheet's count of days."""
    if are_packed(numbers) and np.nanmax(numbers) < 1e6:
        numbers = 100 * numbers + 1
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


def hours(name: str, cells: Distinct) -> np.ndarray | None:
    """Each row's hours, if the column holds only times of day, or only durations."""
    texts, missing = cells.texts, cells.among(MISSING)
    clock, spans = (texts.str.fullmatch(own).to_numpy(bool) for own in (_CLOCK, f"(?:{_DURATION})"))
    if clock.any() and np.all(clock | missing):
        stamps = _stamps("2000-01-01 " + texts.where(clock), "mixed")
        if not np.isnat(stamps[clock]).any():
            return ((stamps - np.datetime64("2000-01-01")) / np.timedelta64(1, "h"))[cells.codes]
    # A lone 90 min is a number with a unit.
    if not (np.all(spans | missing) and texts[spans].str.contains(r"^P|\d[^\d.]+\d").any()):
        return None
    if (short := spans & texts.str.fullmatch(r"\d+:\d\d").to_numpy(bool)).any():
        mixed = texts.str.fullmatch(r"\d+:\d\d:.*").any()  # as a race's times are written
        texts = texts.mask(short, "0:" + texts if mixed else texts + ":00")
        parts_are = "minutes and seconds" if mixed else "hours and minutes"
        notes.note(f"Column {name!r}: read {cells.where(short)} as {parts_are}.")
    texts = texts.str.replace(
        r"(\d+):(\d+):(\d+)(?:[.,](\d+))?", r"\1h \2min \3.\g<4>0s", regex=True
    )
    texts = texts.str.replace(r"(\d ?(?:hr|min|sec))s\b", r"\1", regex=True).str.replace(
        r"(\d ?)d\b", r"\1D", regex=True
    )
    return (
        pd.to_timedelta(texts.where(spans), errors="coerce").dt.total_seconds() / 3600
    ).to_numpy()[cells.codes]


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
