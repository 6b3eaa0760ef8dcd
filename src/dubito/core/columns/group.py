"""A label that related rows share. A term gives each label an effect."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Ints, Mask
from dubito.core.columns.base import GUESSES, Encoded
from dubito.core.columns.category import Category
from dubito.io.cells.labels import to_labels
from dubito.io.cells.text import name_rows


@dataclass(frozen=True)
class Group(Category):
    """A new group has the entry 0, as does a row with no label. Its guesses are 0 and below."""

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
        """For a new group's draws. They come from its label, or else from the row itself.

        Those of rows with no label are negative.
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
    if (empty := to_labels(values).isna().to_numpy() & needed).any():
        raise ValueError(
            f"The group column {name!r} has {name_rows(empty, None, np.full(len(empty), ''))}. "
            "Give each row a label to learn from; a row that stands alone can have its own."
        )
