"""Hashes of rows, by which a model recognises its training data without keeping them."""

import hashlib
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common.array_api import look_up
from dubito.common.arrays import Floats, Ints, Mask

_LEAST_BYTES, _MOST_BYTES = 8, 2**17
_DIGEST_BITS, _RESOLUTION, _LARGEST_FEATURE = 28, 1021, 2**14


class BloomFilter(NamedTuple):
    """A Bloom filter of the training rows with one hash, so loose that it recognises only many rows
    together.

    Its false positive rate is one in nine or more, so it cannot confirm a guess at any one row.
    """

    bits: np.ndarray  # The bits, packed as uint8.
    twins: Floats  # The proportion of independent rows that are equal by chance, of shape (1,).

    @classmethod
    def of(cls, keys: np.ndarray) -> "BloomFilter":
        return cls(np.zeros(_LEAST_BYTES, np.uint8), np.zeros(1)).plus(keys, len(keys))

    def plus(self, keys: np.ndarray, rows: int) -> "BloomFilter":
        """Return the filter with those keys added, and 4 to 8 bits for each of `rows` rows."""
        size = min(2 ** int(np.log2(rows)), _MOST_BYTES)
        bits = np.tile(np.unpackbits(self.bits), max(1, size // len(self.bits)))
        bits[keys % np.uint64(len(bits))] = 1
        alone = np.sum(np.unique_counts(keys).counts == 1) / len(keys)
        still_alone = (1 - self.twins) ** (rows / max(1, rows - len(keys)))
        return BloomFilter(np.packbits(bits), 1 - np.minimum(alone, still_alone))

    @property
    def chance(self) -> float:
        """Return the false positive rate: the probability that a new row passes for a known one."""
        return float(1 - (1 - np.unpackbits(self.bits).mean()) * (1 - self.twins[0]))

    def known(self, keys: np.ndarray) -> Mask:
        """Return the rows that may have been in training, if more pass than would by chance."""
        bits = np.unpackbits(self.bits)
        passing = bits[keys % np.uint64(len(bits))] > 0
        chance = self.chance
        slack = 3 * np.sqrt(chance * (1 - chance) / len(keys)) + 0.05 * (1 - chance)
        return passing & (passing.mean() > chance + slack)


def row_keys(x: Floats, y: Floats) -> np.ndarray:
    """Return each row's key for a `BloomFilter`, from its targets and rounded features."""
    key = hashed(np.nan_to_num(y.T).astype(np.float32))
    for salt, feature in enumerate(x.T, 1):
        key += hashed(np.round(feature[:, None], 3), salt)
    return key


def hashed(values: Floats, salt: int = 0) -> np.ndarray:
    """Return a hash of each row of (rows, columns). Hashes of different salts may be added up."""
    key = np.full(len(values), salt, np.uint64)
    for column in values.T:
        key = scrambled(key) + (column + 0.0).astype(float).view(np.uint64)
    return scrambled(key)


def short_digest(x: Floats, bits: int) -> Floats:
    """Return a whole number below 2^bits for each row, from its features to three decimals.

    Each step is exact in float64, so an exported graph finds the same number. Many rows share a
    digest, so it cannot be turned back into one.
    """
    multipliers = (scrambled(np.arange(x.shape[-1])) >> (64 - _DIGEST_BITS)) / 2**_DIGEST_BITS
    parts = np.rint(np.clip(x, -_LARGEST_FEATURE, _LARGEST_FEATURE) * _RESOLUTION) * multipliers
    total = np.sum(parts - np.floor(parts), axis=-1)
    return np.floor((total - np.floor(total)) * 2**bits)


def digest_bits(count: int) -> int:
    """Return the length at which a new row matches one of so many digests once in 4,000 times."""
    return min(_DIGEST_BITS, count.bit_length() + 12)


def position_among(keys: Ints, digests: Floats) -> tuple[Ints, Mask]:
    """Return each digest's position among the sorted keys, and whether it is there."""
    index = np.searchsorted(keys[:-1], digests)
    return index, look_up(index, keys) == digests


def scrambled(values: np.ndarray) -> np.ndarray:
    """Return a pseudo-random 64-bit integer for each integer."""
    return pd.util.hash_array(values.astype(np.uint64) + np.uint64(1), categorize=False)


def fingerprint(x: Floats, y: Floats) -> str:
    """Return a hash of the encoded rows that have a target, whatever their order."""
    return digest(row_hashes(x, y))


def row_hashes(x: Floats, y: Floats) -> np.ndarray:
    """Return a hash of each row that has a target, with its features rounded to four decimals."""
    kept, columns = ~np.isnan(y).all(axis=0), chain((np.round(feature, 4) for feature in x.T), y)
    rounded = [np.nan_to_num(column[kept]).astype(np.float32) + 0.0 for column in columns]
    frame = pd.DataFrame(dict(enumerate(rounded)), copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def digest(hashes: np.ndarray) -> str:
    """Return the SHA-256 digest of the sorted hashes."""
    return hashlib.sha256(np.sort(hashes).tobytes()).hexdigest()
