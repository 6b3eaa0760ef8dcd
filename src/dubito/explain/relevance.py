"""The global relevance of each input column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.prediction.fitted import Fitted
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_DRAWS = 40
_MOST_ROWS, _LEAST_ROWS = 200, 24
_BUDGET = 2e6  # rows x columns x features


def relevance_draws(posterior: Posterior, table: TrainingTable) -> Floats:
    """Return Jansen's total effect over the target's sd, with shape (draws, columns).

    That is √(½ E[(f(x) - f(x'))²]), where x' takes the column from another row. For classes, f is
    the probabilities and the target is the class's indicator.
    """
    x, schema = table.x, table.schema
    rng, columns = np.random.default_rng(0), schema.slices
    count = int(np.clip(_BUDGET / (x.shape[1] * max(1, len(columns))), _LEAST_ROWS, _MOST_ROWS))
    rows, others = (table.inputs(np.resize(rng.permutation(len(x)), count)) for _ in range(2))
    base, other = rows.values, others.values
    few = posterior.thinned(_DRAWS)
    before = few.distribution(rows).mean()
    least = (1e-3 * posterior.units.scale[:, 0]) ** 2
    variance = np.maximum(table.targets.variances(table.y), least)
    effects = np.zeros((few.size, len(columns)))
    for index, features in enumerate(columns):
        mixed = base.copy()
        mixed[:, features] = other[:, features]
        if schema.decorrelated and schema.relations:
            is_swapped = np.zeros(mixed.shape, bool)
            is_swapped[:, features] = True
            schema.relations.reconcile(mixed, is_swapped)
        change = few.distribution(replace(rows, values=mixed)).mean() - before
        effects[:, index] = np.sqrt(np.mean(change**2 / variance[:, None], axis=(1, 2)) / 2)
    return effects


def bands(draws: Floats, level: float) -> dict[str, Floats]:
    """Return the mean and the central credible interval over the first axis."""
    checks.fraction("level", level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def relevance(fitted: Fitted, level: float) -> pd.DataFrame:
    """Return each column's relevance with its credible interval. An unused column has 0."""
    used = pd.DataFrame(bands(fitted.relevance, level), [c.name for c in fitted.schema.used])
    names = pd.Index([column.name for column in fitted.schema.columns], name="column")
    return used.reindex(names, fill_value=0.0)
