"""Parse dates and times. The order of day and month is inferred from the column, or asked for."""

import datetime
import re
import zoneinfo
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.arrays import Floats, Mask
from dubito.io.cells.limits import Read
from dubito.io.cells.parser import MISSING, SEVERAL_ZONES, Conventions, Distinct, Parser, name_rows

_TIME_OF_DAY = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_IANA_ZONE = r"(?:US|[A-Z][a-z]+)/[-+\w/]+"  # Examples are Europe/Berlin and Etc/GMT+5.
_ZONE = rf"(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|[A-Z]{{2,4}}T|UTC|MSK|MES?Z|{_IANA_ZONE}"
_TIME = rf"(?:(?:T|,? ){_TIME_OF_DAY}(?: ?(?:{_ZONE}))?(?: ?\[[-+\w/]+\])?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|[12]\d{{3}}[-/](?:0[1-9]|1[0-2])"
_YEAR_LAST = rf"(?:(?:\d\d?[-/.] ?){{2}}\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d){_TIME}"
_WORDED = (
    rf"(?:[A-Z][a-z]+,? )?(?:{_DAY}[-. /]*{_MONTH}[-, /]*(?:\d{{4}}|\d\d)|"
    rf"{_MONTH} {_DAY},? \d{{4}}|{_MONTH}[-/ ']{{0,2}}\d{{4}}|{_MONTH}(?:[-/]| ?')\d\d){_TIME}"
)
_MONTH_ALONE = rf"(?:0?[1-9]|1[0-2])[-/](?:19|20)\d\d|(?:19|20)\d\d[- ](?:{_MONTH})"
_PERIOD = r"[12]\d{3}[- ]?Q[1-4]|Q[1-4][- /]?[12]\d{3}|[12]\d{3}-?W[0-5]\d(?:-?[1-7])?"
_COMPACT = r"[12]\d{7}T\d{4}(?:\d\d)?Z?"
DATE_LIKE = re.compile(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_WORDED}|{_MONTH_ALONE}|{_PERIOD}|{_COMPACT}")
# These are hours ahead of UTC. IST is left out as ambiguous, and CST is taken as American.
_ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_ZONES |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9}
_ZONES |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONES |= {f"{z}{s}T": h - k for k, z in enumerate("ECMP") for s, h in (("S", -5), ("D", -4))}
_YEARS_AHEAD = 5  # The median of two-digit years may lie this many years in the future.
# Each encoding of dates as numbers is recognised by this range of their median size.
_EPOCHS = {"sheet": (3000, 80_000), "s": (1e8, 1e10), "ms": (1e10, 1e13), "us": (1e13, 1e16)}
_EPOCHS |= {"ns": (1e16, 1e19)}
_BARE = r"-?\d+(?:\.\d+)?"
_NAMED_ZONE = rf"\d(?::\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?|T\d+) ?({_ZONE})?(?: ?\[([-+\w/]+)\])?$"
_UNIT = "datetime64[us]"


def infer(name: str, cells: Distinct, conventions: Conventions, stated: bool) -> Parser | None:
    """Return a parser if the column holds dates, or if the user has `stated` that it does.

    A spreadsheet may have left its day numbers among the dates, and those count as dates too.
    """
    dated = cells.matching(DATE_LIKE.pattern)
    if not (stated or dated.any()):
        return None
    bare = cells.matching(_BARE)
    epoch = epoch_of(cells.texts[bare].to_numpy(float))
    others = cells.filled - cells.count(dated | (bare & (epoch == "sheet")))
    if not stated and not (cells.are_few(others) and cells.count(dated) > cells.filled / 5):
        return None
    named = _zones(cells.texts)[dated]
    zones = set(named.dropna())
    zone = "".join(zones) if len(zones) < 2 else "UTC" if named.isna().any() else SEVERAL_ZONES
    parser = Parser("date", order=_order(name, cells, conventions, None), zone=zone or None)
    values = _values(name, cells, parser := replace(parser, epoch=epoch))
    unparsed = cells.count(np.isnat(values) & ~cells.among(MISSING))
    if unparsed >= cells.filled / 2 and not stated:
        return None
    return replace(parser, words=0 < unparsed < cells.filled, year=_usual_year(values))


