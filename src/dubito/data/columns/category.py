"""Categorical columns. A level's feature is the index of its entry in an embedding.

A model file keeps a rare level only as salted digests of its spellings, and calls it by its
position.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.common.caching import cached
from dubito.common.specs import hidden
from dubito.data.columns.base import FEW_ROWS, GUESSES, Column, Encoded, guess_levels
from dubito.io.cells.interpret import blanked
from dubito.io.cells.labels import (
    FALSE,
    NEW_LABEL,
    NO_LABEL,
    TRUE,
    digest,
    loosely,
    match_labels,
    to_labels,
)
from dubito.io.cells.parser import ALWAYS_MISSING, distinct_texts, name_rows, tidy

_MOST_IN_GRID, _MOST_ENTRIES = 100, 10_000


@dataclass(frozen=True)
class Category(Column):
    """A categorical input."""

    kind = "category"
    is_embedded = True

    levels: tuple[str, ...]  # The most frequent comes first.
    counts: tuple[float, ...]  # Each level's total weight.
    # Other spellings of the levels, for an exported graph, which cannot tidy text.
    spellings: tuple[str, ...] = ()
    tallies: tuple[float, ...] = ()  # Each level's number of rows, whatever their weights.
    typical_levels: tuple[int, ...] = ()  # The positions of the levels imputed for a new one.
    salt: tuple[int, ...] = ()  # The seeds of the digests.
    digests: bytes | None = hidden(None)  # Pairs of a digest and its level's position, in int64.

    @classmethod
    def fit(cls, name: str, labels: pd.Series, weight: Floats) -> "Category":
        counts = pd.Series(weight).groupby(labels).sum().sort_values(ascending=False, kind="stable")
        missing = int(labels.isna().sum())
        column = cls(name, len(labels), missing, tuple(counts.index), tuple(counts.tolist()))
        return replace(column, tallies=tuple(labels.value_counts()[counts.index].tolist()))

    def spelled(self, values: pd.Series) -> Self:
        """Return the column with the spellings that occur among these values added."""
        met = set(values.dropna().astype(str).unique()) - set(self.levels)
        return replace(self, spellings=tuple(sorted(met.union(self.spellings))))

    @property
    def entries(self) -> int:
        """Return the embedding's size. Entry 0 is for missing values and the rarest levels."""
        return 1 + min(len(self.levels), _MOST_ENTRIES)

    def widened(self, values: pd.Series) -> Self:
        """Add these rows to the counts, and any new labels to the levels."""
        rows = to_labels(blanked(values, self.parser.missing)).value_counts(sort=False)
        codes = self.codes(rows.index)
        new = rows.index[codes == NEW_LABEL]
        codes[codes == NEW_LABEL] = len(self.levels) + np.arange(len(new))
        added = np.bincount(codes[codes >= 0], rows[codes >= 0], len(self.levels))

        def grown(old: tuple[float, ...]) -> tuple[Any, ...]:
            return old and tuple((np.pad(old, (0, len(new))) + added).tolist())

        levels, counts = (*self.revealed(values).levels, *new), grown(self.counts)
        column = replace(self, levels=levels, counts=counts, tallies=grown(self.tallies))
        return column.spelled(values)

    def revealed(self, values: pd.Series) -> Self:
        """Give their text back to the concealed levels that occur among these values."""
        labels = distinct_texts(values)[1]
        texts = dict(zip(self.codes(labels).tolist(), labels, strict=True))
        each = (
            texts.get(k, level) if level == _alias(k) else level
            for k, level in enumerate(self.levels)
        )
        return replace(self, levels=tuple(each))

    def concealed(self, counted: bool) -> Self:
        rows = self.counts if counted else self.tallies or self.counts
        rare = {
            k for k, level in enumerate(self.levels) if rows[k] < FEW_ROWS and level != _alias(k)
        }
        if not rare or set(map(loosely, self.levels)) <= TRUE | FALSE:
            return self
        seeds = np.frombuffer(hashlib.sha256(repr((self.levels, rows)).encode()).digest(), "<u4")
        salt, spelled = self.salt or tuple((seeds[:2] // 2).tolist()), self.by_spelling()
        loose = {_loose_key(level): k for k, level in reversed(list(enumerate(self.levels)))}
        by_digest = {digest(text, salt): k for text, k in (spelled | loose).items() if k in rare}
        kept = {text for text, k in spelled.items() if k not in rare}
        return replace(
            self,
            levels=tuple(_alias(k) if k in rare else level for k, level in enumerate(self.levels)),
            spellings=tuple(text for text in self.spellings if text in kept),
            salt=salt,
            digests=np.array(sorted((by_digest | self.by_digest).items()), "<i8").tobytes(),
        )

    def by_spelling(self) -> dict[str, int]:
        """Return the code of each text that is known to a graph, which cannot tidy one."""
        named = (level for k, level in enumerate(self.levels) if level != _alias(k))
        words = [*named, *ALWAYS_MISSING, *TRUE, *FALSE, "NA", "NaN", "NaT"]
        forms = str, str.lower, str.upper, str.title, str.capitalize, "{}.0".format
        texts = sorted({form(word) for word in words for form in forms}.union(self.spellings))
        pairs = zip(texts, self.codes([*map(tidy, texts)]).tolist(), strict=True)
        return {text: code for text, code in pairs if code != NEW_LABEL}

    @cached
    def by_digest(self) -> dict[int, int]:
        return dict(np.frombuffer(self.digests or b"", "<i8").reshape(-1, 2).tolist())

    def codes(self, labels: Any) -> Ints:
        """Return each tidy text's position among the levels, or else NO_LABEL or NEW_LABEL."""
        positions = list(map(self._position, labels))
        if None in positions:
            pairs = zip(positions, match_labels(labels, self.levels), strict=True)
            positions = [matched if position is None else position for position, matched in pairs]
        return np.array(positions, int)

    def _position(self, label: str) -> int | None:
        if label in self._positions or not self.digests:
            return self._positions.get(label)
        exact = self.by_digest.get(digest(label, self.salt))
        return self.by_digest.get(digest(_loose_key(label), self.salt)) if exact is None else exact

    @cached
    def _positions(self) -> dict[str, int]:
        return {"": NO_LABEL} | {label: code for code, label in enumerate(self.levels)}

    def parse(self, values: pd.Series) -> Ints:
        rows, labels = distinct_texts(blanked(values, self.parser.missing))
        known = self.codes(labels)
        if NEW_LABEL in known and not self.optional:
            unseen = [text for text, code in zip(labels, known, strict=True) if code == NEW_LABEL]
            notes.warn(
                f"Column {self.name!r} has categories not seen in training "
                f"({checks.listing(dict.fromkeys(unseen), 4)}), in "
                f"{checks.counted(int(np.sum(known[rows] == NEW_LABEL)), 'row')}. "
                "Their predictions allow for any known category, and are less sure.",
                notes.UnseenCategory,
            )
        return known[rows]

    def parse_cells(self, cells: list[Any]) -> Ints:
        positions = [
            self._positions.get(tidy(cell)) if type(cell) in (str, int, bool) else None
            for cell in cells
        ]
        return (
            self.parse(pd.Series(cells, dtype=object)) if None in positions else np.array(positions)
        )

    def encoded(self, parsed: Ints) -> Encoded:
        encoding = self._with_indicator(self._features(parsed), parsed == NO_LABEL)
        return encoding._replace(unknown=np.where(parsed == NEW_LABEL, 1.0, encoding.unknown))

    def grid(self) -> pd.Series:
        return pd.Series(sorted(self.levels[:_MOST_IN_GRID]), dtype=object)

    def _spread(self, levels: Floats) -> pd.Series:
        codes = np.searchsorted(np.cumsum(self.counts) / sum(self.counts), levels)
        return pd.Series(np.array(self.levels, object)[codes], dtype=object)

    def guesses(self) -> Floats:
        in_order = np.arange(len(self.levels))
        return self._features(np.array(self.typical_levels or self._evenly(in_order)))

    def ranked(self, effects: Floats) -> Self:
        """Return the column with levels to impute that cover the range of the fitted `effects`."""
        return replace(self, typical_levels=self._evenly(np.argsort(effects, kind="stable")))

    def _evenly(self, order: Ints) -> tuple[int, ...]:
        """Return `GUESSES` levels by systematic sampling in that order."""
        # A level's chance is as the root of its count, so that rare levels are tried too.
        chances = np.sqrt(self.counts)[order]
        picks = np.searchsorted(np.cumsum(chances) / chances.sum(), guess_levels())
        return tuple(order[picks].tolist())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"levels": sorted(self.levels)}

    def _features(self, parsed: Ints) -> Floats:
        codes = parsed[:, None]
        return (codes + 1.0) * ((codes >= 0) & (codes + 1 < self.entries))


def _alias(position: int) -> str:
    return f"(rare {position + 1})"


def _loose_key(label: str) -> str:
    """Return a key for loose matching. Its first character keeps it apart from exact spellings."""
    return "\0" + loosely(label)


@dataclass(frozen=True)
class Group(Category):
    """A label that related rows share. A term gives each label a random effect.

    A new group has the entry 0, as does a row with no label. The values imputed for it are 0 and
    below.
    """

    optional = True

    @classmethod
    def of(cls, name: str, values: pd.Series, weight: Floats) -> "Group":
        counts = pd.Series(weight).groupby(to_labels(values), sort=False).agg(["sum", "size"])
        column = cls(name, len(values), 0, tuple(counts.index), tuple(counts["sum"].tolist()))
        return replace(column, tallies=tuple(counts["size"].tolist())).spelled(values)

    @property
    def entries(self) -> int:
        return 1 + len(self.levels)

    def encoded(self, parsed: Ints) -> Encoded:
        return Encoded(self._features(parsed), 1.0 * (parsed < 0), np.zeros(len(parsed), bool))

    def guesses(self) -> Floats:
        return -np.arange(GUESSES, dtype=float)[:, None]

    def seeds(self, values: pd.Series, features: Floats) -> Floats:
        """Return the seeds of new groups' effects, from each label or else from the row itself.

        The seeds of rows with no label are negative.
        """
        labels = to_labels(values)
        hashes = pd.util.hash_array((self.name + labels.fillna("")).to_numpy(object))
        if (alone := labels.isna().to_numpy()).any():
            rows = pd.util.hash_pandas_object(pd.DataFrame(features[alone]), index=False)
            repeat = rows.groupby(rows).cumcount().to_numpy(np.uint64)
            hashes[alone] += pd.util.hash_array(rows.to_numpy() + repeat)
        return (hashes >> 12) * np.where(alone, -1.0, 1.0)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"kind": "group"}


def check_labelled(name: str, values: pd.Series, needed: Mask) -> None:
    """Raise an error if any `needed` row has no group label."""
    if (empty := to_labels(values).isna().to_numpy() & needed).any():
        raise ValueError(
            f"The group column {name!r} has {name_rows(empty, None, np.full(len(empty), ''))}. "
            "Give each row a label to learn from; a row that stands alone can have its own."
        )
