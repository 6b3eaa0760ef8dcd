"""Choose the few known levels that stand for a new one, evenly over the levels' effects."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.columns.base import GUESSES
from dubito.core.columns.category import Category
from dubito.core.fitted.posterior import Posterior
from dubito.core.table.schema import Schema
from dubito.training.table import Training

_DRAWS = 64


def with_typical_levels(posterior: Posterior, table: Training) -> Schema:
    """Any few of many levels would differ from the rest by a fifth of the levels' sd."""
    schema, few = table.schema, posterior.thinned(_DRAWS)
    changed = {}
    for column, own in schema.of_kind(Category):
        if column not in schema.groups and not column.table and len(column.levels) > GUESSES:
            inputs = table.inputs(np.zeros(len(column.levels), int))
            inputs.values[:, own.start] = np.arange(1, len(column.levels) + 1)
            inputs.values[column.entries - 1 :, own.start] = 0
            effects = few.map_rows(lambda each, _: each.mean().mean(axis=0), inputs)
            changed[column.name] = column.ranked(_along_the_widest(effects))
    return replace(schema, columns=tuple(changed.get(own.name, own) for own in schema.columns))


def _along_the_widest(effects: Floats) -> Floats:
    """Of (outcomes, levels)."""
    centred = np.nan_to_num(effects - effects.mean(axis=1, keepdims=True))
    return np.asarray(np.linalg.svd(centred, full_matrices=False)[2][0])
