"""Split-conformal intervals (Vovk et al., 2005; Lei et al., 2018).

A row's score is its distance from the predictive median, in units of the predictive spread on that
side. So the intervals keep their shape and their dependence on the inputs, and one set of scores
serves every level.
"""

import math

import numpy as np

from dubito.common.arrays import Floats
from dubito.fitted.predictive import Predictive


def _spreads(distribution: Predictive, discrete: bool) -> tuple[Floats, Floats, Floats]:
    lower, median, upper = np.moveaxis(distribution.quantile([0.05, 0.5, 0.95]), -1, 0)
    least = 0.5 if discrete else np.finfo(float).tiny
    return median, np.maximum(median - lower, least), np.maximum(upper - median, least)


def scores(distribution: Predictive, y: Floats, discrete: bool) -> Floats:
    """(rows, targets), sorted down each column, with missing ones last. `y` is (targets, rows)."""
    median, below, above = (part.reshape(y.T.shape) for part in _spreads(distribution, discrete))
    return np.sort(np.maximum((median - y.T) / below, (y.T - median) / above), axis=0)


def interval(distribution: Predictive, known: Floats, level: float, discrete: bool) -> Floats:
    counts = np.sum(~np.isnan(known), axis=0)
    needed = math.ceil(level / (1 - level) - 1e-9)
    if counts.min() < needed:
        raise ValueError(
            f"A guaranteed {level * 100:g}% interval needs at least {needed} calibration rows, "
            f"and there were {counts.min()}. Calibrate on more rows, or lower the level."
        )
    ranks = np.ceil((counts + 1) * level - 1e-9).astype(int)
    factor = known[ranks - 1, np.arange(len(ranks))]
    median, below, above = _spreads(distribution, discrete)
    lower, upper = median - factor * below, median + factor * above
    if discrete:
        lower, upper = np.maximum(np.ceil(lower - 1e-9), 0), np.floor(upper + 1e-9)
    return np.stack([lower, upper], axis=-1)
