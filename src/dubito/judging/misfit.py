"""Whether the model suits the data: the fit beside its own training rows.

Each draw is judged on its own. If the model is right, the observed rows look like rows that the
draw could have made, however closely a flexible network follows them (Gelman, Meng and Stern,
1996). The limits are wide, so that only a misfit that matters is reported.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.fitted.posterior import Posterior
from dubito.core.fitted.scoring import share_below
from dubito.core.units import grid_step
from dubito.training.table import Training

_MOST_ROWS, _LEAST_ROWS, _DRAWS = 2000, 30, 16
_ERRORS = 3.0  # standard errors that are put down to chance, before each limit applies
_MOST_BIAS = 0.04  # of the target's sd
_MOST_SHARE_GAP = 0.1
_MOST_BEYOND = 0.06
_TAIL, _MOST_TAIL_EXCESS = 0.005, 0.02
_MOST_PIT_GAP = 0.08
_LEVELS = np.linspace(0.05, 0.95, 19)


def misfits(posterior: Posterior, table: Training, chosen: bool) -> Iterator[str]:
    """One message for each target that fails. `chosen` is whether "auto" picked the likelihood."""
    if table.targets.classes is not None:
        return
    rows = np.random.default_rng(0).permutation(len(table.x))[:_MOST_ROWS]
    y, weight = table.y[:, rows], table.weight[:, rows]
    marks = np.array(
        [_marks(values[own > 0]) for values, own in zip(table.y, table.weight, strict=True)]
    )
    half_step = marks[:, -1:]

    def of_block(each: Any, block: slice) -> Floats:
        at = np.nan_to_num(y[:, block])
        limits = each.cdf_limits(at - half_step)[0], each.cdf_limits(at + half_step)[1]
        at_marks = (each.cdf(marks[:, [k]]) for k in range(4))
        return np.stack(np.broadcast_arrays(each.mean(), *limits, *at_marks))

    found = posterior.thinned(_DRAWS).map_rows(of_block, table.inputs(rows))
    for k, name in enumerate(table.targets.names):
        known = weight[k] > 0
        if known.sum() < _LEAST_ROWS or np.ptp(y[k, known]) == 0:
            continue
        shares, by_draw = weight[k, known] / weight[k, known].sum(), found[:, :, k, known]
        faults = list(_pit_faults(shares, *by_draw[1:3]))
        if "side" not in table.fields:
            faults = [*_faults(y[k, known], shares, marks[k], by_draw[0], *by_draw[3:]), *faults]
        if faults:
            remedy = (
                "Look for a code for missing, a mix of units or a column that sets those rows "
                "apart; or state target_range (--range), or name a likelihood."
                if chosen
                else "Leave the likelihood, the prior and the output bound at their defaults, or "
                "name a likelihood that has this target's shape."
            )
            yield f"The model does not suit {name!r}: {'; '.join(faults[:3])}. {remedy}"


def _marks(y: Floats) -> list[float]:
    """Where all values start and end; the same for the commonest; and half of any grid's step."""
    values, counts = np.unique(y, return_counts=True)
    half_step, top = grid_step(y) / 2, int(counts.argmax())
    near = np.abs(np.delete(values, top) - values[top]).min(initial=np.ptp(y) or 1) / 2
    margin = half_step or 1e-9 * np.ptp(y)
    return [
        values[0] - margin,
        values[-1] + margin,
        values[top] - near,
        values[top] + near,
        half_step,
    ]


def _chance(share: float, shares: Floats) -> float:
    return _ERRORS * np.sqrt(share * (1 - share) * np.sum(shares**2))


def _faults(
    y: Floats, shares: Floats, marks: Floats, means: Floats, *at_marks: Floats
) -> Iterator[str]:
    """These need every row's value."""
    rows, mean = 1 / np.sum(shares**2), y @ shares
    under, not_over, before_top, to_top = (own.mean(axis=0) @ shares for own in at_marks)

    errors = means.mean(axis=0) - y
    bias, sd = errors @ shares, np.sqrt((y - mean) ** 2 @ shares)
    if abs(bias) > max(_MOST_BIAS * sd, _ERRORS * np.linalg.norm(errors * shares)):
        yield f"its predictions average {mean + bias:.4g}, and the rows {mean:.4g}"

    seen, expected = ((marks[2] < y) & (y < marks[3])) @ shares, to_top - before_top
    if abs(seen - expected) > _MOST_SHARE_GAP + _chance(seen, shares):
        yield (
            f"{seen:.0%} of the rows are at {(marks[2] + marks[3]) / 2:.6g}, where it expects "
            f"{expected:.0%}"
        )
    for side, share, end in (("below", under, y.min()), ("above", 1 - not_over, y.max())):
        if share > _MOST_BEYOND + _ERRORS / rows:
            yield f"it expects {share:.0%} of the rows {side} {end:.6g}, and there are none"


def _pit_faults(shares: Floats, before: Floats, after: Floats) -> Iterator[str]:
    def pit_share(level: float) -> float:
        return float(share_below(before, after, level).mean(axis=0) @ shares)

    outside = pit_share(_TAIL) + 1 - pit_share(1 - _TAIL)
    if outside > 2 * _TAIL + _MOST_TAIL_EXCESS + _chance(2 * _TAIL, shares):
        yield f"{outside:.0%} of the rows lie outside their {1 - 2 * _TAIL:.0%} intervals"
    gaps = np.array([pit_share(level) for level in _LEVELS]) - _LEVELS
    if abs(gap := gaps[worst := np.abs(gaps).argmax()]) > _MOST_PIT_GAP + _chance(0.5, shares):
        level = _LEVELS[worst]
        yield f"{level + gap:.0%} of the rows lie below their predicted {level:.0%} quantile"