def infer_typed(name: str, values: pd.Series) -> Parser:
    """Return the parser of a column of datetimes, or of numbers that stand for dates."""
    if values.dtype.kind != "M":
        parser = Parser("date", epoch=epoch_of(values.to_numpy(float, na_value=np.nan)))
        return replace(parser, year=_usual_year(_of_numbers(name, values, parser)))
    import pyarrow as pa  # An installation that only predicts may lack it.

    zone = values.dt.tz and pa.array(values.iloc[:0]).type.tz
    return Parser("date", zone=zone, year=_usual_year(values.to_numpy(_UNIT)))


def parse(name: str, cells: Distinct, parser: Parser, conventions: Conventions) -> Read:
    """Parse a column of text as dates, and report the cells that cannot be read."""
    ordered = replace(parser, order=_order(name, cells, conventions, parser.order))
    values = _values(name, cells, ordered)
    is_null = cells.matching("0000.*")  # Databases write this for "no date".
    cells.report(name, np.isnat(values) & ~cells.among(MISSING) & ~is_null, "date", parser.words)
    return Read(_finished(name, values[cells.codes], parser))


def parse_typed(name: str, values: pd.Series, parser: Parser) -> pd.Series:
    """Parse a column of datetimes, or of numbers that stand for dates."""
    if values.dtype.kind != "M":
        return _finished(name, _of_numbers(name, values, parser), parser)
    times = values.to_numpy(_UNIT)
    return _finished(name, times if values.dt.tz else _from_local(name, times, parser.zone), parser)


def stamps(values: pd.Series) -> pd.Series | None:
    """Return dates, times or periods of any type as datetimes, keeping a zone that all share.

    The result is None if only some have a zone. The caller then parses their text instead.
    """
    if values.dtype.kind == "M":
        return values
    if pd.api.types.infer_dtype(values) == "period":
        return pd.Series(pd.PeriodIndex(values).asfreq("us", "start").asi8.view(_UNIT))
    rows, distinct = pd.factorize(values)
    each = list(map(pd.Timestamp, distinct))  # pandas 2 would convert a column to nanoseconds.
    times = pd.Series(np.array([*(stamp.asm8 for stamp in each), "NaT"], _UNIT)[rows])
    zones = {str(stamp.tz): stamp.tz for stamp in each}
    if "None" in zones:
        return times if len(zones) == 1 else None
    return times.dt.tz_localize("UTC").dt.tz_convert(each[0].tz if len(zones) == 1 else "UTC")


def _values(name: str, cells: Distinct, parser: Parser) -> np.ndarray:
    """Return the time in UTC of each distinct text, or NaT where it cannot be read."""
    texts = cells.texts.where(cells.matching(DATE_LIKE.pattern))
    year_last = cells.matching(_YEAR_LAST)
    if parser.order and year_last.any():
        parts = texts[year_last].str.extract(r"(\d+)\D+(\d+)\D+(\d+)(.*)")
        day, month, year = (parts[parser.order.index(letter)] for letter in "dmy")
        texts[year_last] = year + "-" + month + "-" + day + parts[3]
    if (periods := cells.matching(_PERIOD)).any():
        texts[periods] = texts[periods].map(_first_day)
    is_end = cells.matching(r".*[ T]24:00(?::00)?(?:[^:\d].*)?")
    texts[is_end] = texts[is_end].str.replace("24:00", "00:00", n=1)
    values = _stamps(texts, "ISO8601")
    values[texts.str.match(r"\d\d-").fillna(False).to_numpy(bool)] = np.datetime64("NaT")
    if (rest := np.isnat(values) & texts.notna().to_numpy()).any():
        texts[rest] = _with_centuries(name, cells, texts[rest], year_last[rest], parser.year)
        values[rest] = _in_zones(name, texts[rest])
    values[is_end] += np.timedelta64(1, "D")
    if parser.zone:
        local = _zones(cells.texts).isna().to_numpy()
        values[local] = _from_local(name, values[local], parser.zone)
    bare = cells.matching(_BARE)
    numbers = pd.Series(cells.texts[bare].to_numpy(float))
    if bare.any() and (parser.epoch or (not parser.words and epoch_of(numbers.to_numpy()))):
        values[bare] = _of_numbers(name, numbers, parser)
    return values


