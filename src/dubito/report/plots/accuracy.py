"""Plot predictions against observations: by row, by rank and by segment.

The `draw_` functions take a `Review`, so that the report computes its predictions once.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dubito.estimators.base import fitted_of
from dubito.report.plots import style
from dubito.report.review import Review

_MOST_BARS = 300
_BINS, _MOST_SEGMENTS = 10, 16


def predicted_vs_observed(
    model: Any,
    X: Any,
    y: Any,
    *,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each row's prediction and interval against its observed value.

    At most 300 rows are shown, and censored rows are left out.

    Parameters
    ----------
    model : BNNRegressor
        A fitted regressor.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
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
    >>> ax = dubito.plots.predicted_vs_observed(model, X[300:], y[300:])
    """
    review = Review(fitted_of(model), X, y, level)
    return draw_predictions(review, style.pick(review.targets, target), ax)


def calibration(
    model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the coverage of intervals against their level, or a classifier's reliability diagram.

    A calibrated model stays within the grey band. On training rows, the curve is leave-one-out.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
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
    >>> ax = dubito.plots.calibration(model, X[300:], y[300:])
    """
    review = Review(fitted_of(model), X, y)
    return draw_calibration(review, style.pick(review.targets, target), ax)


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix, which counts observed against predicted classes.

    Parameters
    ----------
    model : BNNClassifier
        A fitted classifier.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> X = X[["mean radius", "mean texture"]]
    >>> model = dubito.BNNClassifier(effort="quick", random_state=0).fit(X[::2], y[::2])
    >>> ax = dubito.plots.confusion(model, X[1::2], y[1::2])
    """
    return draw_confusion(Review(fitted_of(model), X, y), ax)


def surprises(
    model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the ten rows that the model least expected, numbered from 1.

    Parameters
    ----------
    model : BNNRegressor or BNNClassifier
        A fitted model.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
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
    >>> ax = dubito.plots.surprises(model, X[300:], y[300:])
    """
    review = Review(fitted_of(model), X, y)
    return draw_surprises(review, style.pick(review.targets, target), ax)


def draw_predictions(review: Review, target: int, ax: Axes | None) -> Axes:
    """Draw predictions and their intervals against the observed values, for a sample of rows."""
    if review.classes:
        raise ValueError("That figure is for a numeric target. For classes, use plots.confusion.")
    name = review.targets[target]
    ax = style.axes(ax, f"observed {name}", f"predicted {name}")
    rows = np.flatnonzero(~np.isnan(review.y[target]) & ~review.bounds.censored[target])
    if not len(rows):
        raise ValueError("That figure needs rows that are not censored. Use plots.survival.")
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_BARS]
    y, mean = review.y[target, rows], review.fitted_mean[target, rows]
    lower, upper = review.interval[:, target, rows]
    inside, marks = (lower <= y) & (y <= upper), []
    for chosen, colour, marker in ((inside, style.BLUE, "o"), (~inside, style.ORANGE, "D")):
        ax.vlines(y[chosen], lower[chosen], upper[chosen], color=colour, alpha=0.3, linewidth=1)
        marks.append(
            ax.scatter(y[chosen], mean[chosen], s=9, color=colour, marker=marker, zorder=3)
        )
    ax.plot(*[[y.min(), y.max()]] * 2, color=style.GREY, linestyle="--", linewidth=1)
    style.legend(ax, marks, [f"inside its {review.level * 100:g}% interval", "outside it"])
    return ax


def draw_calibration(review: Review, target: int, ax: Axes | None) -> Axes:
    """Draw the calibration curve, with the band that a calibrated model stays in."""
    if review.classes:
        which = review.fitted.targets.positive
        of = "a class" if which is None else style.plain(review.classes[which])
        ax = style.axes(ax, f"predicted probability of {of}", "observed frequency")
    else:
        ax = style.axes(ax, "level of the interval", f"share of {review.targets[target]} inside")
    stated, observed, _ = curve = review.calibration(target)
    low, high = np.clip([stated - curve.band, stated + curve.band], 0, 1)
    band = style.band(ax, stated, low, high, 0.18, style.GREY)
    ax.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
    (line,) = ax.plot(stated, observed, color=style.BLUE, marker="o", markersize=4)
    style.legend(ax, [line, band], ["observed", "ideal, with sampling error"])
    return ax


def draw_confusion(review: Review, ax: Axes | None) -> Axes:
    """Draw the confusion matrix of the commonest classes."""
    if not review.classes:
        raise ValueError("That figure is for classes. Use plots.predicted_vs_observed.")
    ax = style.axes(ax, f"predicted {review.targets[0]}", f"observed {review.targets[0]}")
    counts = np.zeros((len(review.classes),) * 2, int)
    np.add.at(counts, (review.y[0].astype(int), review.held_out.mean.argmax(axis=0)), 1)
    common = np.argsort(-counts.sum(axis=1), kind="stable")[: style.MOST_NAMES]
    shown = [index for index in review.fitted.targets.shown if index in common]
    counts = counts[np.ix_(shown, shown)]
    ax.pcolormesh(*[np.arange(len(shown))] * 2, counts, cmap="Blues", vmin=0)
    ax.invert_yaxis()
    ax.grid(False)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        ax.text(column, row, str(count), color=colour, ha="center", va="center", fontsize="small")
    for side in "xy":
        style.name_ticks(ax, side, [review.classes[index] for index in shown])
    return ax


def draw_surprises(review: Review, target: int, ax: Axes | None) -> Axes:
    """Draw the least expected rows."""
    rows, name = review.surprising(target)[::-1], review.targets[target]
    at = np.arange(len(rows))
    if review.classes:
        ax = style.axes(ax, f"probability given to the observed {name}", "row")
        ax.barh(at, np.exp(review.held_out.log_density[rows]), color=style.ORANGE)
    else:
        ax = style.axes(ax, name, "row")
        bars = ax.hlines(at, *review.interval[:, target, rows], color=style.BLUE, linewidth=4)
        seen = ax.scatter(review.y[target, rows], at, color=style.ORANGE, marker="D", zorder=3)
        style.legend(ax, [bars, seen], [f"{review.level * 100:g}% interval", "observed"])
    style.name_ticks(ax, "y", review.positions[rows] + 1)
    return ax


def lift(model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the mean outcome beside the mean prediction, for each decile of the prediction.

    With an exposure, the means are rates. No row may be censored.

    Parameters
    ----------
    model : BNNRegressor
        A fitted regressor.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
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
    >>> ax = dubito.plots.lift(model, X[300:], y[300:])
    """
    review = Review(fitted_of(model), X, y)
    if review.classes or review.bounds.censored.any():
        raise ValueError("That figure is for numbers with no censoring. Use plots.calibration.")
    return draw_lift(review, style.pick(review.targets, target), ax)


def draw_lift(review: Review, target: int, ax: Axes | None) -> Axes:
    """Draw the lift chart. With an exposure, the rows are ranked by rate and weighted by it."""
    known, fields = review.weight[target] > 0, review.inputs.fields
    size = np.broadcast_to(fields.get("exposure", 1.0), review.weight.shape)[target, known]
    y, mean, weight = (
        array[target, known] for array in (review.y, review.held_out.mean, review.weight)
    )
    order, mass = np.argsort(mean / size), weight * size
    tenth = (np.cumsum(mass[order]) - mass[order] / 2)[order.argsort()] / mass.sum() * _BINS
    at, bins = np.unique(tenth.astype(int), return_inverse=True)
    actual, expected = (np.bincount(bins, weight * array) for array in (y, mean))
    squares = np.bincount(bins, (weight * (y - mean)) ** 2 / review.fitted.repeats(weight))
    total, per = np.bincount(bins, mass), " per unit of exposure" * ("exposure" in fields)
    name = f"mean {style.plain(review.targets[target], 16)}{per}"
    ax = style.axes(ax, "decile of the prediction", name)
    lines: list[Any] = ax.plot(at + 1, expected / total, "-", color=style.BLUE)
    errors = 2 * np.sqrt(squares) / total
    lines.append(ax.errorbar(at + 1, actual / total, errors, fmt="o", color=style.ORANGE))
    ax.set_xticks(at + 1)
    style.legend(ax, lines, ["expected", "actual ± 2 standard errors"])
    return ax


def draw_segments(segments: list[dict[str, Any]], ax: Axes | None) -> Axes:
    """Draw each segment's mean error. Of many segments, show those that are farthest off."""
    table = pd.DataFrame(segments)
    if "outcome" in table:
        table["segment"] += ": " + table["outcome"]
    error = table["actual"] - table["expected"]
    table = table.assign(error=error / table["rows"], z=(error / table["se"]).abs().fillna(0))
    table = table.sort_values(["off", "z"]).tail(_MOST_SEGMENTS).sort_index(ascending=False)
    ax, at = style.axes(ax, "actual minus expected, per row", ""), np.arange(len(table))
    colours = np.where(table["off"], style.ORANGE, style.BLUE)
    margin = 2 * table["se"] / table["rows"]
    ax.axvline(0, color=style.GREY, linewidth=1)
    ax.hlines(at, table["error"] - margin, table["error"] + margin, list(colours))
    ax.scatter(table["error"], at, color=colours)
    style.name_ticks(ax, "y", table["segment"])
    ax.set_ylim(-0.6, len(table) - 0.4)
    return ax
