"""Numbers that move together, while the target follows their small differences.

A network reaches such a difference only with large weights that cancel, which its prior dislikes
and its sampler is slow to find. So it is given the numbers decorrelated. That also magnifies
differences that are mere noise, so it is done only where a smooth fit gains by it.
"""

import numpy as np

from dubito.common.arrays import Floats, snap
from dubito.training.smooth_fit import can_judge, left_over

_MOST_ROWS = 20_000
_FLOOR = 0.003  # added to each direction's variance, so none is magnified over 18 times
_NONE, _NARROW = 1e-9, 0.1  # variances of a direction
_LEAST_GAIN = 0.015  # of the mean absolute error


def find_whitening(x: Floats, numbers: list[int], y: Floats) -> Floats | None:
    """The symmetric matrix to multiply the features by, if they gain. It mixes only `numbers`."""
    if len(numbers) < 2 or not can_judge(*x.shape):
        return None
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    x, y = snap(x[rows]), y[rows]
    variances, directions = np.linalg.eigh(np.cov(x[:, numbers].T))
    varies = variances > _NONE
    if not np.any(varies & (variances < _NARROW)):
        return None
    gains = np.where(varies, (variances + _FLOOR) ** -0.5, 1.0)
    matrix = np.eye(x.shape[1])
    matrix[np.ix_(numbers, numbers)] = directions * gains @ directions.T
    plain, whitened = (np.mean(np.abs(left_over(each, y))) for each in (x, x @ matrix))
    return matrix if whitened < (1 - _LEAST_GAIN) * plain else None