def _first_day(period: str) -> str | None:
    """Return the first day of a quarter or an ISO 8601 week, or None for an impossible week."""
    if quarter := re.search("Q([1-4])", period):
        year = re.sub(r"\D", "", period.replace(quarter[0], "", 1))
        return f"{year}-{3 * int(quarter[1]) - 2:02}-01"
    try:
        return datetime.date.fromisoformat(period.replace("-", "")).isoformat()
    except ValueError:
        return None


def _zones(texts: pd.Series) -> pd.Series:
    """Return each text's time zone by a name that pandas knows, or a missing value."""

    def known(zone: str) -> str | None:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?", zone):
            return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}".replace("+00:00", "UTC")
        if zone in _ZONES or zone == "Z":
            return known(f"{_ZONES.get(zone, 0):+03}")
        return zone if zone in zoneinfo.available_timezones() else None

    zoned = texts.where(texts.str.contains(r"[:T]\d.*[-+A-Z]"))
    parts = zoned.dropna().str.extract(_NAMED_ZONE).replace("", None).reindex(texts.index)
    named = pd.Series(parts[1].fillna(parts[0]), dtype=object)
    return named.map({zone: known(zone) for zone in named.dropna().unique()})


def _from_local(name: str, values: np.ndarray, zone: str | None) -> np.ndarray:
    """Convert local times in `zone` to UTC."""
    if zone is None or np.isnat(values).all():
        return values
    if zone == SEVERAL_ZONES:
        raise ValueError(
            f"Column {name!r} has times with no zone, and the model learned it from times in "
            "several. Write their offset, as in 2024-01-31 14:00+01:00."
        )
    return pd.Series(localized(values, zone)).to_numpy(_UNIT)


def localized(times: Any, zone: str | None) -> pd.DatetimeIndex:
    """Attach a time zone to local times.

    When daylight saving repeats an hour, the first is taken. A skipped time is moved forward.
    """
    return pd.DatetimeIndex(times).tz_localize(zone, np.ones(len(times), bool), "shift_forward")


def _finished(name: str, values: np.ndarray, parser: Parser) -> pd.Series:
    """Return times in UTC as a column in the parser's zone, without placeholder dates."""
    times = _without_placeholders(name, pd.Series(values))
    zone = "UTC" if parser.zone == SEVERAL_ZONES else parser.zone
    return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times


def _usual_year(values: np.ndarray) -> float | None:
    """Return the midpoint of the years, by which two-digit years later get their century."""
    years = values[~np.isnat(values)].astype("datetime64[Y]").astype(float)
    years = years[np.abs(years) < 200]  # The others are placeholders.
    return 1970 + float(years.min() + years.max()) / 2 if len(years) else None


def epoch_of(numbers: Floats) -> str | None:
    """Return how the numbers would encode dates, judging by their size, or None if they cannot.

    The result is "packed" (20240131), "sheet" (a spreadsheet's day numbers) or a unit of Unix time.
    """
    if not len(seen := numbers[~np.isnan(numbers)]):
        return None
    if _are_packed(seen):
        return "packed"
    size = np.median(np.abs(seen))
    return next((epoch for epoch, (low, high) in _EPOCHS.items() if low < size <= high), None)


