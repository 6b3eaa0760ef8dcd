"""Actual against expected, the loss and the coverage, for each segment of a table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.core.fitted.fitted import Fitted, Observed, completed, predictive
from dubito.core.fitted.outcomes import outcome_index
from dubito.judging.totals import segments_of, sums
from dubito.report.scores import LEAST_PROBABILITY, covered

# The chances that a right model has any segment's total, or its coverage, called off.
_OF_TOTALS, _OF_COVERAGES = 0.025, 0.01
_SLACK = 0.05  # by which a segment's coverage may fall short, however many its rows


def of_each_outcome(
    fitted: Fitted, X: Any, y: Any, by: pd.DataFrame, level: float
) -> list[dict[str, Any]]:
    """Of the only target or the positive class. With several, each line names its `outcome`."""
    if fitted.targets.positive is not None or len(names := fitted.targets.outcomes) == 1:
        return by_segment(fitted, X, y, by, level)
    return [
        {"outcome": name} | own
        for name in names
        for own in by_segment(fitted, X, y, by, level, name, len(names))
    ]


def by_segment(
    fitted: Fitted,
    X: Any,
    y: Any,
    by: pd.DataFrame,
    level: float,
    outcome: Any = None,
    among: int = 1,
) -> list[dict[str, Any]]:
    """`actual` and `expected` are totals, or counts of a class. `se` is of their difference."""
    which, observed = outcome_index(fitted.targets, outcome), fitted.observe(X, y, new_classes=True)
    target = which if fitted.targets.classes is None else 0
    observed = observed.take(np.flatnonzero(observed.weight[target] > 0))
    if not len(observed.positions):
        return []
    if observed.bounds.censored[target].any():
        notes.note("The model itself fills in the values of censored rows, which flatters it.")
    codes, index = segments_of(None, by.iloc[observed.positions], len(observed.positions))
    weight = observed.weight[target]
    repeats = fitted.repeats(weight)
    rows = np.bincount(codes, repeats).astype(int)
    values, losses, inside = _of_rows(fitted, observed, which, level)
    actual, found = np.bincount(codes, weight * values), list[Floats]()
    for own in sums(fitted, observed.inputs, codes, which, weight):
        seen = actual[sum(part.shape[1] for part in found) :][: len(own.mean), None]
        rarity = np.minimum((own.simulated <= seen).mean(1), (own.simulated >= seen).mean(1))
        found.append(np.array([own.mean, own.sd, rarity]))
    (expected, sd, rarity), limit = np.hstack(found), _OF_TOTALS / 2 / len(rows) / among
    # The simulation allows for a skewed total, and the normal for a chance too small to simulate.
    off = (rarity <= limit) & (np.abs(actual - expected) > stats.norm.isf(limit) * sd)

    def mean(cells: Floats) -> tuple[Any, Any]:
        shares = weight / np.bincount(codes, weight)[codes]
        means = np.bincount(codes, shares * cells)
        return means, np.sqrt(np.bincount(codes, (shares * (cells - means[codes])) ** 2 / repeats))

    table = {"rows": rows, "actual": actual, "expected": expected, "se": sd}
    loss, error = mean(losses)
    if inside is None:
        table |= {"log_loss": loss, "log_loss_se": error, "coverage": None}
    else:
        told = np.bincount(codes, weight) ** 2 / np.bincount(codes, weight**2 / repeats)
        table |= {"rmse": loss**0.5, "rmse_se": error / np.maximum(2 * loss**0.5, 1e-300)}
        table |= {"coverage": mean(inside)[0], "coverage_se": (level * (1 - level) / told) ** 0.5}
        chance = stats.binom.cdf(
            np.ceil(table["coverage"] * told), np.ceil(told), max(0, level - _SLACK)
        )
        off |= chance < _OF_COVERAGES / len(rows) / among
    names = [", ".join(map(_label, own if isinstance(own, tuple) else [own])) for own in index]
    return list(pd.DataFrame({"segment": names, **table, "off": off}).to_dict("records"))


def sentence(segments: list[dict[str, Any]]) -> str:
    if off := dict.fromkeys(own["segment"] for own in segments if own["off"]):
        return f"The model is off by more than chance in {checks.listing(off)}."
    return "No segment is off by more than chance."


def _of_rows(
    fitted: Fitted, observed: Observed, which: int, level: float
) -> tuple[Floats, Floats, Floats | None]:
    """Each one's outcome and loss, and whether its interval holds it."""
    found = predictive(fitted.posterior, fitted.targets, observed.inputs)
    if fitted.targets.classes is not None:
        chances = np.sum(
            found.probabilities * (range(len(fitted.targets.classes)) == observed.y.T), 1
        )
        return 1.0 * (observed.y[0] == which), -np.log(np.maximum(chances, LEAST_PROBABILITY)), None
    values, means = completed(found, observed)[which], found.mean.reshape(len(found), -1)[:, which]
    return values, (values - means) ** 2, covered(fitted, found, observed, level)[:, which]


def _label(value: Any) -> str:
    return "(none)" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
