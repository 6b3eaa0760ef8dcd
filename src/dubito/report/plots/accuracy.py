"""Predictions against what was observed. On training rows, calibration is leave-one-out."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dubito.estimators.base import fitted_of
from dubito.report.plots import style
from dubito.report.review import Review

_MOST_BARS, _MOST_CLASSES = 300, 15


def predicted_vs_observed(
    model: Any,
    X: Any,
    y: Any,
    *,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's prediction and interval against its observed value."""
    review = Review(fitted_of(model), X, y, level)
    return draw_predictions(review, style.pick(review.targets, target), ax)


def calibration(
    model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """How often intervals of each level hold the truth; for classes, the reliability diagram."""
    review = Review(fitted_of(model), X, y)
    return draw_calibration(review, style.pick(review.targets, target), ax)


def confusion(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A classifier's counts of observed against predicted classes."""
    return draw_confusion(Review(fitted_of(model), X, y), ax)


def surprises(
    model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None
) -> Axes:
    """The ten rows that the model least expected, numbered from 1."""
    review = Review(fitted_of(model), X, y)
    return draw_surprises(review, style.pick(review.targets, target), ax)


def draw_predictions(review: Review, target: int, ax: Axes | None) -> Axes:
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
    if review.classes:
        which = review.fitted.targets.positive
        of = "a class" if which is None else style.plain(review.classes[which])
        ax = style.axes(ax, f"predicted probability of {of}", "share that were so")
    else:
        ax = style.axes(ax, "level of the interval", f"share of {review.targets[target]} inside")
    stated, found, _ = curve = review.calibration(target)
    low, high = np.clip([stated - curve.band, stated + curve.band], 0, 1)
    band = ax.fill_between(stated, low, high, color=style.GREY, alpha=0.18, linewidth=0)
    ax.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
    (line,) = ax.plot(stated, found, color=style.BLUE, marker="o", markersize=4)
    style.legend(ax, [line, band], ["found", "ideal, give or take chance"])
    return ax


def draw_confusion(review: Review, ax: Axes | None) -> Axes:
    if not review.classes:
        raise ValueError("That figure is for classes. Use plots.predicted_vs_observed.")
    ax = style.axes(ax, f"predicted {review.targets[0]}", f"observed {review.targets[0]}")
    counts = np.zeros((len(review.classes),) * 2, int)
    np.add.at(counts, (review.y[0].astype(int), review.held_out.mean.argmax(axis=0)), 1)
    common = np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES]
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
