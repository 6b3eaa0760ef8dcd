"""Decide whether a column holds numbers or durations, and parse it with notes and errors."""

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
    """Return which texts are durations, such as 1:30 or 1h 30min.

    A column that has only texts such as 90 min holds numbers with a unit instead.
    """
    spans = cells.matching(_SPANS)
    is_joined = cells.texts[spans].str.contains(r"^P|\d[^\d.]+\d").any()
    return cells.matching(_DIGITAL) | (spans & is_joined)


def are_short_durations(cells: Distinct) -> Mask:
    """Return which texts have two parts, such as 45:00, and so could be h:m or m:s."""
    return cells.matching(_SHORT)


def are_doubtful_durations(cells: Distinct, form: str) -> bool:
    """Return whether cells such as 10:10 could be anything other than plain times of day."""
    late = are_short_durations(cells) & ~cells.matching(r"(?:[01]?\d|2[0-3]):.*")
    return bool(form == "m:s" or late.any() or cells.matching(_LONG).any())


def infer_duration(cells: Distinct) -> str:
    """Return whether 45:00 means "h:m" or "m:s" in this column, or "h:m?" if nothing shows it.

    It means minutes if the cells with three parts are of few hours, as in the times of a race.
    """
    short, long = (
        cells.texts[cells.matching(pattern)].str.extract(r"(\d+)")[0].to_numpy(float)
        for pattern in (_SHORT, _LONG)
    )
    if len(short) and len(long):
        are_few = long.max() < max(short.min(), short.max() / 4) or long.max() < 24 <= short.max()
        return "m:s" if are_few else "h:m"
    if len(short) == np.sum(looks_like_duration(cells)):
        return "h:m?"
    is_brief = np.median(long) < 2 if len(long) else cells.matching(rf"{_SHORT}[.,]\d+").any()
    return "m:s" if is_brief else "h:m"


def to_hours(cells: Distinct, form: str) -> Floats:
    """Return each distinct text's duration in hours, or NaN if it is not a duration."""
    parts = cells.texts.str.extract(_DIGITAL).fillna("")
    first, second, third, part = (
        pd.to_numeric(digits, errors="coerce").to_numpy(float, na_value=np.nan)
        for digits in (parts["first"], parts["second"], parts["third"], "0." + parts["part"])
    )
    half, has_part = parts["half"].str.lower().to_numpy(str), parts["part"].to_numpy(str) != ""
    is_minutes = np.isnan(third) & (half == "") & (has_part | (form == "m:s"))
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
    """Return a parser if the column holds numbers, or if the user has `stated` that it does.

    It holds numbers if few cells are anything else, or if it has many distinct values and only a
    few distinct words.
    """
    missing, are_durations = cells.among(MISSING), looks_like_duration(cells)
    if are_durations.any() and cells.are_few(others := cells.filled - cells.count(are_durations)):
        return Parser("number", words=bool(others), unit="h", clock=infer_duration(cells))
    words = ~cells.matching(".*(?:[0-9０-９∞]|(?i:inf)).*") & ~missing
    is_wordy = words.sum() > _MOST_WORDS and not cells.are_few(cells.count(words))
    if not stated and (is_wordy or np.all(words | missing) or are_codes(cells.texts)):
        return None
    written = Written(cells, conventions)
    values, _ = written.values(parser := written.parser(name))
    unparsed, seen = np.isnan(values) & ~missing, np.unique(values[~np.isnan(values)])
    least = least_of(values) if cells.among(TOO_LITTLE).any() else None
    parser = replace(parser, words=bool(unparsed.any() and len(seen)), least=least)
    # A rating scale labels only a few of its points, as in "10 - Certainly".
    if written.anchored.sum() > min(_MOST_WORDS, len(seen) - 2):
        unparsed |= written.anchored
    is_measured = len(seen) >= _MANY_VALUES // (1 + np.any(seen[np.isfinite(seen)] % 1))
    if (
        stated
        or cells.are_few(cells.count(unparsed))
        or (is_measured and unparsed.sum() <= _MOST_WORDS)
    ):
        return parser
    if is_measured and cells.count(cells.matching(r"-?[\d.,]+(?: \D.*)?")) > 0.8 * cells.filled:
        notes.warn(
            f"Column {name!r} has numbers in different units, such as {cells.where(unparsed)}, so "
            "it was read as categories. Write them in one unit."
        )
    return None


