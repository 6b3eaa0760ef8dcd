"""Categories: one feature for each common level, and the target's mean for a long tail."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class Category(Column):
    kind = "category"

    levels: tuple[str, ...]  # the most frequent first
    counts: tuple[float, ...]  # by weight
    # With many levels: for each target, each level's shrunken mean of it, standardised.
    effects: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def fit(cls, name: str, labels: pd.Series, weight: Floats, targets: Floats) -> "Category":
        """`targets` is (rows, targets), standardised."""
        counts = pd.Series(weight).groupby(labels).sum().sort_values(ascending=False, kind="stable")
        levels = tuple(counts.index)
        effects: tuple[tuple[float, ...], ...] = ()
        if len(levels) > _MOST_ONE_HOT:
            codes = pd.Index(levels).get_indexer(labels)
            effects = tuple(map(tuple, level_effects(codes, targets, len(levels)).tolist()))
        missing = int(labels.isna().sum())
        return cls(name, len(labels), missing, levels, tuple(counts.tolist()), effects)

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
        return pd.Series(sorted(self.levels[:12]), dtype=object)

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
        shares = np.array(self.counts) / sum(self.counts)
        if len(shares) <= 2:
            return np.asarray(2 * ((codes[:, None] == 0) - shares[0]))
        shown = _ONE_HOT_OF_MANY if self.effects else len(shares)
        features = 1.4 * ((codes[:, None] == np.arange(shown)) - shares[:shown])
        if self.effects:
            return np.hstack([np.array(self.effects).T[np.maximum(codes, 0)], features])
        return np.asarray(features)
