"""The quantile function of a density that is known only up to a constant, as a table."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from dubito.common.array_api import elementwise
from dubito.common.arrays import Floats, Tensor

SCORES = np.linspace(-12, 12, 8193)  # These are the normal scores at which it is tabulated.
_LEAST, _MOST, _CELLS = 1e-20, 1e12, 2**16
_MOST_IN_LAST_DECADE = 1e-3


def tabulate(log_density: Callable[[Tensor], Tensor]) -> Floats:
    """Return the quantile at Φ(z) for each z in `SCORES`.

    The density is integrated on a geometric grid, and again with the first quantiles added to that
    grid, which resolves a narrow peak away from zero.
    """
    sizes = np.geomspace(_LEAST, _MOST, _CELLS)
    grid = np.concatenate([-sizes[::-1], sizes])
    return _quantiles(log_density, np.union1d(grid, _quantiles(log_density, grid)))


def _quantiles(log_density: Callable[[Tensor], Tensor], edges: Floats) -> Floats:
    middles = (edges[1:] + edges[:-1]) / 2
    try:
        logs = elementwise(log_density, middles)
    except TypeError as error:
        raise ValueError(
            "The prior's log_density must take one weight and be written in jax.numpy. "
            f"It raised {type(error).__name__}."
        ) from error
    logs = np.where(np.isnan(logs) | (np.abs(middles) < _LEAST), -np.inf, logs)
    if not np.isfinite(logs.max()):
        raise ValueError(
            "The prior's log_density is nowhere finite, or is +inf at a weight other than 0. Give "
            "the log of a density that has a finite integral."
        )
    masses = np.exp(logs - logs.max()) * np.diff(edges)
    masses /= masses.sum()
    at_ends = (np.abs(middles) < 10 * _LEAST) | (np.abs(middles) > _MOST / 10)
    if masses[at_ends].sum() > _MOST_IN_LAST_DECADE:
        raise ValueError(
            "The prior's density is not integrable: its tails fall too slowly, or it rises too "
            "fast at 0. Check the sign of log_density, or add a term such as -(w / 10) ** 2."
        )
    # Each tail is summed from its own end, which keeps small probabilities precise.
    below, above = np.append(0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0)
    scores = np.sign(above - below) * ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5))
    return np.interp(SCORES, scores, edges)
