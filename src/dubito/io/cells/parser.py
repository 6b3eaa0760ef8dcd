"""What all kinds of cell share: tidy text, the spellings of nothing, and a column's `Parser`."""

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.common.caching import cached
from dubito.common.installed import has
from dubito.common.specs import Spec, tupled

HAS_ARROW = has("pyarrow")  # without it, texts are read alike but more slowly
TEXT = pd.StringDtype("pyarrow" if HAS_ARROW else "python")
_MOST_STRAYS = 0.2
# Missing in a column of any kind, in any letter case.
ALWAYS_MISSING = frozenset(
    {"", "?", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Missing among numbers and dates, but possibly the name of a category.
MISSING = ALWAYS_MISSING | {
    *("na", "n.a.", "n.a", "none", "nil", "missing", "unknown", "(blank)", "undefined"),
    *("-", "--", "---", "–", "—", ".", "..", "..."),
}
RECORD = "dubito"  # the key in a frame's attrs. It holds text, since pandas copies and saves those
SEVERAL_ZONES = "several"


@dataclass(frozen=True)
class Conventions:
    """What the user or the rest of the file says about reading a column."""

    decimal: str | None = None  # as the user set it
    likely_decimal: str | None = "."  # None if the file gives no hint
    is_evident: bool = False  # whether its numbers show that mark, and not just its separator
    date_order: str | None = None
    na_is_missing: bool = False
    missing: tuple[str, ...] = ()
    unit: str | None = None  # from a row under the header


USUAL = Conventions()  # where there is no file


def tidy(value: object) -> str:
    """One spelling for text that looks the same, and for a code as 1, 1.0 or "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.replace("\0", "").split())


def distinct_texts(values: pd.Series) -> tuple[Ints, list[str]]:
    """Each row's position among some tidy texts. The last is empty, and stands for a gap."""
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:  # lists and dicts; Arrow gives a list as an array
        lists = values.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
        codes, uniques = pd.factorize(lists.map(str, na_action="ignore"))
    return np.where(codes < 0, len(uniques), codes), [*map(tidy, uniques.tolist()), ""]


class Distinct:
    """A column's distinct texts, so that each is parsed once however often it occurs."""

    def __init__(self, values: pd.Series) -> None:
        self.codes, texts = distinct_texts(values)
        self.texts = pd.Series(texts, dtype=TEXT)
        self.counts = np.bincount(self.codes, minlength=len(self.texts))
        self.index, self.given = values.index, np.full(len(texts), np.nan)
        if values.dtype == object:  # a number among texts needs no reading
            is_float = np.array([isinstance(own, float) for own in values.tolist()], bool)
            self.given[self.codes[is_float]] = values.to_numpy()[is_float]

    @cached
    def filled(self) -> int:
        return self.count(~self.among(MISSING))

    def are_few(self, strays: int) -> bool:
        return strays <= _MOST_STRAYS * self.filled or (strays <= 2 and self.filled > 2 * strays)

    def matching(self, pattern: str) -> Mask:
        flags = 0 if HAS_ARROW else re.ASCII  # Arrow's digits and letters are ASCII's
        return self.texts.str.fullmatch(f"(?:{pattern})", flags=flags).to_numpy(bool)

    def report(self, name: str, strays: Mask, kind: str, expected: bool) -> None:
        """Cells that cannot be read count as missing, unless there is nothing else."""
        if self.count(strays) == self.filled > 0 and not (expected and strays.sum() <= 2):
            raise ValueError(
                f"Column {name!r} must hold {kind}s, and has {self.where(strays)}. "
                "Check that it is the right column."
            )
        if strays.any():
            notes.warn(
                f"Column {name!r} holds {kind}s, but also {self.where(strays)}. Those cells count "
                "as missing. Correct them, name the text with --missing, or use --category."
            )

    def among(self, words: frozenset[str]) -> Mask:
        return self.texts.str.lower().isin(words).to_numpy(bool)

    def count(self, chosen: Mask) -> int:
        return int(self.counts[chosen].sum())

    def where(self, chosen: Mask) -> str:
        """Name the first rows that hold the chosen texts."""
        return name_rows(chosen[self.codes], self.index, self.texts.to_numpy()[self.codes])


def name_rows(chosen: Mask, index: pd.Index | None, values: np.ndarray | Floats) -> str:
    """Rows count from 1. An index called "line" holds each row's line in its file."""
    rows = np.flatnonzero(chosen)
    named = [
        (repr(values[row][:40]) if isinstance(values[row], str) else f"{values[row]:g}")
        + f" in row {row + 1}"
        + (f" (line {index[row]})" if index is not None and index.name == "line" else "")
        for row in rows[:5]
    ]
    return ", ".join(named) + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")


@dataclass(frozen=True)
class Parser(Spec):
    """What a column's training cells showed, by which all its later cells are read."""

    kind: str = "category"
    missing: tuple[str, ...] = ()  # the user's codes
    words: bool = False  # whether some cells could not be read
    # Of numbers:
    decimal: str | None = None
    grouped: bool = False  # whether thousands were set apart
    apart: bool = False  # whether that mark held though the file as a whole did not show it
    unit: str | None = None
    letters: str | None = None  # others than units: "multipliers", "compass", "flags" or "none"
    time_index: str | None = (
        None  # if they are durations, whether 45:00 is "h:m" or "m:s"; or "h:m?"
    )
    least: float | None = None  # what "not detected" lies below
    # Of dates:
    order: str | None = None
    year: float | None = None  # that they lay around
    zone: str | None = None  # of times that name none
    epoch: str | None = None  # what a bare number counts


def record(frame: pd.DataFrame, parsers: Mapping[str, Parser]) -> None:
    """Leave them with a frame that they have read, for a fit to take over."""
    found, plain = {}, Parser().arguments()
    for name, own in parsers.items():
        changed = {key: value for key, value in own.arguments().items() if value != plain[key]}
        found[name] = changed, _ends(frame[name]) if own.unit else None
    frame.attrs[RECORD] = json.dumps(found)


def recorded(values: pd.Series, name: str) -> tuple[Parser | None, bool]:
    """The parser that read those values, and whether they seem to be in its unit still."""
    each = _loaded(text) if isinstance(text := values.attrs.get(RECORD), str) else {}
    if not (found := each.get(name) or each.get(name.casefold())):
        return None, False
    parser, ends = Parser(**{key: tupled(value) for key, value in found[0].items()}), found[1]
    if ends and not ends[0] <= (own := _ends(values))[0] <= own[1] <= ends[1]:
        return Parser(parser.kind, parser.missing), False  # they have been converted since
    return parser, bool(ends) and ends == own


def has_units(frame: pd.DataFrame) -> bool:
    return '"unit":' in str(frame.attrs.get(RECORD))


@lru_cache(maxsize=2)
def _loaded(text: str) -> Any:
    found = json.loads(text)
    return {name.casefold(): own for name, own in found.items()} | found


def _ends(values: pd.Series) -> list[float]:
    numbers = pd.to_numeric(values, errors="coerce")
    return [float(numbers.min()), float(numbers.max())]
