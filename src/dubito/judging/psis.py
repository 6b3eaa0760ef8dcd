"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for all rows at once.

It is on NumPy, so that it needs neither ArviZ nor compilation. The tests hold it to ArviZ's.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from dubito.common.arrays import Floats


def reliable_k(draws: int) -> float:
    """The largest Pareto k at which so many draws still give a sound estimate."""
    return float(min(1 - 1 / np.log10(max(draws, 2)), 0.7))


def smoothed_log_weights(
    log_ratios: Floats, efficiency: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """From (draws, rows), return normalised log weights and each row's Pareto shape k.

    `efficiency` is each row's effective sample size over the draws. Less takes a longer tail.
    """
    draws, rows = log_ratios.shape
    tails = np.broadcast_to(np.ceil(np.minimum(draws / 5, 3 * np.sqrt(draws / efficiency))), rows)
    weights, k = np.empty((draws, rows)), np.empty(rows)
    for tail in np.unique(tails):
        weights[:, tails == tail], k[tails == tail] = _smoothed(
            log_ratios[:, tails == tail], int(tail)
        )
    return weights, k


def _smoothed(log_ratios: Floats, tail: int) -> tuple[Floats, Floats]:
    shifted = log_ratios - log_ratios.max(axis=0)
    if tail < 5:
        return log_softmax(shifted, axis=0), np.full(shifted.shape[1], np.inf)
    order = np.argsort(shifted, axis=0)[-tail - 1 :]
    top = np.exp(np.maximum(np.take_along_axis(shifted, order, axis=0), -700))
    with np.errstate(all="ignore"):
        k, sigma = _fit_pareto(top[1:] - top[0])
        levels = (np.arange(tail)[:, None] + 0.5) / tail
        smooth = np.log(top[0] + sigma * np.expm1(-k * np.log1p(-levels)) / k)
    fitted = np.isfinite(smooth).all(axis=0)
    smooth = np.where(fitted, np.minimum(smooth, 0), np.log(top[1:]))
    np.put_along_axis(shifted, order[1:], smooth, axis=0)
    # A tail that cannot be fitted is either flat, which is harmless, or a few huge ratios.
    return log_softmax(shifted, axis=0), np.where(fitted, k, np.where(top[0] > 0.5, 0, np.inf))


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens's (2009) estimate from sorted values, with a weak prior at k = 0.5."""
    count = len(excess)
    grid = np.arange(1, 31 + int(count**0.5))[:, None]
    quartile = excess[int(count / 4 + 0.5) - 1]
    theta = 1 / excess[-1] + (1 - np.sqrt(len(grid) / (grid - 0.5))) / (3 * quartile)
    shapes = np.log1p(-theta[:, None] * excess).mean(axis=1)
    weights = softmax(count * (np.log(-theta / shapes) - shapes - 1), axis=0)
    best = np.sum(weights * theta, axis=0)
    k = np.log1p(-best * excess).mean(axis=0)
    return (count * k + 5) / (count + 10), -k / best