def _of_numbers(name: str, values: pd.Series, parser: Parser) -> np.ndarray:
    """Convert numbers that encode dates to times in UTC."""
    numbers = values.to_numpy(float, na_value=np.nan)
    # Times near 1970 are small in any unit, so there the unit of training holds.
    epoch, is_unix = epoch_of(numbers), parser.epoch in ("s", "ms", "us", "ns")
    if parser.epoch and (epoch is None or (is_unix and epoch in ("sheet", "s"))):
        epoch = parser.epoch
    if epoch is None and not np.isnan(numbers).all():
        raise ValueError(f"Column {name!r} must hold dates. Write them as 2024-01-31.")
    if epoch == "packed":
        days = pd.Series(np.where(numbers < 1e6, 100 * numbers + 1, numbers))
        times = _stamps(days.map("{:.0f}".format), "%Y%m%d")
    elif epoch == "sheet":
        notes.note(f"Column {name!r} holds numbers, which were read as a spreadsheet's dates.")
        days = pd.Series(numbers).where((numbers > 0) & (numbers < 1e5))
        times = pd.to_datetime(days, unit="D", origin="1899-12-30").dt.round("s").to_numpy(_UNIT)
    else:
        return pd.to_datetime(numbers, unit=epoch or "s", errors="coerce").to_numpy(_UNIT)
    return _from_local(name, times, parser.zone)


def _with_centuries(
    name: str, cells: Distinct, texts: pd.Series, year_first: Mask, usual: float | None
) -> pd.Series:
    """Return the texts with two-digit years written in full.

    They go nearest to the `usual` year of training. Without one, they form the shortest span that
    they can, in the latest century that is plausible.
    """
    worded = texts.str.extract(rf"^(.*{_MONTH}[-, /']*)(\d\d)((?:,? \d\d?:.*)?)$")
    parts = worded.mask(
        pd.Series(year_first, texts.index), texts.str.extract(r"^()(\d\d)(-.*)$"), axis=0
    ).dropna()
    if parts.empty:
        return texts
    years, now = parts[1].to_numpy(int), datetime.date.today().year
    if usual:
        years += 100 * np.round((usual - years) / 100).astype(int)
    else:
        seen = np.unique(years)
        years += 100 * (years < seen[np.argmax(np.diff(seen, prepend=seen[-1] - 100))])
        latest = (
            years.max()
            if re.search("(?i)birth|born|dob", name)
            else np.median(years) - _YEARS_AHEAD
        )
        years += 100 * int((now - latest) // 100)
        if years.min() < 2000 or years.max() > now:
            rows = np.isin(np.arange(len(cells.texts)), parts.index)
            notes.note(
                f"Column {name!r} has two-digit years ({cells.where(rows)}), read as {years.min()} "
                f"to {years.max()}. If that is wrong, write them in full."
            )
    full = parts[0].str.replace("'", " ") + years.astype(str) + parts[2]
    return full.reindex(texts.index).fillna(texts)


def _in_zones(name: str, texts: pd.Series) -> np.ndarray:
    """Parse dates in free form, with or without a named time zone, as times in UTC.

    An unknown zone is taken for UTC if all times have it, since only differences matter.
    """
    parts = texts.str.extract(rf"^(.*[ T]{_TIME_OF_DAY}) ?\[?([A-Z]{{3,5}}|{_IANA_ZONE})\]?$")
    zones = parts[1].fillna("")
    texts = parts[0].fillna(texts).str.replace(r"(?:UTC|GMT)([-+])| ?\[.*", r"\1", regex=True)
    texts = texts.str.replace(rf"^({_MONTH})[-/ ]*(\d{{4}})$", r"1 \1 \2", regex=True)
    # The lenient parser would swap an impossible month with its day, so those are kept from it.
    impossible = texts.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)").fillna(False).to_numpy(bool)
    values = _stamps(texts.mask(impossible), "ISO8601")
    rest = np.isnat(values) & ~impossible
    values[rest] = _stamps(texts[rest], "mixed")
    for zone in set(zones) - {""}:
        in_zone = (zones == zone).to_numpy(bool)
        if zone in _ZONES:
            values[in_zone] -= np.timedelta64(_ZONES[zone], "h")
        elif zone in zoneinfo.available_timezones():
            values[in_zone] = _from_local(name, values[in_zone], zone)
        elif in_zone.all():
            notes.note(
                f"Column {name!r}: {zone!r} names no one time zone, so its times stay local."
            )
        else:
            raise ValueError(
                f"Column {name!r} mixes {zone!r} with other time zones. Write offsets, as +05:30."
            )
    return values


