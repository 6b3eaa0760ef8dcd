"""Posterior predictive checks on the training rows.

Each draw is checked separately. If the model is right, the observed rows look like rows that the
draw could have generated, however closely a flexible network follows them (Gelman, Meng and Stern,
1996). The limits are wide, so that only a misfit that matters is reported.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dubito.common.arrays import Floats
from dubito.data.columns.number import Number
from dubito.model.units import grid_step
from dubito.prediction.mixture import share_below
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_MOST_ROWS, _LEAST_ROWS, _DRAWS = 2000, 30, 16
_ERRORS = 3.0  # standard errors that are put down to chance, before each limit applies
MOST_BIAS = 0.04  # of the target's sd
_MOST_POINT_MASS_ERROR = 0.1
_MOST_BEYOND = 0.06
_TAIL, _MOST_TAIL_EXCESS = 0.005, 0.02
_MOST_PIT_ERROR = 0.08
_LEVELS = np.linspace(0.05, 0.95, 19)
_MONOTONIC_ROWS, _MONOTONIC_DRAWS = 20_000, 32
_MONOTONIC_ERRORS = 3.5  # of the largest sum, which are put down to chance


def misfits(posterior: Posterior, table: TrainingTable, chosen: bool) -> Iterator[str]:
    """Yield a warning for each target that fails. `chosen` says if "auto" chose the likelihood."""
    if table.targets.classes is not None:
        return
    rows = np.random.default_rng(0).permutation(len(table.x))[:_MOST_ROWS]
    y, weight = table.y[:, rows], table.weight[:, rows]
    marks = np.array(
        [
            _landmarks(values[weights > 0])
            for values, weights in zip(table.y, table.weight, strict=True)
        ]
    )
    half_step = marks[:, -1:]

    def of_block(each: Any, block: slice) -> Floats:
        at = np.nan_to_num(y[:, block])
        limits = each.cdf_limits(at - half_step)[0], each.cdf_limits(at + half_step)[1]
        at_marks = (each.cdf(marks[:, [k]]) for k in range(4))
        return np.stack(np.broadcast_arrays(each.mean(), *limits, *at_marks))

    results = posterior.thinned(_DRAWS).map_rows(of_block, table.inputs(rows))
    for k, name in enumerate(table.targets.names):
        known = weight[k] > 0
        if known.sum() < _LEAST_ROWS or np.ptp(y[k, known]) == 0:
            continue
        shares, by_draw = weight[k, known] / weight[k, known].sum(), results[:, :, k, known]
        faults = list(_pit_faults(shares, *by_draw[1:3]))
        if "side" not in table.fields:
            faults = [
                *_value_faults(y[k, known], shares, marks[k], by_draw[0], *by_draw[3:]),
                *faults,
            ]
        if faults:
            remedy = (
                "Look for a code for missing, a mix of units or a column that sets those rows "
                "apart; or state target_range (--range), or name a likelihood."
                if chosen
                else "Leave the likelihood, the prior and the output bound at their defaults, or "
                "name a likelihood that suits this target's distribution."
            )
            yield f"The model does not suit {name!r}: {'; '.join(faults[:3])}. {remedy}"


def _landmarks(y: Floats) -> list[float]:
    """Return the ends of the range, the ends of a bin around the mode, and half any grid's step."""
    values, counts = np.unique(y, return_counts=True)
    half_step, top = grid_step(y) / 2, int(counts.argmax())
    near = np.abs(np.delete(values, top) - values[top]).min(initial=np.ptp(y) or 1) / 2
    margin = half_step or 1e-9 * np.ptp(y)
    ends = values[0] - margin, values[-1] + margin
    return [*ends, values[top] - near, values[top] + near, half_step]


def _allowance(share: float, shares: Floats) -> float:
    """Return the error in a proportion that is put down to chance, given normalised weights."""
    return _ERRORS * np.sqrt(share * (1 - share) * np.sum(shares**2))


