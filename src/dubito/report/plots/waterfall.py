"""Why one row got its prediction."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dubito.estimators.base import fitted_of
from dubito.io.frames import as_frame
from dubito.judging.shapley import Explanation
from dubito.report.plots import style
from dubito.report.verdicts import number

_MOST_COLUMNS = 9


def waterfall(
    model: Any,
    X: Any,
    row: int = 0,
    *,
    background: Any = None,
    level: float = 0.9,
    outcome: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The steps from the mean prediction to that of X's row at this position, with error bars."""
    frame, named = as_frame(X)
    one = frame.iloc[[row]] if named else frame.iloc[[row]].to_numpy()
    one = X.iloc[[row]] if hasattr(X, "iloc") else one  # with its index, which may be the time
    told = model.explain(one, background, level, outcome=outcome)
    return draw_waterfall(told, 0, fitted_of(model).schema.select(one).iloc[0], ax)


def draw_waterfall(told: Explanation, row: int, values: pd.Series, ax: Axes | None) -> Axes:
    mean, lower, upper = (own.iloc[row] for own in (told.mean, told.lower, told.upper))
    ranked = mean[mean != 0].abs().sort_values(ascending=False, kind="stable").index
    shown = ranked if len(ranked) <= _MOST_COLUMNS else ranked[: _MOST_COLUMNS - 1]
    names = [f"{style.plain(name, 15)} = {style.cell(values[name]) or '?'}" for name in shown]
    steps = mean[shown].tolist()
    if rest := len(ranked) - len(shown):
        names, steps = [*names, f"{rest} other columns"], [*steps, mean.drop(shown).sum()]
    ends, at = told.base + np.cumsum([0, *steps]), np.arange(len(steps))
    ax = style.axes(ax, told.outcome, "")
    ax.use_sticky_edges = False  # or the average could lie hidden on the frame
    colours = [style.BLUE if step > 0 else style.ORANGE for step in steps]
    ax.barh(at, steps, left=ends[:-1], color=colours, alpha=0.7, height=0.65)
    bars = (ends[: len(shown)] + own[shown] for own in (lower, upper))
    ax.hlines(at[: len(shown)], *bars, color="black", linewidth=1.2)
    lines = [
        ax.axvline(end, color=style.GREY, linestyle=dashes, linewidth=1)
        for end, dashes in ((ends[0], ":"), (ends[-1], "--"))
    ]
    ax.use_sticky_edges = False
    ax.set_ylim(len(steps) - 0.4, -1.8)
    style.name_ticks(ax, "y", names)
    titles = [f"average {number(ends[0])}", f"this row {number(ends[-1])}"]
    style.legend(ax, lines, titles, loc="upper center", ncols=2)
    return ax
