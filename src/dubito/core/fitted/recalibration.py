"""A map from the levels of a posterior's central intervals to the shares that they really cover.

Where the noise is next to nothing, the draws' mean is nearer to the truth than their spread says,
and central intervals cover too much. No change of the noise mends that, so the CDF is passed
through the map that held-out rows show (Kuleshov, Fenner and Ermon, 2018).
"""

import numpy as np

from dubito.common.arrays import Floats


def recalibrated(cdf: Floats, coverages: Floats | None) -> Floats:
    """`cdf` is (..., targets, rows), and `coverages` (targets, levels), evenly from 0 to 1."""
    if coverages is None:
        return cdf
    levels, central = np.linspace(0, 1, coverages.shape[1]), 2 * cdf - 1
    each = [np.interp(abs(central[..., k, :]), levels, own) for k, own in enumerate(coverages)]
    return (1 + np.sign(central) * np.stack(each, axis=-2)) / 2


def nominal(q: float, coverages: Floats | None) -> Floats:
    """(targets, 1): the level of the posterior's own CDF that is recalibrated to q."""
    if coverages is None:
        return np.full((1, 1), q)
    levels = np.linspace(0, 1, coverages.shape[1])
    each = np.array([[np.interp(abs(2 * q - 1), own, levels)] for own in coverages])
    return (1 + np.sign(2 * q - 1) * each) / 2
