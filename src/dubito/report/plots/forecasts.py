"""Plot forecasts, and their error and coverage by horizon."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from dubito.common import checks
from dubito.estimators.base import fitted_of
from dubito.forecast.future import future_rows, naming, shown, time_index_of
from dubito.io.cells.labels import to_labels
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import outcome_index, outcome_title
from dubito.report.horizons import band_name, steps_ahead
from dubito.report.plots import style

_PATHS, _MOST_ROWS, _LEAST_PAST, _PAST_SHARE = 600, 20_000, 60, 4
NAIVE = {"last": "last value", "seasonal": "seasonal last value"}


def forecast(
    model: Any,
    X: Any,
    y: Any,
    *,
    horizon: int = 12,
    future: Any = None,
    group: Any = None,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fan chart of the mean outcome at each time, after its observed past.

    The fan covers the rows of X that are later than the training rows. If there are none, it covers
    the rows of `model.forecast`.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A model that was fitted with a time column.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
    horizon : int, default=12
        The number of time steps to forecast, if X has no later rows.
    future : DataFrame, optional
        The other inputs at those times, as in the model's `forecast`.
    group : label, optional
        The group to show. By default all rows are averaged.
    level : float, default=0.9
        The probability that each interval covers.
    target : str, optional
        The target to show, or the class whose probability to show.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> import numpy as np, pandas as pd
    >>> X = pd.DataFrame({"month": pd.date_range("2015-01", periods=96, freq="MS")})
    >>> y = np.random.default_rng(0).normal(size=96).cumsum()
    >>> model = dubito.BNNRegressor(roles={"time": "month"}, effort="quick").fit(X, y)
    >>> ax = dubito.plots.forecast(model, X, y, horizon=24)
    """
    checks.fraction("level", level)
    fitted = fitted_of(model)
    time_index, which = time_index_of(fitted), outcome_index(fitted.targets, target)
    frame, observed = fitted.schema.select(X), fitted.observe(X, y, new_classes=True)
    ahead = frame[steps_ahead(time_index, fitted.schema.encode(frame).values) > 0]
    ahead = ahead if len(ahead) else future_rows(fitted, horizon, future).reset_index(drop=True)
    ahead = ahead[_of_group(fitted, ahead, group)]
    inputs = fitted.schema.encode(ahead.sample(min(len(ahead), _MOST_ROWS), random_state=0))
    distribution, for_classes = fitted.predictive(inputs), fitted.targets.classes is not None
    draws = distribution.probability_draws() if for_classes else distribution.sample(_PATHS, 0)
    draws = draws.reshape(len(draws), len(inputs), -1)[..., which]
    paths = pd.DataFrame(draws.T).groupby(time_index.times(inputs.values.T)).mean()
    values = pd.Series(1.0 * (observed.y[0] == which) if for_classes else observed.y[which])
    kept = _of_group(fitted, frame.iloc[observed.positions], group) & values.notna()
    seen = values[kept].groupby(time_index.times(observed.inputs.values.T)[kept]).mean()
    seen = seen.loc[: paths.index[-1]].iloc[-max(_LEAST_PAST, (1 + _PAST_SHARE) * len(paths)) :]

    title = outcome_title(fitted.targets, which) + (
        ", mean of the rows" * (len(inputs) > len(paths))
    )
    ax, later = style.axes(ax, time_index.name, title), shown(time_index, paths.index.to_numpy())
    handles: list[Any] = ax.plot(
        shown(time_index, seen.index.to_numpy()),
        seen,
        ".-",
        color="black",
        lw=0.5,
        ms=2.5,
        zorder=3,
    )
    handles += ax.plot(later, paths.mean(axis=1), "-" if len(paths) > 1 else "o", color=style.BLUE)
    for share, alpha in ((0.5, 0.35), (level, 0.18)):
        ends = np.quantile(paths, [(1 - share) / 2, (1 + share) / 2], axis=1)
        handles.append(ax.fill_between(later, *ends, color=style.BLUE, alpha=alpha, linewidth=0))
    if time_index.dated:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(None, 3, 7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif later.dtype.kind == "i":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
    names = ["observed", "forecast", "50%", f"{level * 100:g}%"]
    style.legend(ax, handles, names, ncols=4, loc=(0, 1), columnspacing=1, handlelength=1.2)
    return ax


def _of_group(fitted: Fitted, frame: pd.DataFrame, group: Any) -> Any:
    """Return a mask of the rows in this group, or of all rows if it is None."""
    if group is None:
        return np.ones(len(frame), bool)
    label = to_labels(pd.Series([group]))[0]
    members = frame[naming(fitted)[1:]].apply(to_labels).eq(label).any(axis=1).to_numpy()
    if not members.any():
        raise ValueError(f"No row is of the group {group!r}. Name one that the model has learned.")
    return members


def draw_errors(bands: dict[int, dict[str, Any]], ax: Axes | None = None) -> Axes:
    """Draw the RMSE or accuracy by horizon, beside those of the naive forecasts."""
    table = pd.DataFrame(bands).T
    kind = "accuracy" if "accuracy" in table else "rmse"
    ax = _by_band(ax, bands, "RMSE" if kind == "rmse" else kind)
    names = {kind: "dubito"} | {
        f"{k}_{kind}": label for k, label in NAIVE.items() if f"{k}_{kind}" in table
    }
    lines = [
        ax.plot(table[k].to_numpy(), "o-", color=c)[0]
        for k, c in zip(names, style.PALETTE, strict=False)
    ]
    ax.set_ylim(bottom=0)
    style.legend(ax, lines, names.values())
    return ax


def draw_coverage(bands: dict[int, dict[str, Any]], level: float, ax: Axes | None = None) -> Axes:
    """Draw the intervals' coverage by horizon."""
    ax = _by_band(ax, bands, f"share inside the {level * 100:g}% interval")
    ax.axhline(level, color=style.GREY, linestyle="--", linewidth=1)
    ax.plot([scores["coverage"] for scores in bands.values()], "o-", color=style.BLUE)
    ax.set_ylim(0, 1.04)
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return ax


def _by_band(ax: Axes | None, bands: dict[int, Any], title: str) -> Axes:
    ax = style.axes(ax, "steps ahead", title)
    style.name_ticks(ax, "x", map(band_name, bands))
    return ax
