"""Encoded rows, and the imputation of their missing values and unseen labels."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dubito.common.array_api import anywhere
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.data.hashing import scrambled
from dubito.data.relations import Relations

# These are keys of `Inputs.fields`, which holds what is known of a row besides its features.
SEEDS = "seeds"  # The seeds of new groups' effects, with a line for each grouping column.
PATHS = "paths"  # Joint paths after the last training row, with a line for each output and draw.
OFFSET = "offset"  # A known amount that is added to each output.
CEILING_RISE = "lift"  # How far the ceiling of each target's log link is raised.
NOISE_FACTOR = "looser"  # A factor of each target's noise.
LOG_WEIGHT = "log weight"  # The logarithm of each row's weight, if weights are precisions.


class Imputation(NamedTuple):
    """Values that represent each feature's distribution, for multiple imputation.

    The posterior draws take the imputations in turn.
    """

    guesses: Floats  # The imputed values, (imputations, features).
    ranks: Floats  # A cell takes the guesses whose rank is below its `unknown`.
    shared: Floats  # For each feature, the proportion of unseen labels that move together.
    relations: Relations | None


@dataclass(frozen=True)
class Inputs:
    """Encoded rows, ready for the model.

    Different draws impute an unknown cell with different values, so such a cell widens the
    predictive distribution.
    """

    values: Floats  # The features, (rows, features). `unknown`, `labels` and `keys` match it.
    fields: dict[str, Floats] = field(default_factory=dict)  # Each is (targets or 1, rows).
    unknown: Tensor = None  # The proportion of draws that impute each cell; None in training.
    imputation: Imputation | None = None
    labels: Any = None  # A hash of each unseen label, and 0 elsewhere.
    keys: Any = None  # Cells with one key take the guesses in one order. None means 0 for all.

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Inputs":
        fields = {name: values[:, rows] for name, values in self.fields.items()}
        cells = {name: array[rows] for name, array in self._by_cell.items()}
        return replace(self, fields=fields, **cells)

    def followed_by(self, other: "Inputs") -> "Inputs":
        """Return these rows and then those of `other`."""
        fields = {
            name: np.hstack([array, other.fields[name]]) for name, array in self.fields.items()
        }
        cells: Any = {
            k: np.vstack([array, getattr(other, k)]) for k, array in self._by_cell.items()
        }
        return replace(self, fields=fields, **cells)

    @property
    def _by_cell(self) -> dict[str, Any]:
        names = "values", "unknown", "labels", "keys"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def independent(self, seed: int = 0, missing: bool = False) -> "Inputs":
        """Return the rows with each unseen label imputed independently, as a total over rows needs.

        With `missing`, so is each missing value. Without it, rows that differ in another input can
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
        """Return the values, with each missing number at its mean given the rest of its row."""
        return self._conditioned_on_row(self.values.copy())

    def versions(self) -> Floats:
        """Return the imputed tables, (versions, features, rows), which the draws take in turn."""
        if self.imputation is None or not anywhere(self.unknown):
            return self.values.T[None]
        guesses, ranks, *_ = self.imputation
        if not anywhere(self.unknown > ranks.min()):
            return self.filled().T[None]
        guesses, ranks = guesses[:, None], ranks[:, None]
        if self.keys is not None:
            turns = self._turns(self.imputation)
            guesses, ranks = (np.take_along_axis(array, turns, 0) for array in (guesses, ranks))
        x = np.where(self.unknown > ranks, guesses, self.values)
        return self._conditioned_on_row(x).swapaxes(1, 2)

    def _turns(self, imputation: Imputation) -> Ints:
        """Return the order in which each cell takes the guesses, (versions, rows, features).

        The mean effect of new labels is only as well known as that of the J known ones. So a
        proportion 1 / √J of them share one order, which gives their mean the right variance.
        """
        count, (rows, features) = len(imputation.guesses), np.nonzero(self.unknown * self.keys)
        keys = self.keys[rows, features] + np.arange(count + 1, dtype=np.uint64)[:, None]
        chance, *scores = scrambled(keys.ravel()).reshape(keys.shape) / 2.0**64
        is_apart = (chance > imputation.shared[features]) | (self.labels[rows, features] == 0)
        turns = np.tile(np.arange(count, dtype=np.int8)[:, None, None], (1, *self.values.shape))
        turns[:, rows[is_apart], features[is_apart]] = np.argsort(scores, axis=0)[:, is_apart]
        return turns

    def _conditioned_on_row(self, x: Floats) -> Floats:
        if self.imputation and self.imputation.relations:
            self.imputation.relations.reconcile(x, self.unknown > 0)
        return x
