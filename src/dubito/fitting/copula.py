"""Several targets whose noise moves together: a Gaussian copula over their distributions."""

import numpy as np
from scipy.special import ndtr, ndtri

from dubito.common.arrays import Floats
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_MOST_ROWS, _DRAWS = 2000, 8
_ROUNDS, _AVERAGED = 80, 30
_LEAST_TAIL = 1e-6


def correlation(posterior: Posterior, table: TrainingTable) -> Floats | None:
    """Return the correlation of the training rows' normal scores, pooled over a few draws.

    A score that a missing value, a point mass or censoring leaves open is drawn given the others,
    and the correlation is then estimated anew (stochastic EM).
    """
    if (count := len(table.y)) < 2:
        return None
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(table.x))[:_MOST_ROWS]
    y, weight = np.nan_to_num(table.y[:, rows]), table.weight[:, rows]
    limits = posterior.thinned(_DRAWS).map_rows(
        lambda each, block: np.stack(np.broadcast_arrays(*each.cdf_limits(y[:, block]))),
        table.inputs(rows),
    )
    limits = np.where(weight > 0, limits, np.reshape([0, 1], (2, 1, 1, 1)))
    low, high = _score(limits).swapaxes(1, 2).reshape(2, count, -1)
    shares = np.resize(weight.max(axis=0), low.shape[1]) / limits.shape[1]
    scores, estimate, total = (low + high) / 2, np.eye(count), np.zeros((count, count))
    for turn in range(_ROUNDS):
        precision = np.linalg.inv(estimate)
        for k, free in enumerate(low < high):
            sd = precision[k, k] ** -0.5
            mean = scores[k, free] - precision[k] @ scores[:, free] * sd**2
            ends = low[k, free], high[k, free]
            levels = rng.uniform(*(ndtr((end - mean) / sd) for end in ends))
            scores[k, free] = np.clip(mean + sd * _score(levels), *ends)
        moments = scores * shares @ scores.T + np.eye(count)  # a prior worth one row
        estimate = moments / np.sqrt(np.outer(*[np.diag(moments)] * 2))
        total += estimate * (turn >= _ROUNDS - _AVERAGED)
    return total / _AVERAGED


def _score(levels: Floats) -> Floats:
    return ndtri(np.clip(levels, _LEAST_TAIL, 1 - _LEAST_TAIL))
