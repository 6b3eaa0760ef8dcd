"""Categories: an indicator for each of a few levels.

Many levels are left to the model's input stage or, where it has none, get the target's mean.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.encoding.columns.base import Column, Encoded, guess_levels
from dubito.encoding.columns.effects import held_out_effects, level_effects
from dubito.io.cells.labels import NEW_LABEL, NO_LABEL, match_labels, to_labels

_MOST_ONE_HOT = 32
_ONE_HOT_OF_MANY = 8
_FOLDS = 5
_MOST_IN_GRID = 100
_MOST_UNCODED, _MOST_ENTRIES = 8, 10_000


@dataclass(frozen=True)
class Category(Column):
    kind = "category"

    levels: tuple[str, ...]  # the most frequent first
    counts: tuple[float, ...]  # by weight
    # With many levels: for each target, each level's shrunken mean of it, standardised.
    effects: tuple[tuple[float, ...], ...] = ()
    coded: bool = False  # whether its feature is an entry's number, for the model's input stage
    later: int = 0  # the last levels, which came with an update

    @classmethod
    def fit(
        cls, name: str, labels: pd.Series, weight: Floats, targets: Floats, may_code: bool
    ) -> "Category":
        """`targets` is (rows, targets), standardised."""
        counts = pd.Series(weight).groupby(labels).sum().sort_values(ascending=False, kind="stable")
        levels = tuple(counts.index)
        effects: tuple[tuple[float, ...], ...] = ()
        coded = may_code and len(levels) > _MOST_UNCODED
        if len(levels) > _MOST_ONE_HOT and not coded:
            codes = pd.Index(levels).get_indexer(labels)
            effects = tuple(map(tuple, level_effects(codes, targets, len(levels)).tolist()))
        missing = int(labels.isna().sum())
        return cls(name, len(labels), missing, levels, tuple(counts.tolist()), effects, coded)

    @property
    def entries(self) -> int:
        """Entry 0 is for a gap, and for the rarest of very many levels."""
        return 1 + min(len(self.levels), _MOST_ENTRIES)

    def draw(self, like: Floats, rng: np.random.Generator) -> Floats:
        """Leading features as often as training had them, each near its row of `like`."""
        chances = np.array(self.counts) / sum(self.counts)
        codes = np.searchsorted(np.cumsum(chances), (np.arange(len(like)) + 0.5) / len(like))
        nearest = like[:, 0]
        if not self.coded:
            every = self._features(np.arange(len(chances)))
            nearest = np.argmin(np.sum(every**2, axis=1) - 2 * like @ every.T, axis=1)
        return self._features(codes[np.lexsort((rng.random(len(like)), nearest)).argsort()])

    def widened(self, values: pd.Series) -> "Category":
        """With any new levels. The first ones' counts stay, since they centre the indicators."""
        labels = to_labels(values)
        counts = labels.groupby(labels, sort=False).size()
        levels, tally = list(self.levels), list(self.counts)
        for (label, count), code in zip(
            counts.items(), match_labels(counts.index, self.levels), strict=True
        ):
            if code == NEW_LABEL:
                levels.append(label)
                tally.append(count)
            elif code >= (0 if self.coded else len(self.levels) - self.later):
                tally[code] += count
        later = 0 if self.coded else self.later + len(levels) - len(self.levels)
        return replace(self, levels=tuple(levels), counts=tuple(map(float, tally)), later=later)

    def encode(self, values: pd.Series) -> Encoded:
        codes = self._codes(values)
        encoded = self._with_indicator(self._features(codes), codes == NO_LABEL)
        return encoded._replace(unknown=encoded.unknown | (codes == NEW_LABEL))

    def cross_fitted(self, features: Floats, values: pd.Series, targets: Floats) -> Floats:
        if not self.effects:
            return features
        held_out = held_out_effects(self._codes(values), targets, len(self.levels), _FOLDS)
        return np.hstack([held_out, features[:, len(self.effects) :]])

    def grid(self) -> pd.Series:
        return pd.Series(sorted(self.levels[:_MOST_IN_GRID]), dtype=object)

    def _spread(self, levels: Floats) -> pd.Series:
        codes = np.searchsorted(np.cumsum(self.counts) / sum(self.counts), levels)
        return pd.Series(np.array(self.levels, object)[codes], dtype=object)

    def guesses(self) -> Floats:
        # A level's chance is its share of the rows, flattened so that rare levels are tried too.
        chances = np.sqrt(self.counts)
        return self._features(np.searchsorted(np.cumsum(chances) / chances.sum(), guess_levels()))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"levels": sorted(self.levels)}

    def _codes(self, values: pd.Series) -> Ints:
        found, labels = pd.factorize(to_labels(values))
        known = match_labels(labels, self.levels)
        codes: Ints = np.array([*known, NO_LABEL])[found]
        if NEW_LABEL in known:
            unseen = [text for text, code in zip(labels, known, strict=True) if code == NEW_LABEL]
            notes.warn(
                f"Column {self.name!r} has categories not seen in training "
                f"({checks.listing(unseen, 4)}), in "
                f"{checks.counted(int(np.sum(codes == NEW_LABEL)), 'row')}. "
                "Their predictions allow for any known category, and are less sure.",
                notes.UnseenCategory,
            )
        return codes

    def _features(self, codes: Ints) -> Floats:
        """Indicators are centred, but not scaled up for rare levels, which shrinks those."""
        if self.coded:
            return (codes[:, None] + 1.0) * ((codes >= 0) & (codes + 1 < self.entries))[:, None]
        first = len(self.levels) - self.later
        shares = np.array(self.counts[:first]) / sum(self.counts[:first])
        shown = 1 if first <= 2 else _ONE_HOT_OF_MANY if self.effects else first
        features = (2 if first <= 2 else 1.4) * (
            (codes[:, None] == np.arange(shown)) - shares[:shown]
        )
        if self.effects:
            features = np.hstack([np.array(self.effects).T[np.clip(codes, 0, first - 1)], features])
        later = codes[:, None] == np.arange(first, len(self.levels))
        return np.hstack([features * (codes < first)[:, None], 1.4 * later])
