"""How much each input column matters to the function, whatever the weights look like."""

import numpy as np

from dubito.common.arrays import Floats
from dubito.model.pointwise import function_of
from dubito.model.posterior import Posterior
from dubito.tables.inputs import Inputs
from dubito.tables.schema import Schema

_DRAWS = 40
_MOST_ROWS, _LEAST_ROWS = 200, 24
_BUDGET = 2e6  # rows x columns x features


def relevance_draws(posterior: Posterior, x: Floats, y: Floats, schema: Schema) -> Floats:
    """(draws, columns): Jansen's total effect, as a share of the target's standard deviation.

    That is √(½ E[(f(x) - f(x'))²]), where x' takes the column from another row. For classes, f is
    the probabilities and the target is the class's indicator.
    """
    rng, columns = np.random.default_rng(0), schema.slices
    count = int(np.clip(_BUDGET / (x.shape[1] * max(1, len(columns))), _LEAST_ROWS, _MOST_ROWS))
    base, other = (x[np.resize(rng.permutation(len(x)), count)] for _ in range(2))
    few = posterior.thinned(_DRAWS)
    before = function_of(few, few.outputs(Inputs(base)))
    if len(y) == before.shape[1]:
        variance = np.maximum(np.nanvar(y, axis=1), (1e-3 * posterior.units.scale[:, 0]) ** 2)
    else:
        shares = np.bincount(y[0].astype(int)) / y.shape[1]
        variance = np.full(before.shape[1], np.sum(shares * (1 - shares)) / before.shape[1])
    effects = np.zeros((few.size, len(columns)))
    for index, features in enumerate(columns):
        mixed = base.copy()
        mixed[:, features] = other[:, features]
        if schema.collinear:
            made_up = np.zeros(mixed.T.shape, bool)
            made_up[features] = True
            schema.collinear.reconcile(mixed.T, made_up)
        change = function_of(few, few.outputs(Inputs(mixed))) - before
        effects[:, index] = np.sqrt(np.mean(change**2 / variance[:, None], axis=(1, 2)) / 2)
    return effects
