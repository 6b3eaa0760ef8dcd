"""Whether a column holds numbers or durations, and what is said or refused as they are read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.io.cells import labels, numerals
from dubito.io.cells.limits import TOO_LITTLE, Read, least_of
from dubito.io.cells.numerals import Written, are_codes, is_money, plain_numbers
from dubito.io.cells.parser import MISSING, TEXT, Conventions, Distinct, Parser

_SPAN = r"\d+(?:\.\d+)? ?(?:days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s),? ?"
_SPANS = rf"(?:{_SPAN})+|P(?:\d+D)?T(?:[\d.]+[HMS])+"
_DIGITAL = (
    rf"^(?P<before>(?:{_SPAN})*)(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?:[.,](?P<part>\d+))? ?(?P<half>[AaPp][Mm])?$"
)
_SHORT, _LONG = r"\d+:[0-5]\d", r"\d+:[0-5]\d:[0-5]\d(?:[.,]\d+)?"
_MOST_WORDS, _MANY_VALUES = 3, 12


def looks_like_duration(cells: Distinct) -> Mask:
    """A lone 90 min is a number with a unit."""
    spans = cells.matching(_SPANS)
    is_joined = cells.texts[spans].str.contains(r"^P|\d[^\d.]+\d").any()
    return cells.matching(_DIGITAL) | (spans & is_joined)


def are_short_durations(cells: Distinct) -> Mask:
    return cells.matching(_SHORT)


def are_doubtful_durations(cells: Distinct, time_index: str) -> bool:
    """Whether cells such as 10:10 are anything other than times of day among their like."""
    late = are_short_durations(cells) & ~cells.matching(r"(?:[01]?\d|2[0-3]):.*")
    return bool(time_index == "m:s" or late.any() or cells.matching(_LONG).any())


def infer_duration(cells: Distinct) -> str:
    """45:00 is minutes where the longer cells are of few hours, as a race's times are written."""
    short, long = (
        cells.texts[cells.matching(own)].str.extract(r"(\d+)")[0].to_numpy(float)
        for own in (_SHORT, _LONG)
    )
    if len(short) and len(long):
        are_few = long.max() < max(short.min(), short.max() / 4) or long.max() < 24 <= short.max()
        return "m:s" if are_few else "h:m"
    if len(short) == np.sum(looks_like_duration(cells)):
        return "h:m?"  # nothing shows it
    is_brief = np.median(long) < 2 if len(long) else cells.matching(rf"{_SHORT}[.,]\d+").any()
    return "m:s" if is_brief else "h:m"


def to_hours(cells: Distinct, time_index: str) -> Floats:
    parts = cells.texts.str.extract(_DIGITAL).fillna("")
    first, second, third, part = (
        pd.to_numeric(own, errors="coerce").to_numpy(float, na_value=np.nan)
        for own in (parts["first"], parts["second"], parts["third"], "0." + parts["part"])
    )
    half, has_part = parts["half"].str.lower().to_numpy(str), parts["part"].to_numpy(str) != ""
    is_minutes = np.isnan(third) & (half == "") & (has_part | (time_index == "m:s"))
    first = np.where(half == "", first, first % 12 + 12 * (half == "pm"))
    seconds = np.where(
        is_minutes, 60 * first + second, 3600 * first + 60 * second + np.nan_to_num(third)
    )
    words = cells.texts.where(cells.matching(_SPANS), parts["before"])
    words = words.str.replace(r"(\d ?(?:hr|min|sec))s\b", r"\1", regex=True)
    spans = pd.to_timedelta(words.str.replace(r"(\d ?)d\b", r"\1D", regex=True), errors="coerce")
    both = np.stack([seconds + part, spans.dt.total_seconds().to_numpy(float)])
    return np.where(np.isnan(both).all(axis=0), np.nan, np.nansum(both, axis=0) / 3600)


def infer(name: str, cells: Distinct, conventions: Conventions, stated: bool) -> Parser | None:
    """If few cells are no numbers; or there are many values, and a few words that stand for one."""
    gaps, are_durations = cells.among(MISSING), looks_like_duration(cells)
    if are_durations.any() and cells.are_few(others := cells.filled - cells.count(are_durations)):
        return Parser("number", words=bool(others), unit="h", time_index=infer_duration(cells))
    words = ~cells.matching(".*(?:[0-9０-９∞]|(?i:inf)).*") & ~gaps
    is_wordy = words.sum() > _MOST_WORDS and not cells.are_few(cells.count(words))
    if not stated and (is_wordy or np.all(words | gaps) or are_codes(cells.texts)):
        return None
    written = Written(cells, conventions)
    values, _ = written.values(parser := written.parser(name))
    strays, seen = np.isnan(values) & ~gaps, np.unique(values[~np.isnan(values)])
    least = least_of(values) if cells.among(TOO_LITTLE).any() else None
    parser = replace(parser, words=bool(strays.any() and len(seen)), least=least)
    if written.anchored.sum() > min(
        _MOST_WORDS, len(seen) - 2
    ):  # most of a scale's points are bare
        strays |= written.anchored
    is_measured = len(seen) >= _MANY_VALUES // (1 + np.any(seen[np.isfinite(seen)] % 1))
    if (
        stated
        or cells.are_few(cells.count(strays))
        or (is_measured and strays.sum() <= _MOST_WORDS)
    ):
        return parser
    if is_measured and cells.count(cells.matching(r"-?[\d.,]+(?: \D.*)?")) > 0.8 * cells.filled:
        notes.warn(
            f"Column {name!r} has numbers in different units, such as {cells.where(strays)}, so it "
            "was read as categories. Write them in one unit."
        )
    return None


