"""The difference that a change of settings makes to the prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.core.fitted.fitted import Fitted
from dubito.core.fitted.outcomes import outcome_index, outcome_title
from dubito.core.table.inputs import SEEDS
from dubito.judging.explaining import bands

_ROWS = 4096  # at a time


def contrast(
    fitted: Fitted, X_a: Any, X_b: Any, level: float, outcome: Any
) -> tuple[pd.DataFrame, pd.Series]:
    """By row, and of the rows' mean. A table of one row is set against every row of the other."""
    checks.fraction("level", level)
    which, a, b = outcome_index(fitted.targets, outcome), *map(fitted.schema.encode, (X_a, X_b))
    count = max(len(a), len(b))
    if {len(a), len(b)} - {1, count}:
        raise ValueError(
            f"The two tables have {len(a):,} and {len(b):,} rows. Give each row a partner, or "
            "give one table a single row."
        )
    index = getattr(X_a if len(a) == count else X_b, "index", None)
    a, b = (own[np.arange(count) % len(own)] for own in (a, b))
    if SEEDS in a.fields:  # two rows with no label are of one new group
        ours, theirs = a.fields[SEEDS], b.fields[SEEDS]
        b = replace(b, fields=b.fields | {SEEDS: np.where((ours < 0) & (theirs < 0), ours, theirs)})
        groups = list(fitted.schema.coded_features[1])
        b.labels[:, groups] = np.where(
            (ours < 0) & (theirs < 0), a.labels[:, groups].T, b.labels[:, groups].T
        ).T

    def difference(rows: slice) -> Floats:
        both = fitted.posterior.together(a[rows].followed_by(b[rows]))
        means = fitted.posterior.map_rows(lambda each, _: each.mean()[:, which], both)
        return np.subtract(*np.split(means, 2, axis=1))  # type: ignore[no-any-return]

    def summary(draws: Floats) -> pd.DataFrame:
        return pd.DataFrame(bands(draws, level) | {"p_greater": np.mean(draws > 0, axis=0)})

    parts, total = [], np.zeros((fitted.posterior.size, 1))
    for rows in (slice(first, first + _ROWS) for first in range(0, count, _ROWS)):
        parts.append(summary(draws := difference(rows)))
        total += draws.sum(axis=1, keepdims=True)
    table = pd.concat(parts, ignore_index=True)
    table = table.set_axis(index) if isinstance(index, pd.Index) else table
    table.attrs["outcome"] = outcome_title(fitted.targets, which)
    return table, summary(total / count).iloc[0]
