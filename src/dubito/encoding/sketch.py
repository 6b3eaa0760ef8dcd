"""Which rows a model has learned from, kept so loosely that only many rows together are recognised.

It is a Bloom filter with one hash. A row that was not in training passes one time in nine or more
often, so it cannot confirm a guess at any one row.
"""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Mask
from dubito.encoding.copies import hashed
from dubito.encoding.schema import Schema

_LEAST_BYTES, _MOST_BYTES = 8, 2**17


class Sketch(NamedTuple):
    bits: np.ndarray  # of uint8
    twins: Floats  # (1,): the share of independent rows that are alike by chance

    @classmethod
    def of(cls, keys: np.ndarray) -> "Sketch":
        return cls(np.zeros(_LEAST_BYTES, np.uint8), np.zeros(1)).plus(keys, len(keys))

    def plus(self, keys: np.ndarray, rows: int) -> "Sketch":
        """With room for so many rows in all: between four and eight bits for each."""
        size = min(2 ** int(np.log2(rows)), _MOST_BYTES)
        bits = np.tile(np.unpackbits(self.bits), max(1, size // len(self.bits)))
        bits[keys % np.uint64(len(bits))] = 1
        alone = np.sum(np.unique_counts(keys).counts == 1) / len(keys)
        still_alone = (1 - self.twins) ** (rows / max(1, rows - len(keys)))  # among more rows
        return Sketch(np.packbits(bits), 1 - np.minimum(alone, still_alone))

    @property
    def chance(self) -> float:
        """That a new row passes for a known one."""
        return float(1 - (1 - np.unpackbits(self.bits).mean()) * (1 - self.twins[0]))

    def known(self, keys: np.ndarray) -> Mask:
        """The rows that may have been in training, if there are more than chance would give."""
        bits = np.unpackbits(self.bits)
        passing = bits[keys % np.uint64(len(bits))] > 0
        chance = self.chance
        slack = 3 * np.sqrt(chance * (1 - chance) / len(keys)) + 0.05 * (1 - chance)
        return passing & (passing.mean() > chance + slack)


def row_keys(schema: Schema, x: Floats, y: Floats) -> np.ndarray:
    """From the targets, and the features that each column had at the first fit."""
    kept = np.delete(np.arange(x.shape[1]), schema.later_features)
    key = hashed(np.nan_to_num(y.T).astype(np.float32))
    for salt, feature in enumerate(kept, 1):
        key += hashed(np.round(x[:, feature, None], 3), salt)
    return key