def _without_placeholders(name: str, stamps: pd.Series) -> pd.Series:
    """Treat placeholders such as 9999-12-31 as missing, since they would stretch the column."""
    values = stamps.to_numpy(_UNIT)
    is_dummy = (values >= np.datetime64("2099-12-31")) | (values < np.datetime64("0002-01-01"))
    days = pd.DatetimeIndex(values[is_dummy])
    is_dummy[is_dummy] = (days.year >= 2999) | np.isin(days.day_of_year, [1, 365, 366])
    if is_dummy.any() and not np.any(values[~is_dummy] > np.datetime64("2090-01-01")):
        shown = np.full(len(values), "", object)
        shown[is_dummy] = np.datetime_as_string(values[is_dummy], "D").tolist()
        notes.note(
            f"Column {name!r} has {name_rows(is_dummy, None, shown)}, taken to mean no date."
        )
        return stamps.mask(is_dummy)
    return stamps


def _are_packed(seen: Floats) -> bool:
    """Return whether all numbers are months such as 202401, or all are days such as 20240131."""
    if seen.min() < 1e5:
        return False
    days = seen if np.all(seen > 1e7) else 100 * seen + 1
    parts = days // 10_000, days // 100 % 100, days % 100
    ends = zip(parts, (1800, 1, 1), (2200, 12, 31), strict=True)
    fit = all(np.all((low <= part) & (part <= high)) for part, low, high in ends)
    return bool(fit and not np.any(seen % 1))


def _stamps(texts: pd.Series, form: str) -> np.ndarray:
    """Parse times in UTC.

    pandas 2 reads only the years 1678 to 2261, so others are moved there by whole cycles of the
    calendar, which have 400 years or 146,097 days.
    """
    times = pd.to_datetime(texts, format=form, errors="coerce", utc=True).to_numpy(_UNIT, copy=True)
    if len(rows := np.flatnonzero(np.isnat(times) & texts.notna().to_numpy())):
        parts = texts.iloc[rows].str.extract(r"(.*?)(\d{4})(.*)")
        cycles, years = np.divmod(parts[1].fillna("1800").to_numpy(int) - 1800, 400)
        moved = (parts[0] + (1800 + years).astype(str) + parts[2]).where(cycles != 0)
        times[rows] = _stamps(moved, form) + 146_097 * cycles * np.timedelta64(1, "D")
    return times


def _order(name: str, cells: Distinct, conventions: Conventions, trained: str | None) -> str | None:
    """Return the order of day, month and year, or raise an error if it is ambiguous.

    The user's setting comes first. The order in training holds unless these cells rule it out.
    """
    if not (chosen := cells.matching(_YEAR_LAST)).any() or conventions.date_order:
        return conventions.date_order or trained
    parts = cells.texts[chosen].str.extract(r"(\d+)\D+(\d+)\D+(\d+)")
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
        if trained:
            return trained
        raise ValueError(
            f"Column {name!r} has dates such as {texts.iloc[0]!r}, whose year may come first or "
            "last. Settle it with --date-order ymd, dmy or mdy (date_order= in read_table)."
        )
    if trained == "ymd" and third.max() <= 31:
        return "ymd"
    if day_first.any() and month_first.any():
        raise ValueError(
            f"Column {name!r} mixes day-first dates ({texts[day_first].iloc[0]!r}) with "
            f"month-first ones ({texts[month_first].iloc[0]!r}). Correct the file. {remedy}"
        )
    if day_first.any() or month_first.any() or np.all(first == second):
        return "mdy" if month_first.any() else "dmy"
    if trained and trained != "ymd":
        return trained
    raise ValueError(
        f"Column {name!r} has dates such as {texts[first != second].iloc[0]!r}, and nothing "
        f"shows whether the day or the month comes first. {remedy}"
    )
