"""This module holds what the parsers of all kinds of cell share, above all `Parser` itself."""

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

HAS_ARROW = has("pyarrow")  # Without it, texts are read alike but more slowly.
TEXT = pd.StringDtype("pyarrow" if HAS_ARROW else "python")
_MAX_UNPARSED_SHARE = 0.2
# These texts mean missing in a column of any kind, in any letter case.
ALWAYS_MISSING = frozenset(
    {"", "?", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# These mean missing among numbers and dates, but may be the name of a category.
MISSING = ALWAYS_MISSING | {
    *("na", "n.a.", "n.a", "none", "nil", "missing", "unknown", "(blank)", "undefined"),
    *("-", "--", "---", "–", "—", ".", "..", "..."),
}
# This key of a frame's attrs holds its parsers as JSON text, since pandas copies and saves attrs.
RECORD = "dubito"
SEVERAL_ZONES = "several"


@dataclass(frozen=True)
class Conventions:
    """These are the conventions for reading a column that the user set or the file shows."""

    decimal: str | None = None  # This is the decimal mark that the user set.
    likely_decimal: str | None = "."  # It is None if the file gives no hint.
    is_evident: bool = False  # The file's numbers show that mark, not just its separator.
    date_order: str | None = None
    na_is_missing: bool = False
    missing: tuple[str, ...] = ()
    unit: str | None = None  # It comes from a row under the header.


USUAL = Conventions()  # These apply to data that come from no file.


def tidy(value: object) -> str:
    """Return a value as normalised text, so that texts that look the same are equal.

    The codes 1, 1.0 and "1" all become "1".
    """
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.replace("\0", "").split())


def distinct_texts(values: pd.Series) -> tuple[Ints, list[str]]:
    """Return each row's index into a list of tidied texts, and that list.

    The last text is empty, and stands for a missing value.
    """
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:  # Lists and dicts are unhashable. Arrow gives a list as an array.
        lists = values.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
        codes, uniques = pd.factorize(lists.map(str, na_action="ignore"))
    return np.where(codes < 0, len(uniques), codes), [*map(tidy, uniques.tolist()), ""]


class Distinct:
    """These are a column's distinct texts, so that each is parsed once however often it occurs.

    `codes` maps rows to texts, and the masks that the methods take and return are over the texts.
    """

    def __init__(self, values: pd.Series) -> None:
        self.codes, texts = distinct_texts(values)
        self.texts = pd.Series(texts, dtype=TEXT)
        self.counts = np.bincount(self.codes, minlength=len(self.texts))
        self.index, self.given = values.index, np.full(len(texts), np.nan)
        if values.dtype == object:  # A float among texts is kept in `given`, and not parsed.
            is_float = np.array([isinstance(cell, float) for cell in values.tolist()], bool)
            self.given[self.codes[is_float]] = values.to_numpy()[is_float]

    @cached
    def filled(self) -> int:
        """Return the number of rows that are not missing."""
        return self.count(~self.among(MISSING))

    def are_few(self, unparsed: int) -> bool:
        """Return whether that many unreadable rows are few enough to be treated as errors."""
        return unparsed <= _MAX_UNPARSED_SHARE * self.filled or (
            unparsed <= 2 and self.filled > 2 * unparsed
        )

    def matching(self, pattern: str) -> Mask:
        """Return which texts match the pattern in full."""
        flags = 0 if HAS_ARROW else re.ASCII  # Arrow matches only ASCII digits and letters.
        return self.texts.str.fullmatch(f"(?:{pattern})", flags=flags).to_numpy(bool)

    def report(self, name: str, unparsed: Mask, kind: str, expected: bool) -> None:
        """Warn that the `unparsed` texts count as missing, or raise an error if all are such.

        `expected` says that the training data had unreadable cells too.
        """
        if self.count(unparsed) == self.filled > 0 and not (expected and unparsed.sum() <= 2):
            raise ValueError(
                f"Column {name!r} must hold {kind}s, and has {self.where(unparsed)}. "
                "Check that it is the right column."
            )
        if unparsed.any():
            notes.warn(
                f"Column {name!r} holds {kind}s, but also {self.where(unparsed)}. Those cells "
                "count as missing. Correct them, name the text with --missing, or use --category."
            )

    def among(self, words: frozenset[str]) -> Mask:
        """Return which texts are among the lower-case `words`, ignoring case."""
        return self.texts.str.lower().isin(words).to_numpy(bool)

    def count(self, chosen: Mask) -> int:
        """Return the number of rows that hold the chosen texts."""
        return int(self.counts[chosen].sum())

    def where(self, chosen: Mask) -> str:
        """Return a phrase that names the first rows that hold the chosen texts."""
        return name_rows(chosen[self.codes], self.index, self.texts.to_numpy()[self.codes])


def name_rows(chosen: Mask, index: pd.Index | None, values: np.ndarray | Floats) -> str:
    """Return a phrase that names the first chosen rows, counted from 1, and their values.

    An index called "line" holds each row's line in its file, which is then named too.
    """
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
    """A parser holds what a column's training cells showed, so that later cells are read alike."""

    kind: str = "category"
    missing: tuple[str, ...] = ()  # These are the user's codes for a missing value.
    words: bool = False  # Some training cells could not be read.
    # These fields apply to numbers.
    decimal: str | None = None
    grouped: bool = False  # The numbers had thousands separators.
    apart: bool = False  # The decimal mark was this column's, and not evident in the whole file.
    unit: str | None = None
    letters: str | None = None  # Suffixes are "multipliers", "compass", "flags" or "none".
    clock: str | None = None  # A duration 45:00 is "h:m" or "m:s", or "h:m?" if unsure.
    least: float | None = None  # "Not detected" lies below this value.
    # These fields apply to dates.
    order: str | None = None
    year: float | None = None  # This is the midpoint of the training years.
    zone: str | None = None  # This is the zone of times that name none.
    epoch: str | None = None  # This is how a bare number encodes a date; see `epoch_of`.


def record(frame: pd.DataFrame, parsers: Mapping[str, Parser]) -> None:
    """Store the parsers in the `attrs` of the frame that they read, for a fit to take over.

    A column with a unit also has its range stored, by which a later conversion is detected.
    """
    records, plain = {}, Parser().arguments()
    for name, parser in parsers.items():
        changed = {key: value for key, value in parser.arguments().items() if value != plain[key]}
        records[name] = changed, _ends(frame[name]) if parser.unit else None
    frame.attrs[RECORD] = json.dumps(records)


def recorded(values: pd.Series, name: str) -> tuple[Parser | None, bool]:
    """Return the stored parser of a column, and whether the range that it had then is unchanged."""
    records = _loaded(text) if isinstance(text := values.attrs.get(RECORD), str) else {}
    if not (entry := records.get(name) or records.get(name.casefold())):
        return None, False
    parser, ends = Parser(**{key: tupled(value) for key, value in entry[0].items()}), entry[1]
    if ends and not ends[0] <= (now := _ends(values))[0] <= now[1] <= ends[1]:
        return Parser(parser.kind, parser.missing), False  # they have been converted since
    return parser, bool(ends) and ends == now


def has_units(frame: pd.DataFrame) -> bool:
    """Return whether any parser that is stored with the frame has a unit."""
    return '"unit":' in str(frame.attrs.get(RECORD))


@lru_cache(maxsize=2)
def _loaded(text: str) -> Any:
    """Return the stored parsers by column name, both as it is and in folded case."""
    records = json.loads(text)
    return {name.casefold(): entry for name, entry in records.items()} | records


def _ends(values: pd.Series) -> list[float]:
    """Return the smallest and the largest number in a column."""
    numbers = pd.to_numeric(values, errors="coerce")
    return [float(numbers.min()), float(numbers.max())]
