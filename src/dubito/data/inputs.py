"""Encoded rows, and the imputation of their missing values and unseen labels."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dubito.common.array_api import anywhere
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.data.hashing import scrambled
from dubito.data.relations import Relations

SEEDS = "seeds"  # the field of new groups' draws, with a line for each grouping column
PATHS = "paths"  # of joint paths after the last training row, with a line for each output and draw
OFFSET = "offset"  # of what is known to be added to each output
CEILING_RISE = "lift"  # of how far the ceiling of each target's log link is raised
NOISE_FACTOR = "looser"  # of a factor of each target's noise
LOG_WEIGHT = "log weight"  # of each row's weight, where the noise falls with that


class Imputation(NamedTuple):
    """Values that stand for each feature's distribution. The posterior's draws take turns."""

    guesses: Floats  # (turns, features)
    ranks: Floats  # (turns, features): a cell takes the guesses whose rank is below its share
    shared: Floats  # (features,): the share of unseen labels that move together in a total
    relations: Relations | None


@dataclass(frozen=True)
class Inputs:
    """Draws fill an unknown cell with different guesses, so the cell widens the prediction."""

    values: Floats  # (rows, features), like the arrays below
    fields: dict[str, Floats] = field(default_factory=dict)  # each (targets or 1, rows)
    unknown: Tensor = None  # the share of the draws that impute each cell; None in training rows
    imputation: Imputation | None = None
    labels: Any = None  # a hash of each unseen label, and else 0
    keys: Any = None  # cells with one key take the guesses in one order; None is 0 for all

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Inputs":
        fields = {name: values[:, rows] for name, values in self.fields.items()}
        cells = {name: own[rows] for name, own in self._by_cell.items()}
        return replace(self, fields=fields, **cells)

    def followed_by(self, other: "Inputs") -> "Inputs":
        fields = {name: np.hstack([own, other.fields[name]]) for name, own in self.fields.items()}
        cells: Any = {k: np.vstack([own, getattr(other, k)]) for k, own in self._by_cell.items()}
        return replace(self, fields=fields, **cells)

    @property
    def _by_cell(self) -> dict[str, Any]:
        names = "values", "unknown", "labels", "keys"
        return {name: own for name in names if (own := getattr(self, name)) is not None}

    def independent(self, seed: int = 0, missing: bool = False) -> "Inputs":
        """For an answer about many rows: each unseen label takes the guesses in its own order.

        With `missing`, so does each missing value. Without, rows that differ in another input can
        be compared draw by draw.
        """
        if self.imputation is None or self.keys is not None:
            return self
        rng = np.random.default_rng(seed)
        keys = self.labels * (2 * rng.integers(2**62, size=self.labels.shape[1], dtype="u8") + 1)
        if missing:
            keys = np.where(keys > 0, keys, rng.integers(2**63, size=keys.shape, dtype="u8"))
        return replace(self, keys=keys)

    def filled(self) -> Floats:
        """The values, with each missing number at its mean given the rest of its row."""
        return self._given_the_rest(self.values.copy())

    def versions(self) -> Floats:
        """(versions, features, rows). The draws take the versions in turn."""
        if self.imputation is None or not anywhere(self.unknown):
            return self.values.T[None]
        guesses, ranks, *_ = self.imputation
        if not anywhere(self.unknown > ranks.min()):
            return self.filled().T[None]
        guesses, ranks = guesses[:, None], ranks[:, None]
        if self.keys is not None:
            turns = self._turns(self.imputation)
            guesses, ranks = (np.take_along_axis(own, turns, 0) for own in (guesses, ranks))
        x = np.where(self.unknown > ranks, guesses, self.values)
        return self._given_the_rest(x).swapaxes(1, 2)

    def _turns(self, imputation: Imputation) -> Ints:
        """(versions, rows, features): the order in which each cell takes the guesses.

        The mean effect of new labels is only as well known as that of J known ones. So a share
        1 / √J of them keep to one order, which gives their mean the variance that it should have.
        """
        count, (rows, features) = len(imputation.guesses), np.nonzero(self.unknown * self.keys)
        keys = self.keys[rows, features] + np.arange(count + 1, dtype=np.uint64)[:, None]
        chance, *scores = scrambled(keys.ravel()).reshape(keys.shape) / 2.0**64
        is_own = (chance > imputation.shared[features]) | (self.labels[rows, features] == 0)
        turns = np.tile(np.arange(count, dtype=np.int8)[:, None, None], (1, *self.values.shape))
        turns[:, rows[is_own], features[is_own]] = np.argsort(scores, axis=0)[:, is_own]
        return turns

    def _given_the_rest(self, x: Floats) -> Floats:
        if self.imputation and self.imputation.relations:
            self.imputation.relations.reconcile(x, self.unknown > 0)
        return x
