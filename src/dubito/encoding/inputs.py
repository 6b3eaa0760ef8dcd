"""Encoded rows, with the cells whose value is unknown."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.encoding.collinear import Collinear

SEEDS = "seeds"  # the field of new groups' draws, with a line for each grouping column


class Gap(NamedTuple):
    """Rows whose value in one column the model cannot know, and values it might have."""

    rows: Mask
    features: slice
    guesses: Floats  # (guesses, features)


@dataclass(frozen=True)
class Inputs:
    """Each posterior draw fills a gap with another guess, so a gap widens the prediction."""

    values: Floats  # (rows, features)
    gaps: tuple[Gap, ...] = ()
    collinear: Collinear | None = None
    fields: dict[str, Floats] = field(default_factory=dict)  # each (targets or 1, rows)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Inputs":
        gaps = tuple(gap._replace(rows=own) for gap in self.gaps if (own := gap.rows[rows]).any())
        fields = {name: values[:, rows] for name, values in self.fields.items()}
        return Inputs(self.values[rows], gaps, self.collinear, fields)

    def followed_by(self, other: "Inputs") -> "Inputs":
        """Both are of one schema, so a column's gaps have the same guesses in each."""
        gaps: dict[int, Gap] = {}
        for part, rows in ((self, slice(len(self))), (other, slice(len(self), None))):
            for gap in part.gaps:
                blank = gap._replace(rows=np.zeros(len(self) + len(other), bool))
                gaps.setdefault(gap.features.start, blank).rows[rows] = gap.rows
        fields = {name: np.hstack([own, other.fields[name]]) for name, own in self.fields.items()}
        return Inputs(
            np.vstack([self.values, other.values]), (*gaps.values(),), self.collinear, fields
        )

    def guessed(self) -> Floats:
        """The values, with the gaps taking the guesses in turn."""
        values = self.values.copy()
        for rows, features, guesses in self.gaps:
            values[rows, features] = guesses[np.arange(rows.sum()) % len(guesses)]
        return self._reconciled(values.T).T

    def versions(self) -> Floats:
        """(versions, features, rows): one for each guess, which the draws take in turn."""
        if not self.gaps:
            return self.values.T[None]
        x = np.repeat(self.values.T[None], len(self.gaps[0].guesses), axis=0)
        for rows, features, guesses in self.gaps:
            x[:, features, rows] = guesses[..., None]
        return self._reconciled(x)

    def _reconciled(self, x: Floats) -> Floats:
        if self.collinear:
            made_up = np.zeros(x.shape[-2:], bool)
            for rows, features, _ in self.gaps:
                made_up[features] = rows
            self.collinear.reconcile(x, made_up)
        return x
