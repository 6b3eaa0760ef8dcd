"""Summaries that do not repeat a value which only a few training rows have."""

import math
from typing import Any

import numpy as np

from dubito.common.arrays import Floats

FEW_ROWS = 10  # a label or a value is rare if fewer rows share it


def blurred(chosen: Floats, values: Floats, weight: Floats | float = 1.0) -> Floats:
    """Move those of the `chosen` values that are rare among all `values` (microaggregation).

    Neighbouring rare values are averaged in pairs, and each is then interpolated by its rank
    between those means and the common values. That keeps the order and any even spacing, and
    commutes with a change of units. Values beyond the chosen ones play no part, since they may be
    wild. In a small table, a value is common if a twentieth of the rows have it, and three or more.
    """
    rows = np.broadcast_to(np.maximum(weight, 1), values.shape)
    inside = (chosen.min() <= values) & (values <= chosen.max())
    levels, places = np.unique(values[inside], return_inverse=True)
    if len(levels) == 1:
        return chosen
    is_rare = np.bincount(places, rows[inside]) < np.clip(rows.sum() / 20, 3, FEW_ROWS)
    pairs = np.flatnonzero(is_rare[:-1] & is_rare[1:]) + 0.5
    ranks: Floats = np.unique(np.concatenate([np.flatnonzero(~is_rare), pairs[::2], pairs[-1:]]))
    anchors = np.interp(ranks, np.arange(len(levels)), levels)
    return np.interp(np.searchsorted(levels, chosen), ranks, anchors)


def rounded_outwards(low: float, high: float) -> dict[str, Any]:
    """Widen a range until each end has two significant digits, or its length has."""

    def down(end: float) -> float:
        if not 0 < (size := min(abs(end), high - low)) < math.inf:
            return end
        digits = 1 - math.floor(math.log10(size))
        nearest = round(end, digits)
        return nearest if nearest <= end else round(nearest - 10.0**-digits, digits)

    return {"low": down(low), "high": -down(-high)}
