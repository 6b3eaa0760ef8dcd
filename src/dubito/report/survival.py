"""Scores and curves for a target whose rows may be censored. Ends are closed, as `Bounds.ends`."""

from typing import Any

import numpy as np

from dubito.common.arrays import Floats, Mask

_MOST_PAIRED_ROWS = 5000
_TIMES = 20


def kaplan_meier(times: Floats, happened: Mask, weight: Floats, at: Floats) -> Floats:
    """The share that lasts beyond each of `at` (Kaplan and Meier, 1958)."""
    moments, which = np.unique(times, return_inverse=True)
    at_risk = np.cumsum(np.bincount(which, weight)[::-1])[::-1]
    steps = np.cumprod(1 - np.bincount(which, weight * happened) / at_risk)
    return np.append(1.0, steps)[np.searchsorted(moments, at, "right")]


def observed_survival(low: Floats, high: Floats, weight: Floats, at: Floats) -> Floats:
    """Kaplan-Meier's curve; with rows censored in other ways, Turnbull's (1976)."""
    if np.all((low == high) | (high == np.inf)):
        return kaplan_meier(low, high < np.inf, weight, at)
    ends = np.append(low, high)
    edges = np.unique(np.quantile(ends[np.isfinite(ends)], np.linspace(0, 1, 300), method="lower"))
    cells = np.arange(len(edges) + 1)[:, None]
    allowed = 1.0 * (
        (np.searchsorted(edges, low) <= cells) & (cells <= np.searchsorted(edges, high))
    )
    masses = np.full(len(cells), 1 / len(cells))
    for _ in range(300):
        masses *= allowed @ (weight / (masses @ allowed)) / weight.sum()
    return 1 - np.append(0, np.cumsum(masses))[np.searchsorted(edges, at, "right")]


def concordance(low: Floats, high: Floats, weight: Floats, predicted: Floats) -> float:
    """Of the pairs whose order is known, the share predicted in that order (Harrell, 1982)."""
    rows = np.random.default_rng(0).permutation(len(low))[:_MOST_PAIRED_ROWS]
    known, own, weight = high[rows, None] < low[rows], predicted[rows], weight[rows]
    right, tied = (known & order(own[:, None], own) for order in (np.less, np.equal))
    pairs, right, tied = (
        np.einsum("i,ij,j", weight, part, weight) for part in (known, right, tied)
    )
    return float((right + tied / 2) / pairs) if pairs else np.nan


def grid(low: Floats, high: Floats, share: float = 0.8, count: int = _TIMES) -> Floats:
    """Evenly spaced, over the central share of the values on record."""
    ends = np.where(low == -np.inf, high, low), np.where(high == np.inf, low, high)
    first, last = np.quantile(ends, [(1 - share) / 2, (1 + share) / 2])
    return np.linspace(first, last, count)


def integrated_brier(low: Floats, high: Floats, weight: Floats, at: Floats, cdf: Floats) -> float:
    """Of Graf and others (1999); `cdf` is (times, rows).

    A row counts while its state is known, weighted by one over the chance of not yet being lost.
    """
    lost = high == np.inf
    times = np.where(lost, low, high)
    over, going = high <= at[:, None], low > at[:, None]
    kept = kaplan_meier(times, lost, weight, np.minimum(times, at[:, None]))
    counts = weight * (over | going) / np.maximum(kept, 1e-3)
    totals = np.maximum(counts.sum(axis=1), 1e-300)
    return float(np.mean(np.sum(counts * (cdf - over) ** 2, axis=1) / totals))


def censored_scores(distribution: Any, low: Floats, high: Floats, weight: Floats) -> list[dict]:
    """For each target; the arrays are (targets, rows)."""
    medians, counts = distribution.quantile(0.5).reshape(low.T.shape).T, weight > 0
    grids = np.array(
        [
            grid(a[k], b[k]) if k.any() else np.zeros(_TIMES)
            for a, b, k in zip(low, high, counts, strict=True)
        ]
    )
    cdf = np.array([distribution.cdf(at[None]).reshape(low.T.shape).T for at in grids.T])
    return [
        {
            "concordance": concordance(*own, medians[k, rows]),
            "integrated_brier": integrated_brier(*own, grids[k], cdf[:, k, rows]),
        }
        for k, rows in enumerate(counts)
        for own in [(low[k, rows], high[k, rows], weight[k, rows])]
    ]
