"""Which inputs matter, and how."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pandas.api import types

from dubito.core.fitted.outcomes import outcome_index, outcome_title
from dubito.core.table.schema import Schema
from dubito.estimators.base import fitted_of
from dubito.report.plots import style
from dubito.report.plots.pairs import interaction

_MOST_COLUMNS, _MOST_LEVELS = 15, 12


def relevance(model: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """The most relevant inputs, each with its credible interval."""
    table = model.relevance(level).sort_values("mean", kind="stable").tail(_MOST_COLUMNS)
    table = table[table["upper"] > 0]  # not the columns that were set aside
    ax = style.axes(ax, "effect, as a share of the target's sd", "")
    at = np.arange(len(table))
    ax.barh(at, table["mean"], color=style.BLUE, alpha=0.55, height=0.65)
    ax.hlines(at, table["lower"], table["upper"], color="black", linewidth=1.2)
    style.name_ticks(ax, "y", table.index)
    fitted = fitted_of(model)
    if fitted.spread is not None and len(fitted.targets.names) == 1 and (sd := fitted.spread[0]):
        top = ax.secondary_xaxis("top", functions=(lambda own: own * sd, lambda own: own / sd))
        units = (
            style.plain(fitted.targets.names[0])
            if fitted.targets.classes is None
            else "probability"
        )
        style.literal(top.set_xlabel(f"effect, in units of {units}"))
    return ax


def _by_effect(table: pd.DataFrame, outcome: str, schema: Schema) -> tuple[pd.DataFrame, str]:
    """The levels from the lowest effect up; of many, those at both ends."""
    name, levels = (
        table.columns.name,
        table[table["outcome"] == outcome].sort_values("mean")["value"],
    )
    total = next(len(own.describe()["levels"]) for own in schema.used if own.name == name)
    if len(levels) > _MOST_LEVELS:
        half, among = _MOST_LEVELS // 2, "commonest" if total > len(levels) else "levels"
        name = f"{style.plain(name, 16)}: {half} at each end of {len(levels)} {among}"
        levels = pd.concat([levels.iloc[:half], levels.iloc[-half:]])
    return levels.to_frame().merge(table)[list(table)], name


def partial_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean prediction as one input varies and the others stay as in X, with its band."""
    if isinstance(column, list | tuple):
        return interaction(model, X, column, level=level, outcome=target, ax=ax)
    table, described = model.partial_dependence(X, column, level), fitted_of(model).targets
    outcomes = [described.outcomes[index] for index in described.shown]
    if described.classes is None:
        outcomes = [label := outcomes[style.pick(outcomes, target)]]
    elif len(outcomes) == 2:
        outcomes = [described.outcomes[which := outcome_index(described, None)]]
        label = outcome_title(described, which)
    else:
        label = f"probability of each {described.names[0]}"
    continuous = types.is_numeric_dtype(table["value"]) or types.is_datetime64_any_dtype(
        table["value"]
    )
    title = table.columns.name
    if not continuous:
        table, title = _by_effect(table, outcomes[-1], fitted_of(model).schema)
    ax, lines = style.axes(ax, title, label), []
    for index, (outcome, colour) in enumerate(zip(outcomes, style.PALETTE, strict=False)):
        _, value, mean, lower, upper = (c for _, c in table[table["outcome"] == outcome].items())
        if continuous:
            ax.fill_between(
                value,
                lower,
                upper,
                color=colour,
                alpha=0.2 if len(outcomes) < 3 else 0.09,
                linewidth=0,
            )
            lines += ax.plot(
                value, mean, color=colour, marker="o" if len(value) < 13 else "", markersize=4
            )
        else:
            at = np.arange(len(value)) + 0.08 * (index - (min(len(outcomes), 7) - 1) / 2)
            ax.vlines(at, lower, upper, color=colour, linewidth=2, alpha=0.6)
            lines += ax.plot(at, mean, "o", color=colour)
            style.name_ticks(ax, "x", value)
            ax.set_xlim(-0.5, len(value) - 0.5)
    if types.is_datetime64_any_dtype(table["value"]):
        ax.tick_params("x", labelrotation=30)
    if len(lines) > 1:
        style.legend(ax, lines, outcomes[: len(lines)])
    return ax
