"""Plot which inputs matter and how: alone, in pairs, and for one row."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from pandas.api import types

from dubito.data.schema import Schema
from dubito.estimators.base import fitted_of
from dubito.explain.dependence import strongest_pair
from dubito.explain.shapley import Explanation
from dubito.io.frames import as_frame
from dubito.prediction.outcomes import outcome_index, outcome_title
from dubito.report.plots import style
from dubito.report.verdicts import number

_MOST_TICKS, _LARGEST_DOT = 6, 50
_MOST_LEVELS = 12
_MOST_WATERFALL_BARS = 9


def interaction(
    model: Any,
    X: Any,
    columns: Any = None,
    *,
    level: float = 0.9,
    outcome: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the partial dependence on two inputs as a heat map.

    The dot in each cell shows the width of its credible interval.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    X : DataFrame or array of shape (rows, inputs)
        The rows over which the other inputs are averaged.
    columns : pair of column names, optional
        The inputs to vary. By default they are the two that interact most.
    level : float, default=0.9
        The probability that each interval covers.
    outcome : str, optional
        The target or class to show. By default it is the positive class, or else the first.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = dubito.BNNRegressor(effort="quick", random_state=0).fit(X[:300], y[:300])
    >>> ax = dubito.plots.interaction(model, X, ("bmi", "bp"))
    """
    fitted = fitted_of(model)
    if (columns := columns or strongest_pair(fitted, fitted.schema.encode(X))) is None:
        raise ValueError("The model has no two inputs to vary. Use plots.partial_dependence.")
    if not isinstance(columns, list | tuple) or len(columns) != 2:
        raise ValueError(f"columns must be a pair, as ('age', 'dose'), not {columns!r}.")
    table, targets = model.partial_dependence(X, columns, level), fitted.targets
    which = (targets.positive or 0) if outcome is None else outcome_index(targets, outcome)
    surface = table[table["outcome"] == targets.outcomes[which]]
    across, up = surface["value"].drop_duplicates(), surface["second_value"].drop_duplicates()
    mean, width = (
        part.to_numpy().reshape(len(across), -1).T
        for part in (surface["mean"], surface["upper"] - surface["lower"])
    )
    ax = style.axes(ax, *table.attrs["columns"])
    ax.grid(False)
    cells = ax.pcolormesh(range(len(across)), range(len(up)), mean, cmap="cividis")
    bar = ax.figure.colorbar(cells, ax=ax)
    style.literal(bar.ax.set_ylabel(style.plain(outcome_title(targets, which), 42)))
    sizes = _LARGEST_DOT * (width / (width.max() or 1)) ** 2
    rows, columns = np.indices(mean.shape)
    ax.scatter(columns, rows, sizes, c="black", edgecolors="white", linewidths=0.7)
    title = f"dots: the {level * 100:g}% band's width, up to {width.max():.3g}"
    ax.set_title(title, fontsize="small", color=style.GREY)
    for side, values in (("x", across), ("y", up)):
        is_ordered = values.dtype.kind in "iufM"
        style.name_ticks(ax, side, _names(values, -(-len(values) // _MOST_TICKS) * is_ordered or 1))
        getattr(ax, f"{side}axis").set_minor_locator(ticker.NullLocator())
    return ax


def _names(values: pd.Series, step: int) -> list[str]:
    """Return tick labels for the values, of which all but every `step`th are empty."""
    if values.dtype.kind == "M":
        values = values.astype(str).str[: 10 if np.ptp(values) > pd.Timedelta(days=15) else 16]
    elif values.dtype.kind == "f":
        places = max(0, 2 - int(np.floor(np.log10(np.ptp(values) or 1))))
        values = values.map(lambda value: f"{round(value, places):.10g}")
    return [str(value) * (k % step == 0) for k, value in enumerate(values)]


def relevance(model: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Plot the most relevant inputs, each with its credible interval.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    level : float, default=0.9
        The probability that each interval covers.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = dubito.BNNRegressor(effort="quick", random_state=0).fit(X[:300], y[:300])
    >>> ax = dubito.plots.relevance(model)
    """
    table = model.relevance(level).sort_values("mean", kind="stable").tail(style.MOST_NAMES)
    table = table[table["upper"] > 0]  # not the columns that were set aside
    ax = style.axes(ax, "effect, as a share of the target's sd", "")
    at = np.arange(len(table))
    ax.barh(at, table["mean"], color=style.BLUE, alpha=0.55, height=0.65)
    ax.hlines(at, table["lower"], table["upper"], color="black", linewidth=1.2)
    style.name_ticks(ax, "y", table.index)
    fitted = fitted_of(model)
    if fitted.spread is not None and len(fitted.targets.names) == 1 and (sd := fitted.spread[0]):
        top = ax.secondary_xaxis(
            "top", functions=(lambda effect: effect * sd, lambda effect: effect / sd)
        )
        is_number = fitted.targets.classes is None
        units = style.plain(fitted.targets.names[0]) if is_number else "probability"
        style.literal(top.set_xlabel(f"effect, in units of {units}"))
    return ax


def _by_effect(table: pd.DataFrame, outcome: str, schema: Schema) -> tuple[pd.DataFrame, str]:
    """Return the levels sorted by effect, and the axis title. Of many levels, keep the extremes."""
    name = table.columns.name
    levels = table[table["outcome"] == outcome].sort_values("mean")["value"]
    total = next(len(column.describe()["levels"]) for column in schema.used if column.name == name)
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
    """Plot the mean prediction as one input varies, with its credible band.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    X : DataFrame or array of shape (rows, inputs)
        The rows over which the other inputs are averaged.
    column : column name, or a pair of them
        The input to vary. A pair is drawn by `interaction`.
    level : float, default=0.9
        The probability that each interval covers.
    target : str, optional
        The target to show. By default it is the first.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = dubito.BNNRegressor(effort="quick", random_state=0).fit(X[:300], y[:300])
    >>> ax = dubito.plots.partial_dependence(model, X, "bmi")
    """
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
    is_dated = types.is_datetime64_any_dtype(table["value"])
    continuous = is_dated or types.is_numeric_dtype(table["value"])
    title = table.columns.name
    if not continuous:
        table, title = _by_effect(table, outcomes[-1], fitted_of(model).schema)
    ax, lines = style.axes(ax, title, label), []
    for index, (outcome, colour) in enumerate(zip(outcomes, style.PALETTE, strict=False)):
        _, value, mean, lower, upper = (c for _, c in table[table["outcome"] == outcome].items())
        if continuous:
            style.band(ax, value, lower, upper, 0.2 if len(outcomes) < 3 else 0.09, colour)
            marker = "o" if len(value) < 13 else ""
            lines += ax.plot(value, mean, color=colour, marker=marker, markersize=4)
        else:
            at = np.arange(len(value)) + 0.08 * (index - (min(len(outcomes), 7) - 1) / 2)
            ax.vlines(at, lower, upper, color=colour, linewidth=2, alpha=0.6)
            lines += ax.plot(at, mean, "o", color=colour)
            style.name_ticks(ax, "x", value)
            ax.set_xlim(-0.5, len(value) - 0.5)
    if is_dated:
        ax.tick_params("x", labelrotation=30)
    if len(lines) > 1:
        style.legend(ax, lines, outcomes[: len(lines)])
    return ax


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
    """Plot one row's Shapley values as steps from the average prediction to the row's.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    row : int, default=0
        The row's position in X.
    background : DataFrame or array, optional
        The reference rows, as in the model's `explain`.
    level : float, default=0.9
        The probability that each interval covers.
    outcome : str, optional
        The target or class to show, as in the model's `explain`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = dubito.BNNRegressor(effort="quick", random_state=0).fit(X[:300], y[:300])
    >>> ax = dubito.plots.waterfall(model, X[300:], row=3, background=X[:300])
    """
    frame, named = as_frame(X)
    one = frame.iloc[[row]] if named else frame.iloc[[row]].to_numpy()
    one = X.iloc[[row]] if hasattr(X, "iloc") else one  # with its index, which may be the time
    explanation = model.explain(one, background, level, outcome=outcome)
    return draw_waterfall(explanation, 0, fitted_of(model).schema.select(one).iloc[0], ax)


def draw_waterfall(explanation: Explanation, row: int, values: pd.Series, ax: Axes | None) -> Axes:
    """Draw one row's Shapley values as steps from the average prediction to the row's."""
    mean, lower, upper = (
        part.iloc[row] for part in (explanation.mean, explanation.lower, explanation.upper)
    )
    ranked = mean[mean != 0].abs().sort_values(ascending=False, kind="stable").index
    shown = ranked if len(ranked) <= _MOST_WATERFALL_BARS else ranked[: _MOST_WATERFALL_BARS - 1]
    names = [f"{style.plain(name, 15)} = {style.cell(values[name]) or '?'}" for name in shown]
    steps = mean[shown].tolist()
    if rest := len(ranked) - len(shown):
        names, steps = [*names, f"{rest} other columns"], [*steps, mean.drop(shown).sum()]
    ends, at = explanation.base + np.cumsum([0, *steps]), np.arange(len(steps))
    ax = style.axes(ax, explanation.outcome, "")
    ax.use_sticky_edges = False  # or the average could lie hidden on the frame
    colours = [style.BLUE if step > 0 else style.ORANGE for step in steps]
    ax.barh(at, steps, left=ends[:-1], color=colours, alpha=0.7, height=0.65)
    bars = (ends[: len(shown)] + part[shown] for part in (lower, upper))
    ax.hlines(at[: len(shown)], *bars, color="black", linewidth=1.2)
    lines = [
        ax.axvline(end, color=style.GREY, linestyle=dashes, linewidth=1)
        for end, dashes in ((ends[0], ":"), (ends[-1], "--"))
    ]
    ax.set_ylim(len(steps) - 0.4, -1.8)
    style.name_ticks(ax, "y", names)
    titles = [f"average {number(ends[0])}", f"this row {number(ends[-1])}"]
    style.legend(ax, lines, titles, loc="upper center", ncols=2)
    return ax