def parse(name: str, cells: Distinct, parser: Parser, conventions: Conventions) -> Read:
    """Say what was assumed, and refuse what cannot be settled."""
    gaps, little = cells.among(MISSING), cells.among(TOO_LITTLE)
    may_be_flags = not (parser.words or (parser.least and little.any()))
    if may_be_flags and np.all(gaps | cells.among(labels.TRUE | labels.FALSE)):
        return Read(pd.Series(np.where(gaps, np.nan, cells.among(labels.TRUE))[cells.codes]))
    written = Written(cells, conventions)
    values, remarks = written.values(_for_suffixes(name, written, parser))
    _check_marks(name, written, parser, values)
    if parser.time_index or looks_like_duration(cells).any():
        hours = _hours(name, cells, parser)
        values = np.where(np.isnan(hours), values, hours)
        remarks = np.where(np.isnan(hours), remarks, "")
    strays = np.isnan(values) & ~gaps & ~little
    if parser.unit and cells.count(strays) == cells.filled and not parser.words:
        for own in written.suffixes[written.suffixes != ""][:1]:
            raise ValueError(numerals.unit_mismatch(name, own, parser.unit))
    cells.report(name, strays, "number", parser.words)
    for remark in sorted(set(remarks[~np.isnan(values)]) - {""}):
        rows = (remarks == remark) & ~np.isnan(values)
        notes.note(f"Column {name!r} has {cells.where(rows)}: {remark}.")
    marks = np.where(
        little, cells.texts.to_numpy(str), np.where(np.isnan(values), "", written.limits)
    )
    return Read(narrowest(values[cells.codes]), marks[cells.codes] if any(marks) else None)


def _for_suffixes(name: str, written: Written, parser: Parser) -> Parser:
    """Where training had no letters, the cells' own meaning holds, if it is beyond doubt."""
    money = written.currencies
    if len(money) > 1:
        notes.warn(
            f"Column {name!r} mixes the currencies {checks.listing(money)}. "
            "The amounts were read as they stand, so convert them to one first."
        )
    elif money and is_money(parser.unit) and money != [parser.unit]:
        raise ValueError(numerals.unit_mismatch(name, money[0], parser.unit or ""))
    if parser.unit or parser.letters not in (None, "none") or parser.words:
        return parser
    own, kinds = written.parser(name), set(written.suffixes) - {""}
    is_mixed = len(set(map(numerals.spelled_alike, kinds))) > 1 and numerals.are_alike([*kinds])
    if parser.letters and not own.letters and (is_mixed or numerals.may_be_no_unit(own.unit or "")):
        where = written.cells.where((written.suffixes != "").to_numpy(bool))
        raise ValueError(
            f"Column {name!r} has {where}, and the "
            "model learned it from bare numbers. Write them as those were."
        )
    return replace(parser, unit=own.unit, letters=own.letters)


def _check_marks(name: str, written: Written, parser: Parser, values: Floats) -> None:
    cells, mark, unsure = written.cells, written.mark(parser), written.ambiguous
    if unsure.any() and mark is None:
        raise ValueError(
            f"Column {name!r} has {cells.where(unsure)}, and nothing shows whether that mark is a "
            "decimal one or separates thousands. Settle it with --decimal . or --decimal , "
            "(decimal= in read_table)."
        )
    is_guess = unsure.any() and not (written.shown or written.conventions.decimal)
    if is_guess and str(mark) not in (example := cells.texts[unsure].iloc[0]):
        notes.note(
            f"Column {name!r}: read {example!r} as {values[unsure][0]:.10g}. If that mark is a "
            "decimal one, set --decimal."
        )
    percent = (written.suffixes == "%").to_numpy(bool)
    if percent.any() and (~percent & written.is_text & (np.abs(values) > 0)).any():
        notes.warn(
            f"Column {name!r} has percent signs in some cells only. Each was read as it stands, "
            "12% as 12, so check that the others are not fractions."
        )


def _hours(name: str, cells: Distinct, parser: Parser) -> Floats:
    """In the parser's unit; NaN for a cell that is no duration."""
    if parser.words and not parser.time_index:
        return np.full(len(cells.texts), np.nan)
    time_index, short = parser.time_index or infer_duration(cells), are_short_durations(cells)
    if short.any() and not parser.time_index and numerals.spelled_alike(parser.unit or "h") != "h":
        raise ValueError(
            f"Column {name!r} has {cells.where(short)}, which may be hours or minutes. Write "
            f"hours, minutes and seconds, or numbers in {parser.unit!r}."
        )
    if short.any() and are_doubtful_durations(cells, time_index):
        parts = "minutes and seconds" if time_index == "m:s" else "hours and minutes"
        notes.note(f"Column {name!r}: read {cells.where(short)} as {parts}.")
    return numerals.converted(name, to_hours(cells, time_index), "h", parser.unit)


def plain(
    values: pd.Series, parser: Parser, conventions: Conventions, kind: str | None
) -> pd.Series | None:
    """The fast path, if no cell can be read in two ways."""
    if (found := plain_numbers(values)) is None:
        return None
    has_points = (conventions.decimal or conventions.likely_decimal) == "." and not parser.grouped
    if any(np.any(part > np.floor(part)) for part in (found[:100], found)):
        return pd.Series(found, copy=False) if has_points else None
    texts = values.astype(TEXT)
    if kind is None and are_codes(texts):
        return None
    is_plain = has_points or not texts.str.contains(".", regex=False).any()
    return narrowest(found) if is_plain else None


def narrowest(found: Floats) -> pd.Series:
    whole = np.all(found == np.floor(found)) and np.all(np.abs(found) < 2**53)
    return pd.Series(found.astype(np.int64) if whole else found)
