"""The continuous ranked probability score of a pool, and coverage by the randomised PIT."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.fitted.pool import Pool
from dubito.core.fitted.recalibration import recalibrated

_MOST_TERMS = 600
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


def crps(pool: Pool, y: Floats) -> Floats:
    return (_of_counts if pool.each.support.whole else _by_quadrature)(pool, y)


def _by_quadrature(pool: Pool, y: Floats) -> Floats:
    """∫ (F(x) - 1[x ≥ y])² dx, by Gauss-Legendre quadrature.

    The closed form for normal mixtures costs the square of the draws. The substitution
    x = median + s · sinh(t) resolves the peak and the tails alike, and the panels end at the
    jumps.
    """
    lower, upper = pool.quantile(0.25), pool.quantile(0.75)
    center, s = (lower + upper) / 2, np.where(upper > lower, upper - lower, pool.sd)
    reach = np.arcsinh(np.clip(40 * pool.sd / s, 10, 1e9))
    jump = np.arcsinh((y - center) / s)
    inside = np.clip(jump, -reach, reach)
    low, high, _, atoms = pool.each.support
    kinks = [
        *atoms,
        *(end for end in (low, high) if np.isfinite(end).all() and not np.isin(end, atoms).all()),
    ]
    kinks_at = (np.clip(np.arcsinh((kink - center) / s), -reach, reach) for kink in kinks)
    edges = np.sort([-reach, -np.ones_like(s), inside, np.ones_like(s), reach, *kinks_at], axis=0)
    total = s * np.abs(np.sinh(jump) - np.sinh(inside))
    for start, end in pairwise(edges):
        half = (end - start) / 2
        for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
            t = start + half * (1 + node)
            cdf = recalibrated(pool.rough_cdf(center + s * np.sinh(t)), pool.coverages)
            gap = cdf - (t >= inside)
            total = total + weight * half * s * np.cosh(t) * gap**2
    return total


def _of_counts(pool: Pool, y: Floats) -> Floats:
    """Summed count by count where there are few; a wide distribution is nearly continuous."""
    (low, high, _, _), reach = pool.each.support, 15 * pool.sd + 10
    first = np.full(y.shape, low) if np.isfinite(low) else np.floor(pool.moments[0] - reach)
    terms = np.max(np.minimum(pool.moments[0] + reach, high + 1) - first, axis=0)
    few, scores = terms < _MOST_TERMS, np.empty(y.shape)
    if not few.all():
        scores[:, ~few] = _by_quadrature(pool.of_rows(~few), y[:, ~few])
    if few.any():
        own = pool.of_rows(few).whole_cdfs(first[:, few])
        cdfs = (recalibrated(cdf, pool.coverages) for cdf in own)
        scores[:, few] = _summed_crps(cdfs, (y - first)[:, few], int(terms[few].max()))
    return scores


def _summed_crps(cdfs: Iterator[Floats], y: Floats, terms: int) -> Floats:
    """From the CDF at 0, 1, 2 and so on, with y counted from the same origin."""
    total = np.maximum(y - terms, 0) + np.maximum(-y, 0)
    for value, cdf in zip(range(terms), cdfs, strict=False):
        below = np.clip(y - value, 0, 1)  # how much of [value, value + 1) lies below y
        total += below * cdf**2 + (1 - below) * (1 - cdf) ** 2
    return total


def share_below(before: Floats, after: Floats, level: Floats | float) -> Floats:
    """The chance that a randomised PIT, uniform between the CDF's limits, is below the level."""
    return np.clip((level - before) / np.maximum(after - before, 1e-300), 0, 1)


def share_inside(limits: Floats, level: float) -> Floats:
    """The same for a central interval. A row on a point mass may count in part."""
    before, after = limits
    return share_below(before, after, (1 + level) / 2) - share_below(before, after, (1 - level) / 2)
