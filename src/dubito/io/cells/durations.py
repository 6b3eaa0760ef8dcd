"""Times of day and durations, in hours."""

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Mask
from dubito.io.cells.text import Distinct

_SPAN = r"\d+(?:\.\d+)? ?(?:days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s),? ?"
_SPANS = rf"(?:{_SPAN})+|P(?:\d+D)?T(?:[\d.]+[HMS])+"
_DIGITAL = (
    rf"^(?P<before>(?:{_SPAN})*)(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?:[.,](?P<part>\d+))? ?(?P<half>[AaPp][Mm])?$"
)
_SHORT, _LONG = r"\d+:[0-5]\d", r"\d+:[0-5]\d:[0-5]\d(?:[.,]\d+)?"


def looks_like(cells: Distinct) -> Mask:
    """A lone 90 min is a number with a unit."""
    spans = cells.matching(_SPANS)
    is_joined = cells.texts[spans].str.contains(r"^P|\d[^\d.]+\d").any()
    return cells.matching(_DIGITAL) | (spans & is_joined)


def are_short(cells: Distinct) -> Mask:
    return cells.matching(_SHORT)


def are_doubtful(cells: Distinct, clock: str) -> bool:
    """Whether cells such as 10:10 are anything other than times of day among their like."""
    late = are_short(cells) & ~cells.matching(r"(?:[01]?\d|2[0-3]):.*")
    return bool(clock == "m:s" or late.any() or cells.matching(_LONG).any())


def infer(cells: Distinct) -> str:
    """45:00 is minutes where the longer cells are of few hours, as a race's times are written."""
    short, long = (
        cells.texts[cells.matching(own)].str.extract(r"(\d+)")[0].to_numpy(float)
        for own in (_SHORT, _LONG)
    )
    if len(short) and len(long):
        are_few = long.max() < max(short.min(), short.max() / 4) or long.max() < 24 <= short.max()
        return "m:s" if are_few else "h:m"
    if len(short) == np.sum(looks_like(cells)):
        return "h:m?"  # nothing shows it
    is_brief = np.median(long) < 2 if len(long) else cells.matching(rf"{_SHORT}[.,]\d+").any()
    return "m:s" if is_brief else "h:m"


def hours(cells: Distinct, clock: str) -> Floats:
    parts = cells.texts.str.extract(_DIGITAL).fillna("")
    first, second, third, part = (
        pd.to_numeric(own, errors="coerce").to_numpy(float, na_value=np.nan)
        for own in (parts["first"], parts["second"], parts["third"], "0." + parts["part"])
    )
    half, has_part = parts["half"].str.lower().to_numpy(str), parts["part"].to_numpy(str) != ""
    is_minutes = np.isnan(third) & (half == "") & (has_part | (clock == "m:s"))
    first = np.where(half == "", first, first % 12 + 12 * (half == "pm"))
    seconds = np.where(
        is_minutes, 60 * first + second, 3600 * first + 60 * second + np.nan_to_num(third)
    )
    words = cells.texts.where(cells.matching(_SPANS), parts["before"])
    words = words.str.replace(r"(\d ?(?:hr|min|sec))s\b", r"\1", regex=True)
    spans = pd.to_timedelta(words.str.replace(r"(\d ?)d\b", r"\1D", regex=True), errors="coerce")
    both = np.stack([seconds + part, spans.dt.total_seconds().to_numpy(float)])
    return np.where(np.isnan(both).all(axis=0), np.nan, np.nansum(both, axis=0) / 3600)
