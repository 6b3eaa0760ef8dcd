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
from dubito.core.fitted.fitted import Fitted
from dubito.core.fitted.outcomes import outcome_index, outcome_title
from dubito.core.fitted.predictions import beside
from dubito.core.table.inputs import Inputs
from dubito.io.frames import as_frame, find_columns

_MOST_SUMS, _LEAST_SUMS = 4000, 600  # that are simulated for each segment
_CELLS, _SLAB = 2e7, 1024  # simulated outcomes, up to which there are the most sums; and rows


class Sums(NamedTuple):
    """Of some segments."""

    mean: Floats
    sd: Floats
    simulated: Floats  # (segments, sums)


def total(fitted: Fitted, X: Any, by: Any, level: float, outcome: Any) -> pd.DataFrame:
    checks.fraction("level", level)
    inputs, which = fitted.schema.encode(X), outcome_index(fitted.targets, outcome)
    codes, index = segments_of(X, by, len(inputs))
    ends = [(1 - level) / 2, (1 + level) / 2]
    parts = [
        np.vstack([own.mean, own.sd, np.quantile(own.simulated, ends, 1, method="inverted_cdf")])
        for own in sums(fitted, inputs, codes, which, np.ones(len(inputs)))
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
    frame, given = as_frame(X)[0], by if isinstance(by, list | tuple) else [by]
    if isinstance(by, pd.DataFrame):
        labels = by
    elif any(map(np.ndim, given)) or (len(given) == rows and not _are_names(frame, given)):
        labels = pd.DataFrame({getattr(by, "name", None) or "segment": pd.Series(by)})
    else:
        names = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in given]
        labels = frame[list(dict.fromkeys(find_columns(frame.columns, names)))]
    if len(labels) != rows:
        raise ValueError(f"by has {len(labels):,} labels for {rows:,} rows. Give one for each.")
    groups = labels.reset_index(drop=True).groupby(list(labels), dropna=False, observed=True)
    return groups.ngroup().to_numpy(), groups.size().index


def _are_names(frame: pd.DataFrame, given: Any) -> bool:
    return len(set(given)) == len(given) and set(given) <= set(frame.columns)


def sums(fitted: Fitted, inputs: Inputs, codes: Ints, which: int, weight: Floats) -> Iterator[Sums]:
    """Of each outcome times its weight, for the segments in order."""
    posterior, rng = fitted.posterior.for_rows(len(inputs)), np.random.default_rng(0)
    wanted = np.clip(_CELLS / len(inputs), _LEAST_SUMS, _MOST_SUMS)
    repeats, order = int(np.ceil(wanted / posterior.size)), np.argsort(codes, kind="stable")
    fields_of = posterior.paths_for(inputs, rng)
    begun: Any = 0.0  # of a segment that goes on from the slab before
    for start in range(0, len(order), _SLAB):
        rows = order[start : start + _SLAB]
        each = posterior.distribution(replace(inputs[rows], fields=fields_of(rows)))
        firsts, own = np.unique(codes[rows], return_index=True)[1], weight[rows]

        def summed(cells: Floats, firsts: Ints = firsts) -> Floats:
            return np.add.reduceat(cells, firsts, axis=-1)

        mean = each.mean()[:, which]
        variance = np.broadcast_to(each.variance()[:, which], mean.shape)
        found = [summed(own * mean), summed(own**2 * variance)]
        for _ in range(repeats):
            is_class = fitted.targets.classes is not None
            drawn = rng.random(mean.shape) < mean if is_class else each.sample(rng)[:, which]
            found.append(summed(own * drawn))
        parts = np.stack(found)
        parts[..., 0] += begun
        goes_on = start + _SLAB < len(order) and codes[order[start + _SLAB]] == codes[rows[-1]]
        parts, begun = (parts[..., :-1], parts[..., -1]) if goes_on else (parts, 0.0)
        if parts.size:
            sd = np.sqrt(parts[0].var(axis=0) + parts[1].mean(axis=0))
            yield Sums(parts[0].mean(axis=0), sd, np.concatenate(parts[2:]).T)
