"""Categories. A level's feature is the number of its entry, which a term looks up."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.common.caching import cached
from dubito.core.columns.base import Column, Encoded, guess_levels
from dubito.io.cells.codes import blanked
from dubito.io.cells.labels import NEW_LABEL, NO_LABEL, match_labels, to_labels
from dubito.io.cells.text import distinct_texts, tidy

_MOST_IN_GRID, _MOST_ENTRIES = 100, 10_000


@dataclass(frozen=True)
class Category(Column):
    kind = "category"

    levels: tuple[str, ...]  # the most frequent first
    counts: tuple[float, ...]  # by weight
    # Files before format 4 may fix each level's features, and may have had the targets set those.
    table: tuple[tuple[float, ...], ...] = ()
    learned: bool = False
    spellings: tuple[str, ...] = ()  # other than the levels', for an export, which cannot tidy
    tallies: tuple[int, ...] = ()  # each level's rows, whatever their weights, until an update
    typical_levels: tuple[int, ...] = ()  # the positions of those that stand for a new one

    @classmethod
    def fit(cls, name: str, labels: pd.Series, weight: Floats) -> "Category":
        counts = pd.Series(weight).groupby(labels).sum().sort_values(ascending=False, kind="stable")
        missing = int(labels.isna().sum())
        column = cls(name, len(labels), missing, tuple(counts.index), tuple(counts.tolist()))
        return replace(column, tallies=tuple(labels.value_counts()[counts.index].tolist()))

    def spelled(self, values: pd.Series) -> Self:
        met = set(values.dropna().astype(str).unique()) - set(self.levels)
        return replace(self, spellings=tuple(sorted(met.union(self.spellings))))

    @property
    def entries(self) -> int:
        """Entry 0 is for a gap, and for the rarest of very many levels."""
        return 1 + min(len(self.levels), _MOST_ENTRIES)

    def widened(self, values: pd.Series) -> Self:
        """With any new levels."""
        counts, tally = (
            to_labels(blanked(values, self.parser.missing)).value_counts(sort=False),
            pd.Series(self.counts, self.levels),
        )
        for (label, count), code in zip(counts.items(), self.codes(counts.index), strict=True):
            if code != NO_LABEL:
                own = label if code == NEW_LABEL else self.levels[code]
                tally[own] = tally.get(own, 0.0) + count
        grown = replace(self, levels=tuple(tally.index), counts=tuple(tally), tallies=())
        return self if self.table else grown.spelled(values)

    def codes(self, labels: Any) -> Ints:
        """Each tidy text's position among the levels, or else NO_LABEL or NEW_LABEL."""
        found = [self._positions.get(label) for label in labels]
        return np.array(match_labels(labels, self.levels) if None in found else found, int)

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
        found = [
            self._positions.get(tidy(own)) if type(own) in (str, int, bool) else None
            for own in cells
        ]
        return self.parse(pd.Series(cells, dtype=object)) if None in found else np.array(found)

    def encoded(self, parsed: Ints) -> Encoded:
        found = self._with_indicator(self._features(parsed), parsed == NO_LABEL)
        return found._replace(unknown=found.unknown | (parsed == NEW_LABEL))

    def grid(self) -> pd.Series:
        return pd.Series(sorted(self.levels[:_MOST_IN_GRID]), dtype=object)

    def _spread(self, levels: Floats) -> pd.Series:
        codes = np.searchsorted(np.cumsum(self.counts) / sum(self.counts), levels)
        return pd.Series(np.array(self.levels, object)[codes], dtype=object)

    def guesses(self) -> Floats:
        in_order = np.arange(len(self.levels))
        return self._features(np.array(self.typical_levels or self._evenly(in_order)))

    def ranked(self, effects: Floats) -> Self:
        return replace(self, typical_levels=self._evenly(np.argsort(effects, kind="stable")))

    def _evenly(self, order: Ints) -> tuple[int, ...]:
        # A level's chance is its share of the rows, flattened so that rare levels are tried too.
        chances = np.sqrt(self.counts)[order]
        picks = np.searchsorted(np.cumsum(chances) / chances.sum(), guess_levels())
        return tuple(order[picks].tolist())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"levels": sorted(self.levels)}

    def _features(self, parsed: Ints) -> Floats:
        codes = parsed[:, None]
        if self.table:
            return np.take_along_axis(np.array(self.table), np.maximum(codes, 0), 0)
        return (codes + 1.0) * ((codes >= 0) & (codes + 1 < self.entries))
