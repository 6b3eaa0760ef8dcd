"""Which inputs matter, and how."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.core.fitted.fitted import Fitted
from dubito.core.table.inputs import Inputs

_ROWS, _DRAWS = 100, 100


def bands(draws: Floats, level: float) -> dict[str, Floats]:
    checks.fraction("level", level)
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def relevance(fitted: Fitted, level: float) -> pd.DataFrame:
    used = pd.DataFrame(bands(fitted.relevance, level), [c.name for c in fitted.schema.used])
    names = pd.Index([column.name for column in fitted.schema.columns], name="column")
    return used.reindex(names, fill_value=0.0)


def partial_dependence(fitted: Fitted, inputs: Inputs, column: Any, level: float) -> pd.DataFrame:
    schema = fitted.schema
    chosen, features = schema.find(column)
    name = chosen.name
    if not len(grid := chosen.grid()):
        raise ValueError(f"The text {name!r} has no values to vary over. Use explain or contrast.")
    if schema.decorrelated and features.start in schema.number_features:
        notes.note(
            f"This table's numbers move together, so varying {name!r} alone can leave the data "
            "far behind. Where the band is wide, the curve says nothing."
        )
    rows = inputs[np.random.default_rng(0).permutation(len(inputs))[:_ROWS]]
    unknown = rows.unknown & ~np.isin(
        range(rows.values.shape[1]), range(features.start, features.stop)
    )
    posterior, curves = fitted.posterior.thinned(_DRAWS).for_rows(len(rows) * len(grid)), []
    for encoded in chosen.encode(grid).features:
        values = rows.values.copy()
        values[:, features] = encoded
        each = posterior.distribution(replace(rows, values=values, unknown=unknown))
        curves.append(each.mean().mean(axis=-1))
    draws, outcomes = np.stack(curves, axis=-1), fitted.targets.outcomes
    table = pd.DataFrame({key: part.ravel() for key, part in bands(draws, level).items()})
    table.insert(0, "value", np.tile(grid.to_numpy(), len(outcomes)))
    table.insert(0, "outcome", np.repeat(outcomes, len(grid)))
    return table.rename_axis(columns=name)
