"""Encoded rows, with the cells whose value is unknown."""

from dataclasses import dataclass, field, replace

import numpy as np

from dubito.backends.arrays import anywhere
from dubito.common.arrays import Floats, Ints, Tensor
from dubito.core.table.relations import Relations

SEEDS = "seeds"  # the field of new groups' draws, with a line for each grouping column
PATHS = "paths"  # of joint paths after the last training row, with a line for each output and draw
OFFSET = "offset"  # of what is known to be added to each output
LOOSER = "looser"  # of a factor of each target's noise


@dataclass(frozen=True)
class Inputs:
    """Each posterior draw fills a gap with another guess, so a gap widens the prediction."""

    values: Floats  # (rows, features)
    fields: dict[str, Floats] = field(default_factory=dict)  # each (targets or 1, rows)
    unknown: Tensor = None  # (rows, features); None if they are training rows
    guesses: Floats | None = None  # (guesses, features), or with a line for each row between
    relations: Relations | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Inputs":
        fields = {name: values[:, rows] for name, values in self.fields.items()}
        unknown = None if self.unknown is None else self.unknown[rows]
        return Inputs(self.values[rows], fields, unknown, self.guesses, self.relations)

    def followed_by(self, other: "Inputs") -> "Inputs":
        fields = {name: np.hstack([own, other.fields[name]]) for name, own in self.fields.items()}
        unknown = None if self.unknown is None else np.vstack([self.unknown, other.unknown])
        values = np.vstack([self.values, other.values])
        return replace(self, values=values, fields=fields, unknown=unknown)

    def guessed(self) -> Floats:
        """The values, with each column's gaps taking the guesses in turn."""
        if self.unknown is None or self.guesses is None:
            return self.values
        turns = (self.unknown.cumsum(axis=0) - 1) % len(self.guesses)
        return self._filled(np.take_along_axis(self.guesses, turns, axis=0))

    def versions(self) -> Floats:
        """(versions, features, rows): one for each guess, which the draws take in turn."""
        if self.guesses is None or not anywhere(self.unknown):
            return self.values.T[None]
        guesses = self.guesses.reshape(len(self.guesses), -1, self.values.shape[1])
        return self._filled(guesses).swapaxes(1, 2)

    def _filled(self, guesses: Floats) -> Floats:
        x = np.where(self.unknown, guesses, self.values)
        if self.relations:
            self.relations.reconcile(x, self.unknown)
        return x
