"""What stands in for a value that a fit cannot read: a missing number, or a new label."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, gammaln

from dubito.common.arrays import Floats, Ints
from dubito.data.bounds import EXACT
from dubito.data.columns.base import GUESSES, Column
from dubito.data.columns.category import Category
from dubito.data.schema import Schema
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_EVEN_ROWS = 30  # with so many, half of the draws impute a value that is missing at random
_LEAST_SHARE = 1e-3  # an imputation for no draw, which still fills in a number's conditional mean
_RANKING_DRAWS = 64


def with_imputed_shares(schema: Schema, posterior: Posterior, table: TrainingTable) -> Schema:
    """Decide for each column how far to impute a missing value, and how far to learn what it means.

    Imputation needs no rows, and is right if values are missing at random. What the model learns
    from the rows that lack the value is right in any case, but only once there are enough of them.
    So the share of the draws that impute is the probability of the first, and it fades as those
    rows grow.

    In `schema`, all draws impute.
    """
    changed, few = {}, posterior.thinned(50)
    for column, features in schema.of_kind(Column):
        if not column.missing:
            continue
        rows = np.flatnonzero(table.x[:, features.stop - 1] > 0)
        count = table.weight[0, rows].sum() if table.counted else len(rows)
        if (share := 1 / (1 + (count / _EVEN_ROWS) ** 2)) > _LEAST_SHARE:
            unknown = np.zeros(table.x[rows].shape)
            unknown[:, features] = 1
            inputs = replace(table.inputs(rows), unknown=unknown, imputation=schema.imputation)
            share *= _chance_of_random(_residuals(few.distribution(inputs), table, rows))
        changed[column.name] = replace(column, imputed=max(float(share), _LEAST_SHARE))
    return replace(schema, columns=tuple(changed.get(c.name, c) for c in schema.columns))


def _residuals(each: Any, table: TrainingTable, rows: Ints) -> Floats:
    """Return standardised residuals, (outcomes, rows), with NaN where a value is not known."""
    means, y = each.mean(), table.y[:, rows]
    if table.targets.classes is not None:
        y = (y == np.arange(means.shape[1])[:, None])[1:]
        means = means[:, 1:]
        return (y - (mean := means.mean(axis=0))) / np.sqrt(mean * (1 - mean) + 1e-3)
    is_exact = table.fields["side"][:, rows] == EXACT if "side" in table.fields else True
    sd = np.sqrt(means.var(axis=0) + each.variance().mean(axis=0))
    return np.where(is_exact, (y - means.mean(axis=0)) / sd, np.nan)


def _chance_of_random(residuals: Floats) -> float:
    """Return the posterior probability that the residuals are standard normal.

    The prior odds are 9 to 1. Under the alternative the variance is inverse gamma (2, 2), and
    the mean has that variance.
    """
    count = np.isfinite(residuals).sum(axis=1)
    total, squares = (np.nansum(residuals**power, axis=1) for power in (1, 2))
    shape, scale = 2 + count / 2, 2 + (squares - total**2 / (1 + count)) / 2
    free = gammaln(shape) - shape * np.log(scale) + 2 * np.log(2) - np.log1p(count) / 2
    return float(expit(np.log(9) + np.min(-squares / 2 - free)))


def with_typical_levels(posterior: Posterior, table: TrainingTable) -> Schema:
    """Choose the levels that stand for an unseen label, as quantiles of the levels' effects.

    A random few of many levels would differ from the rest by a fifth of the levels' sd.
    """
    schema, few = table.schema, posterior.thinned(_RANKING_DRAWS)
    changed = {}
    for column, features in schema.of_kind(Category):
        if column not in schema.groups and column.is_embedded and len(column.levels) > GUESSES:
            inputs = table.inputs(np.zeros(len(column.levels), int))
            inputs.values[:, features.start] = np.arange(1, len(column.levels) + 1)
            inputs.values[column.entries - 1 :, features.start] = 0
            effects = few.map_rows(lambda each, _: each.mean().mean(axis=0), inputs)
            changed[column.name] = column.ranked(_principal_scores(effects))
    return replace(schema, columns=tuple(changed.get(c.name, c) for c in schema.columns))


def _principal_scores(effects: Floats) -> Floats:
    """Return each level's score on the first principal component of (outcomes, levels)."""
    centred = np.nan_to_num(effects - effects.mean(axis=1, keepdims=True))
    return np.asarray(np.linalg.svd(centred, full_matrices=False)[2][0])
