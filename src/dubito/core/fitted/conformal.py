"""Split-conformal intervals (Vovk et al., 2005; Lei et al., 2018).

A row's score is its distance from the predictive median, in units of the predictive spread on that
side. So the intervals keep their shape and their dependence on the inputs, and one set of scores
serves every level.
"""

import math

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.distributions.base import Support
from dubito.core.fitted.posterior import Posterior
from dubito.core.fitted.predictive import Predictive


def _spreads(distribution: Predictive, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Where a point mass holds the median and a side's quantile, the sd stands in for that side."""
    lower, median, upper = np.moveaxis(distribution.quantile([0.05, 0.5, 0.95]), -1, 0)
    each = zip(posterior.supports, posterior.usual_ranges, strict=True)
    whole, bounded = np.transpose([(a.whole, a != Support() or b != a[:2]) for a, b in each])
    least = np.where(whole, 0.5, np.finfo(float).tiny)
    stand_in = np.maximum(distribution.std * (bounded & ~whole), least)
    below, above = (
        np.where(d > 0, np.maximum(d, least), stand_in) for d in (median - lower, upper - median)
    )
    return median, below, above


def scores(distribution: Predictive, y: Floats, posterior: Posterior) -> Floats:
    """(rows, targets), sorted down each column, with missing ones last. `y` is (targets, rows)."""
    median, below, above = (part.reshape(y.T.shape) for part in _spreads(distribution, posterior))
    return np.sort(np.maximum((median - y.T) / below, (y.T - median) / above), axis=0)


def interval(distribution: Predictive, known: Floats, level: float, posterior: Posterior) -> Floats:
    counts = np.sum(~np.isnan(known), axis=0)
    needed = math.ceil(level / (1 - level) - 1e-9)
    if counts.min() < needed:
        raise ValueError(
            f"A guaranteed {level * 100:g}% interval needs at least {needed} calibration rows, "
            f"and there were {counts.min()}. Calibrate on more rows, or lower the level."
        )
    ranks = np.ceil((counts + 1) * level - 1e-9).astype(int)
    factor = known[ranks - 1, np.arange(len(ranks))]
    median, below, above = _spreads(distribution, posterior)
    lower, upper = median - factor * below, median + factor * above
    low, high, whole = np.transpose([own[:3] for own in posterior.supports])
    least, most = np.transpose(posterior.usual_ranges)  # a guessed end holds where it did before
    if np.any((least != low) | (most != high)):
        first, last = np.moveaxis(distribution.quantile([0.05, 0.95]), -1, 0)
        low, high = np.where(first < least, low, least), np.where(last > most, high, most)
    ends = (
        np.where(whole, np.ceil(lower - 1e-9), lower),
        np.where(whole, np.floor(upper + 1e-9), upper),
    )
    return np.stack([np.clip(end, low, high) for end in ends], axis=-1)
