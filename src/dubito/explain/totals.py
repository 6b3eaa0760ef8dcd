"""The sum of many rows' outcomes, overall or by segment.

Each draw predicts all rows, so the model's own error adds up where the noise averages away. The
rows are taken in the order of their segments, a slab at a time.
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
_CELLS, _SLAB = 2e7, 1024  # simulated outcomes, up to which there are the most sums; and rows
_WORLDS = 9  # for each draw, of the paths in time and of what new labels stand for


class Sums(NamedTuple):
    """Of some segments."""

    mean: Floats
    sd: Floats
    simulated: Floats  # (segments, sums)


def total(fitted: Fitted, X: Any, by: Any, level: float, outcome: Any) -> pd.DataFrame:
    checks.fraction("level", level)
    inputs, which = fitted.schema.encode(X), outcome_index(fitted.targets, outcome)
    codes, index = segments_of(X, by, len(inputs))
    roles = [own for own in fitted.schema.roles if own.role == "weight"]
    given = read_roles(roles, fitted.schema.select(X), np.ones((1, len(inputs)), bool))
    ends = [(1 - level) / 2, (1 + level) / 2]
    weight = given.get("weight", np.ones((1, len(inputs))))
    parts = [
        np.vstack([own.mean, own.sd, np.quantile(own.simulated, ends, 1, method="inverted_cdf")])
        for own in sums(fitted, inputs, codes, which, weight[0])
    ]
    found = pd.DataFrame(np.hstack(parts).T, index, ["mean", "sd", "lower", "upper"])
    found.attrs["outcome"] = outcome_title(fitted.targets, which)
    return found


def total_table(fitted: Fitted, X: Any, by: pd.DataFrame | None, level: float) -> pd.DataFrame:
    """For every target or class, with the segments' labels as its first columns."""
    targets, parts = fitted.targets, []
    for name in targets.outcomes:
        title = name if targets.classes is None else f"{targets.names[0]}_{name}"
        parts.append(total(fitted, X, by, level, name).add_prefix(f"{title}_"))
    found = pd.concat(parts, axis=1).reset_index(drop=True)
    return found if by is None else beside(parts[0].index.to_frame(), found)


def segments_of(X: Any, by: Any, rows: int) -> tuple[Ints, pd.Index]:
    """Each row's number among the segments. Rows with no label are a segment too."""
    if by is None or (isinstance(by, list) and not by):
        return np.zeros(rows, int), pd.Index(["total"])
    given = by if isinstance(by, list | tuple) else [by]
    if isinstance(by, pd.DataFrame):
        labels = by
    elif np.ndim(given[0]) > 1 or (len(given) > 1 and any(map(np.ndim, given))):
        raise ValueError("by has several lists of labels. Give them as one DataFrame.")
    elif np.ndim(given[0]) or (len(given) == rows and not _are_names(as_frame(X)[0], given)):
        own = given[0] if np.ndim(given[0]) else by
        labels = pd.DataFrame({getattr(own, "name", None) or "segment": pd.Series(own)})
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
    """Of each outcome times its weight, for the segments in order.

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
    worlds = [
        (
            posterior.paths_for(inputs, rng),
            inputs.independent(seed, missing=True) if is_joint else inputs,
        )
        for seed in range(min(repeats, _WORLDS) if is_joint else 1)
    ]
    begun: Any = 0.0  # of a segment that goes on from the slab before
    for start in range(0, len(order), _SLAB):
        rows = order[start : start + _SLAB]
        alone = posterior.distribution(inputs[rows])
        firsts, count = np.unique(codes[rows], return_index=True)[1], repeated[rows]
        factor = weight[rows] / count

        def summed(cells: Floats, firsts: Ints = firsts) -> Floats:
            return np.add.reduceat(cells, firsts, axis=-1)

        found = []
        for fields_of, world in worlds:
            given = replace(world[rows], fields=fields_of(rows))
            each = posterior.distribution(given) if is_joint else alone
            mean = each.mean()[:, which]
            variance = np.broadcast_to(each.variance()[:, which], mean.shape)
            cells = [
                summed(weight[rows] * alone.mean()[:, which]),
                summed(weight[rows] * mean),
                summed(factor**2 * count * variance),
            ]
            for _ in range(-(-repeats // len(worlds))):
                if fitted.targets.classes is not None:
                    drawn = rng.binomial(count.astype(int), mean)
                else:  # this has the mean and the variance of a sum of so many outcomes
                    drawn = (count - count**0.5) * mean + count**0.5 * each.sample(rng)[:, which]
                cells.append(summed(factor * drawn))
            found.append(cells)
        parts = np.concatenate(found, axis=1)
        parts[..., 0] += begun
        goes_on = start + _SLAB < len(order) and codes[order[start + _SLAB]] == codes[rows[-1]]
        parts, begun = (parts[..., :-1], parts[..., -1]) if goes_on else (parts, 0.0)
        if parts.size:
            sd = np.sqrt(parts[1].var(axis=0) + parts[2].mean(axis=0))
            yield Sums(parts[0].mean(axis=0), sd, np.concatenate(parts[3:]).T)