def _value_faults(
    y: Floats, shares: Floats, marks: Floats, means: Floats, *at_marks: Floats
) -> Iterator[str]:
    """Yield misfits in the mean, the commonest value and the range. No row may be censored."""
    rows, mean = 1 / np.sum(shares**2), y @ shares
    under, not_over, before_top, to_top = (cdf.mean(axis=0) @ shares for cdf in at_marks)

    errors = means.mean(axis=0) - y
    bias, sd = errors @ shares, np.sqrt((y - mean) ** 2 @ shares)
    if abs(bias) > max(MOST_BIAS * sd, _ERRORS * np.linalg.norm(errors * shares)):
        yield f"its predictions average {mean + bias:.4g}, and the rows {mean:.4g}"

    seen, expected = ((marks[2] < y) & (y < marks[3])) @ shares, to_top - before_top
    if abs(seen - expected) > _MOST_POINT_MASS_ERROR + _allowance(seen, shares):
        yield (
            f"{seen:.0%} of the rows are at {(marks[2] + marks[3]) / 2:.6g}, where it expects "
            f"{expected:.0%}"
        )
    for side, share, end in (("below", under, y.min()), ("above", 1 - not_over, y.max())):
        if share > _MOST_BEYOND + _ERRORS / rows:
            yield f"it expects {share:.0%} of the rows {side} {end:.6g}, and there are none"


def _pit_faults(shares: Floats, before: Floats, after: Floats) -> Iterator[str]:
    """Yield departures from uniformity of the probability integral transform (PIT)."""

    def pit_share(level: float) -> float:
        return float(share_below(before, after, level).mean(axis=0) @ shares)

    outside = pit_share(_TAIL) + 1 - pit_share(1 - _TAIL)
    if outside > 2 * _TAIL + _MOST_TAIL_EXCESS + _allowance(2 * _TAIL, shares):
        yield f"{outside:.0%} of the rows lie outside their {1 - 2 * _TAIL:.0%} intervals"
    errors = np.array([pit_share(level) for level in _LEVELS]) - _LEVELS
    if abs(error := errors[worst := np.abs(errors).argmax()]) > _MOST_PIT_ERROR + _allowance(
        0.5, shares
    ):
        level = _LEVELS[worst]
        yield f"{level + error:.0%} of the rows lie below their predicted {level:.0%} quantile"


def contradictions(posterior: Posterior, table: TrainingTable) -> Iterator[str]:
    """Yield a warning for each monotonic constraint that the training rows contradict.

    There the fit is flat and the residuals run against the constraint: those below some value of
    the input sum to more than chance allows, as in Page's cumulative sum test.
    """
    if not (columns := [pair for pair in table.schema.of_kind(Number) if pair[0].direction]):
        return
    rows = np.random.default_rng(0).permutation(len(table.x))[:_MONOTONIC_ROWS]
    y, weight, classes = table.y[0, rows], table.weight[0, rows], table.targets.classes
    few, inputs = posterior.thinned(_MONOTONIC_DRAWS).tilted(0.0), table.inputs(rows)
    subject = repr(table.targets.names[0])
    if classes is None and "side" not in table.fields:
        residuals = y - few.map_rows(lambda each, _: each.mean().mean(axis=0)[0], inputs)
    elif classes is None:  # a censored row has a rank, and no value
        at = np.nan_to_num(y)[None]
        residuals = few.map_rows(lambda e, k: np.mean(e.cdf_limits(at[:, k]), (0, 1))[0], inputs)
    else:
        ranks = np.argsort(getattr(posterior.likelihood, "order", (0, 1)))
        expected = few.map_rows(lambda each, _: ranks @ each.mean().mean(axis=0), inputs)
        residuals = ranks[y.astype(int)] - expected
        subject = f"the chance of {str(classes[ranks.argmax()])!r}"
    for column, features in columns:
        known = (weight > 0) & ~(bool(column.missing) & (inputs.values[:, features.stop - 1] > 0))
        x, known_weight = inputs.values[known, features.start], weight[known]
        centred = residuals[known] - np.average(residuals[known], weights=known_weight)
        level = np.unique(x, return_inverse=True)[1]
        sums, weights, squares = (
            np.bincount(level, known_weight * each).cumsum() for each in (centred, 1, centred**2)
        )
        share = weights / weights[-1]
        # Noise may be larger at one end, and a few rows' own squares may understate it.
        local = (1 - share) ** 2 * squares + share**2 * (squares[-1] - squares)
        sd = np.sqrt(np.maximum(local, share * (1 - share) * squares[-1]))
        if np.any(column.direction * sums[:-1] > _MONOTONIC_ERRORS * sd[:-1]):
            verbs = ("rise", "falls") if column.direction > 0 else ("fall", "rises")
            yield (
                f"The data contradict a monotonic constraint: {subject} was to {verbs[0]} "
                f"with {column.name!r}, and over some of its range it {verbs[1]}. The fit is flat "
                "there. Check the sign, or leave that column free."
            )