def parse(name: str, cells: Distinct, parser: Parser, conventions: Conventions) -> Read:
    """Parse text as numbers, reporting assumptions and refusing what is ambiguous."""
    missing, undetected = cells.among(MISSING), cells.among(TOO_LITTLE)
    may_be_flags = not (parser.words or (parser.least and undetected.any()))
    if may_be_flags and np.all(missing | cells.among(labels.TRUE | labels.FALSE)):
        return Read(pd.Series(np.where(missing, np.nan, cells.among(labels.TRUE))[cells.codes]))
    written = Written(cells, conventions)
    values, remarks = written.values(_for_suffixes(name, written, parser))
    _check_marks(name, written, parser, values)
    if parser.clock or looks_like_duration(cells).any():
        hours = _hours(name, cells, parser)
        values = np.where(np.isnan(hours), values, hours)
        remarks = np.where(np.isnan(hours), remarks, "")
    unparsed = np.isnan(values) & ~missing & ~undetected
    if parser.unit and cells.count(unparsed) == cells.filled and not parser.words:
        for suffix in written.suffixes[written.suffixes != ""][:1]:
            raise ValueError(numerals.unit_mismatch(name, suffix, parser.unit))
    cells.report(name, unparsed, "number", parser.words)
    for remark in sorted(set(remarks[~np.isnan(values)]) - {""}):
        rows = (remarks == remark) & ~np.isnan(values)
        notes.note(f"Column {name!r} has {cells.where(rows)}: {remark}.")
    marks = np.where(
        undetected, cells.texts.to_numpy(str), np.where(np.isnan(values), "", written.limits)
    )
    return Read(narrowest(values[cells.codes]), marks[cells.codes] if any(marks) else None)


def _for_suffixes(name: str, written: Written, parser: Parser) -> Parser:
    """Check currencies and suffixes against training, and return the parser to read them with.

    If the training data had no suffixes, those of these cells are used, unless they are ambiguous.
    """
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
    inferred, kinds = written.parser(name), set(written.suffixes) - {""}
    is_mixed = len(set(map(numerals.spelled_alike, kinds))) > 1 and numerals.are_alike([*kinds])
    if (
        parser.letters
        and not inferred.letters
        and (is_mixed or numerals.may_be_no_unit(inferred.unit or ""))
    ):
        where = written.cells.where((written.suffixes != "").to_numpy(bool))
        raise ValueError(
            f"Column {name!r} has {where}, and the "
            "model learned it from bare numbers. Write them as those were."
        )
    return replace(parser, unit=inferred.unit, letters=inferred.letters)


def _check_marks(name: str, written: Written, parser: Parser, values: Floats) -> None:
    """Refuse an ambiguous decimal mark, and report a guessed one or inconsistent percent signs."""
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
    """Return the durations in the parser's unit, with NaN for a cell that is not a duration."""
    if parser.words and not parser.clock:
        return np.full(len(cells.texts), np.nan)
    form, short = parser.clock or infer_duration(cells), are_short_durations(cells)
    if short.any() and not parser.clock and numerals.spelled_alike(parser.unit or "h") != "h":
        raise ValueError(
            f"Column {name!r} has {cells.where(short)}, which may be hours or minutes. Write "
            f"hours, minutes and seconds, or numbers in {parser.unit!r}."
        )
    if short.any() and are_doubtful_durations(cells, form):
        parts = "minutes and seconds" if form == "m:s" else "hours and minutes"
        notes.note(f"Column {name!r}: read {cells.where(short)} as {parts}.")
    return numerals.converted(name, to_hours(cells, form), "h", parser.unit)


def plain(
    values: pd.Series, parser: Parser, conventions: Conventions, kind: str | None
) -> pd.Series | None:
    """Parse a column of plain numbers quickly. Return None if any cell needs the full parser."""
    if (floats := plain_numbers(values)) is None:
        return None
    has_points = (conventions.decimal or conventions.likely_decimal) == "." and not parser.grouped
    if any(np.any(part > np.floor(part)) for part in (floats[:100], floats)):
        return pd.Series(floats, copy=False) if has_points else None
    texts = values.astype(TEXT)
    if kind is None and are_codes(texts):
        return None
    is_plain = has_points or not texts.str.contains(".", regex=False).any()
    return narrowest(floats) if is_plain else None


def narrowest(values: Floats) -> pd.Series:
    """Return the values as integers if that is exact for all of them, and else as floats."""
    whole = np.all(values == np.floor(values)) and np.all(np.abs(values) < 2**53)
    return pd.Series(values.astype(np.int64) if whole else values)
