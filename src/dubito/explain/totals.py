"""The predictive distribution of the sum of many rows' outcomes, overall or by segment.

Each draw predicts all rows, so epistemic error adds up while the noise averages away. The rows are
processed in the order of their segments, a slab at a time.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.data.inputs import Inputs
from dubito.data.roles import read_roles
from dubito.io.frames import as_frame, find_columns
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import outcome_index, outcome_title
from dubito.prediction.table import beside

_MOST_SUMS, _LEAST_SUMS = 4000, 600  # that are simulated for each segment
_CELLS = 2e7  # the simulated outcomes, beyond which fewer sums are simulated
_SLAB = 1024  # rows at a time
_SCENARIOS = 9  # the most paths in time, and imputations of unknown values, for each draw


class Sums(NamedTuple):
    """The mean, sd and simulations of the totals of consecutive segments."""

    mean: Floats
    sd: Floats
    simulated: Floats  # (segments, sums)


def total(fitted: Fitted, X: Any, by: Any, level: float, outcome: Any) -> pd.DataFrame:
    """Return the mean, sd and prediction interval of each segment's total."""
    checks.fraction("level", level)
    inputs, which = fitted.schema.encode(X), outcome_index(fitted.targets, outcome)
    codes, index = segments_of(X, by, len(inputs))
    roles = [column for column in fitted.schema.roles if column.role == "weight"]
    given = read_roles(roles, fitted.schema.select(X), np.ones((1, len(inputs)), bool))
    ends = [(1 - level) / 2, (1 + level) / 2]
    weight = given.get("weight", np.ones((1, len(inputs))))
    parts = [
        np.vstack([part.mean, part.sd, np.quantile(part.simulated, ends, 1, method="inverted_cdf")])
        for part in sums(fitted, inputs, codes, which, weight[0])
    ]
    table = pd.DataFrame(np.hstack(parts).T, index, ["mean", "sd", "lower", "upper"])
    table.attrs["outcome"] = outcome_title(fitted.targets, which)
    return table


def total_table(fitted: Fitted, X: Any, by: pd.DataFrame | None, level: float) -> pd.DataFrame:
    """Return the totals of every target or class, with the segments' labels as first columns."""
    targets, parts = fitted.targets, []
    for name in targets.outcomes:
        title = name if targets.classes is None else f"{targets.names[0]}_{name}"
        parts.append(total(fitted, X, by, level, name).add_prefix(f"{title}_"))
    table = pd.concat(parts, axis=1).reset_index(drop=True)
    return table if by is None else beside(parts[0].index.to_frame(), table)


def segments_of(X: Any, by: Any, rows: int) -> tuple[Ints, pd.Index]:
    """Return each row's segment number, and the segments' labels. Unlabelled rows form one too."""
    if by is None or (isinstance(by, list) and not by):
        return np.zeros(rows, int), pd.Index(["total"])
    given = by if isinstance(by, list | tuple) else [by]
    if isinstance(by, pd.DataFrame):
        labels = by
    elif np.ndim(given[0]) > 1 or (len(given) > 1 and any(map(np.ndim, given))):
        raise ValueError("by has several lists of labels. Give them as one DataFrame.")
    elif np.ndim(given[0]) or (len(given) == rows and not _are_names(as_frame(X)[0], given)):
        values = given[0] if np.ndim(given[0]) else by
        labels = pd.DataFrame({getattr(values, "name", None) or "segment": pd.Series(values)})
    else:
        frame = as_frame(X)[0]
        names = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in given]
        labels = frame[list(dict.fromkeys(find_columns(frame.columns, names)))]
    if len(labels) != rows:
        raise ValueError(f"by has {len(labels):,} labels for {rows:,} rows. Give one for each.")
    is_indexed = isinstance(X, pd.DataFrame) and isinstance(by, pd.Series | pd.DataFrame)
    if is_indexed and X.index.is_unique and X.index.isin(by.index).all():
        labels = labels.loc[X.index]
    groups = labels.reset_index(drop=True).groupby(list(labels), dropna=False, observed=True)
    return groups.ngroup().to_numpy(), groups.size().index


def _are_names(frame: pd.DataFrame, given: Any) -> bool:
    return len(set(given)) == len(given) and set(given) <= set(frame.columns)


def sums(fitted: Fitted, inputs: Inputs, codes: Ints, which: int, weight: Floats) -> Iterator[Sums]:
    """Yield the weighted totals of the segments, in order.

    A frequency stands for that many independent outcomes, and any other weight multiplies one.
    """
    repeated = fitted.repeats(weight)
    posterior, rng = fitted.posterior.for_rows(len(inputs)), np.random.default_rng(0)
    wanted = np.clip(_CELLS / len(inputs), _LEAST_SUMS, _MOST_SUMS)
    repeats, order = int(np.ceil(wanted / posterior.size)), np.argsort(codes, kind="stable")
    state_space = posterior.state_space
    is_joint = bool(
        inputs.unknown.any() or (state_space and state_space.reaches(inputs.values.T).any())
    )
    scenarios = [
        (
            posterior.paths_for(inputs, rng),
            inputs.independent(seed, missing=True) if is_joint else inputs,
        )
        for seed in range(min(repeats, _SCENARIOS) if is_joint else 1)
    ]
    carried: Any = 0.0  # the partial sums of a segment that continues from the last slab
    for start in range(0, len(order), _SLAB):
        rows = order[start : start + _SLAB]
        alone = posterior.distribution(inputs[rows])
        firsts, count = np.unique(codes[rows], return_index=True)[1], repeated[rows]
        factor = weight[rows] / count

        def summed(cells: Floats, firsts: Ints = firsts) -> Floats:
            return np.add.reduceat(cells, firsts, axis=-1)

        by_scenario = []
        for fields_of, scenario in scenarios:
            given = replace(scenario[rows], fields=fields_of(rows))
            each = posterior.distribution(given) if is_joint else alone
            mean = each.mean()[:, which]
            variance = np.broadcast_to(each.variance()[:, which], mean.shape)
            cells = [
                summed(weight[rows] * alone.mean()[:, which]),
                summed(weight[rows] * mean),
                summed(factor**2 * count * variance),
            ]
            for _ in range(-(-repeats // len(scenarios))):
                if fitted.targets.classes is not None:
                    drawn = rng.binomial(count.astype(int), mean)
                else:  # this has the mean and the variance of a sum of so many outcomes
                    drawn = (count - count**0.5) * mean + count**0.5 * each.sample(rng)[:, which]
                cells.append(summed(factor * drawn))
            by_scenario.append(cells)
        parts = np.concatenate(by_scenario, axis=1)
        parts[..., 0] += carried
        goes_on = start + _SLAB < len(order) and codes[order[start + _SLAB]] == codes[rows[-1]]
        parts, carried = (parts[..., :-1], parts[..., -1]) if goes_on else (parts, 0.0)
        if parts.size:
            sd = np.sqrt(parts[1].var(axis=0) + parts[2].mean(axis=0))
            yield Sums(parts[0].mean(axis=0), sd, np.concatenate(parts[3:]).T)
