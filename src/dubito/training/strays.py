"""Target values that owe nothing to their row, such as typing errors.

The default's noise follows any real tail, so only a value that is orders of magnitude out is left
out of the fit. It must lie beyond a gap that a Pareto tail cannot explain, and no input may single
out its row as a large one.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import betainc

from dubito.common import notes
from dubito.common.arrays import Floats, Mask
from dubito.core.columns.number import fences
from dubito.io.cells.text import name_rows

_DOUBT = np.log(1000.0)  # the odds against the tail, from which a value is suspect
_LEAST_INDEX = 0.25  # of the tail; a normal's looks like that over a few hundred rows
_LEAST_GAP = 4.0  # a factor, for one value
_TENFOLD = 0.04  # with each such share of the rows the gap must be ten times as wide
_BY_CHANCE = 0.01  # that inputs single out rows which they have nothing to do with
_DEPTH, _MOST_ENDS = 2, 16


def strays(features: Callable[[], Floats], y: Floats, known: Mask) -> Mask:
    """Among the `known` values of one target. The features, (rows, count), are seldom needed."""
    found, rows = np.zeros(len(y), bool), np.flatnonzero(known)
    if (far := _beyond_the_tail(y[rows])).any():
        x, y = features()[rows], y[rows]
        for side in (far & (y > np.median(y)), far & (y < np.median(y))):
            found[rows[side & ~explained(x, side)]] = True
    return found


def warn_of_strays(names: tuple[str, ...], values: Floats) -> None:
    """`values` is (targets, rows), and NaN but for the outliers."""
    for name, own in zip(names, values, strict=True):
        if not np.isnan(own).all():
            notes.warn(
                f"The target {name!r} is {name_rows(~np.isnan(own), None, own)}, far from all that "
                "the inputs explain, so that was discounted as an error. Correct it or, if it is "
                "real, add the column that sets it apart, or name a likelihood."
            )


def _beyond_the_tail(y: Floats) -> Mask:
    """In a Pareto tail of index ξ, the gap below the k-th largest logarithm is exponential with
    the mean ξ / k (Rényi). Hill's estimate of ξ comes from the values under that gap.
    """
    distance = np.abs(y - np.median(y)) if len(y) else y
    logs = np.log(np.sort(distance[distance > 0])[::-1])
    if len(logs) < 8 or len(np.unique(y)) < 4:
        return np.zeros(len(y), bool)
    most, count = max(1, len(logs) // 10), max(4, len(logs) // 10)
    gaps = logs[:most] - logs[1 : most + 1]
    least = np.log(_LEAST_GAP) + np.log(10) * np.arange(most) / len(logs) / _TENFOLD
    for k in np.flatnonzero(gaps > least)[::-1] + 1:
        index = max(_LEAST_INDEX, np.mean(logs[k : k + count] - logs[k + count]))
        if count * np.log1p(k * gaps[k - 1] / index / count) > _DOUBT + 2 * np.log(k):
            return distance > np.exp((logs[k - 1] + logs[k]) / 2)
    return np.zeros(len(y), bool)


def explained(x: Floats, far: Mask) -> Mask:
    """The far rows that crowd into a corner of the inputs, or that have a wild input too."""
    found = np.zeros(len(x), bool)
    for feature in x.T if far.any() else []:
        low, high = fences(feature)
        found |= far & ((feature < low) | (feature > high))
    while (left := far & ~found).any() and (corner := _corner(x, left)).any():
        found |= left & corner
    return found


def _corner(x: Floats, far: Mask) -> Mask:
    """Of one input or two, if it holds more far rows than chance would put in any one tried."""
    inside, tries = np.ones(len(x), bool), 1
    for _ in range(_DEPTH):
        ranges = [
            own for k, feature in enumerate(x[inside].T) for own in _ranges(k, feature, far[inside])
        ]
        chances = [_chance(hits, rows, far) for *_, hits, rows in ranges]
        k, low, high, _, _ = ranges[int(np.argmin(chances))]
        inside, tries = inside & (low <= x[:, k]) & (x[:, k] <= high), tries * len(ranges)
        if min(chances) * tries < _BY_CHANCE:
            return inside
    return np.zeros(len(x), bool)


def _ranges(k: int, feature: Floats, far: Mask) -> Iterator[tuple[int, float, float, int, int]]:
    """Up to a far row's value, from it on, or at it: the ends, and its far rows and all rows."""
    every, own = np.sort(feature), np.sort(feature[far])
    values = np.unique(own[:: 1 + len(own) // _MOST_ENDS]).tolist()
    ends = [(-np.inf, v) for v in values] + [(v, np.inf) for v in values]
    ends += [(v, v) for v in values if np.sum(own == v) > 1]
    for low, high in ends:
        hits, rows = (
            int(a.searchsorted(high, "right") - a.searchsorted(low)) for a in (own, every)
        )
        yield k, low, high, hits, rows


def _chance(hits: int, rows: int, far: Mask) -> float:
    """That so many of the far rows, or more, would fall among so few rows."""
    return float(betainc(hits, np.count_nonzero(far) - hits + 1, rows / len(far)))
