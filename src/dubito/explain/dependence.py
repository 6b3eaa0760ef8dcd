"""How the prediction depends on inputs: partial dependence, and contrasts between settings."""

from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.data.columns.category import Category
from dubito.data.inputs import SEEDS, Inputs
from dubito.explain.relevance import bands
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import outcome_index, outcome_title

_ROWS, _DRAWS, _MOST_OF_A_PAIR = 100, 100, 15
_CANDIDATES, _COARSE, _FEW = 6, 5, 20  # in the search for a pair: columns, values, rows and draws
_CONTRAST_SLAB = 4096  # rows at a time


def partial_dependence(fitted: Fitted, inputs: Inputs, column: Any, level: float) -> pd.DataFrame:
    """Return the mean prediction and its credible band over a grid of one or two columns."""
    schema, given = fitted.schema, list(column) if isinstance(column, list | tuple) else [column]
    names = [schema.find(key)[0].name for key in given]
    if not len(names) == len(set(names)) in (1, 2):
        raise ValueError(f"Give one column, or a pair of different ones; not {column!r}.")
    for name in names:
        if schema.decorrelated and schema.find(name)[1].start in schema.number_features:
            notes.note(
                f"This table's numbers move together, so varying {name!r} alone can leave the data "
                "far behind. Where the band is wide, the curve says nothing."
            )
    grids = {name: _grid(fitted, name, _MOST_OF_A_PAIR if names[1:] else None) for name in names}
    draws, outcomes = (
        _dependence_draws(fitted, inputs, grids, _ROWS, _DRAWS),
        fitted.targets.outcomes,
    )
    keys = ["outcome", "value", "second_value"][: 1 + len(names)]
    table = pd.MultiIndex.from_product([outcomes, *grids.values()], names=keys).to_frame(False)
    table = table.assign(**{key: part.ravel() for key, part in bands(draws, level).items()})
    table.attrs["columns"] = names
    return table.rename_axis(columns=" and ".join(names))


def strongest_pair(fitted: Fitted, inputs: Inputs) -> tuple[str, str] | None:
    """Return the pair, among the most relevant columns, whose joint effect is least additive."""
    ranked = (fitted.schema.used[k] for k in np.argsort(-fitted.relevance.mean(axis=0)))
    names = [column.name for column in ranked if len(column.grid()) > 1 and not column.optional]

    def interaction(pair: tuple[str, str]) -> float:
        grids = {name: _grid(fitted, name, _COARSE) for name in pair}
        means = _dependence_draws(fitted, inputs, grids, _FEW, _FEW).mean(axis=0)
        means = means - means.mean(axis=1, keepdims=True)
        return float(np.mean((means - means.mean(axis=2, keepdims=True)) ** 2))

    return max(combinations(names[:_CANDIDATES], 2), key=interaction, default=None)


def _grid(fitted: Fitted, name: str, most: int | None) -> pd.Series:
    """Return the values over which to vary a column, and no more than `most` of them."""
    column = fitted.schema.find(name)[0]
    if not len(grid := column.grid()):
        raise ValueError(f"The text {name!r} has no values to vary over. Use explain or contrast.")
    if most is None or len(grid) <= most:
        return grid
    if isinstance(column, Category):
        return grid[grid.isin(column.levels[:most])]
    return grid.iloc[np.linspace(0, len(grid) - 1, most).round().astype(int)]


def _dependence_draws(
    fitted: Fitted, inputs: Inputs, grids: dict[str, pd.Series], rows: int, draws: int
) -> Floats:
    """Return draws of the partial dependence, with shape (draws, outcomes, *grids)."""
    some = inputs[np.random.default_rng(0).permutation(len(inputs))[:rows]]
    columns, places = zip(*map(fitted.schema.find, grids), strict=True)
    each = [
        c.encode(g.reset_index(drop=True)).features
        for c, g in zip(columns, grids.values(), strict=True)
    ]
    features, shape, by_point = np.r_[places], [len(encoded_grid) for encoded_grid in each], []
    unknown = some.unknown * ~np.isin(range(some.values.shape[1]), features)
    posterior = fitted.posterior.thinned(draws).for_rows(len(some) * int(np.prod(shape)))
    for encoded in product(*each):
        values = some.values.copy()
        values[:, features] = np.concatenate(encoded)
        varied = replace(some, values=values, unknown=unknown)
        means = posterior.distribution(varied).mean().mean(axis=-1)
        if unknown.any():  # in the band, missing values are imputed independently for each row
            apart = posterior.distribution(varied.independent(missing=True)).mean().mean(axis=-1)
            means = apart - apart.mean(axis=0) + means.mean(axis=0)
        by_point.append(means)
    return np.stack(by_point, axis=-1).reshape(*by_point[0].shape, *shape)


def contrast(fitted: Fitted, X_a: Any, X_b: Any, level: float, outcome: Any) -> pd.DataFrame:
    """Return the posterior of E[y | a] - E[y | b], by row, and of its mean as `attrs["average"]`.

    A table of one row is compared with every row of the other.
    """
    checks.fraction("level", level)
    which, a, b = outcome_index(fitted.targets, outcome), *map(fitted.schema.encode, (X_a, X_b))
    count = max(len(a), len(b))
    if {len(a), len(b)} - {1, count}:
        raise ValueError(
            f"The two tables have {len(a):,} and {len(b):,} rows. Give each row a partner, or "
            "give one table a single row."
        )
    index = getattr(X_a if len(a) == count else X_b, "index", None)
    a, b = (inputs[np.arange(count) % len(inputs)] for inputs in (a, b))
    if SEEDS in a.fields:  # two rows with no label are of one new group
        ours, theirs = a.fields[SEEDS], b.fields[SEEDS]
        unlabelled = (ours < 0) & (theirs < 0)
        b = replace(b, fields=b.fields | {SEEDS: np.where(unlabelled, ours, theirs)})
        groups = list(fitted.schema.coded_features[1])
        b.labels[:, groups] = np.where(unlabelled, a.labels[:, groups].T, b.labels[:, groups].T).T

    def difference(rows: slice) -> Floats:
        both = fitted.posterior.together(a[rows].followed_by(b[rows]))
        means = fitted.posterior.map_rows(lambda each, _: each.mean()[:, which], both)
        return np.subtract(*np.split(means, 2, axis=1))  # type: ignore[no-any-return]

    def summary(draws: Floats) -> pd.DataFrame:
        return pd.DataFrame(bands(draws, level) | {"p_greater": np.mean(draws > 0, axis=0)})

    parts, total = [], np.zeros((fitted.posterior.size, 1))
    for rows in (slice(first, first + _CONTRAST_SLAB) for first in range(0, count, _CONTRAST_SLAB)):
        parts.append(summary(draws := difference(rows)))
        total += draws.sum(axis=1, keepdims=True)
    table = pd.concat(parts, ignore_index=True)
    table = table.set_axis(index) if isinstance(index, pd.Index) else table
    table.attrs["outcome"] = outcome_title(fitted.targets, which)
    table.attrs["average"] = summary(total / count).iloc[0].to_dict()
    return table
