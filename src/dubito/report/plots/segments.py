"""Actual against expected: by segment, and by tenths of the prediction."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dubito.estimators.base import fitted_of
from dubito.report.plots import style
from dubito.report.review import Review

_BINS, _MOST_SEGMENTS = 10, 16


def lift(model: Any, X: Any, y: Any, *, target: str | None = None, ax: Axes | None = None) -> Axes:
    """The mean outcome beside the mean prediction, for each tenth of the rows by prediction."""
    review = Review(fitted_of(model), X, y)
    if review.classes or review.bounds.censored.any():
        raise ValueError("That figure is for numbers with no censoring. Use plots.calibration.")
    return draw_lift(review, style.pick(review.targets, target), ax)


def draw_lift(review: Review, target: int, ax: Axes | None) -> Axes:
    """With an exposure, the rows are ranked and weighed by it, and the means are rates."""
    known, fields = review.weight[target] > 0, review.inputs.fields
    size = np.broadcast_to(fields.get("exposure", 1.0), review.weight.shape)[target, known]
    y, mean, weight = (
        own[target, known] for own in (review.y, review.held_out.mean, review.weight)
    )
    order, mass = np.argsort(mean / size), weight * size
    tenth = (np.cumsum(mass[order]) - mass[order] / 2)[order.argsort()] / mass.sum() * _BINS
    at, bins = np.unique(tenth.astype(int), return_inverse=True)
    actual, expected = (np.bincount(bins, weight * own) for own in (y, mean))
    squares = np.bincount(bins, (weight * (y - mean)) ** 2 / review.fitted.repeats(weight))
    total, per = np.bincount(bins, mass), " per unit of exposure" * ("exposure" in fields)
    name = f"mean {style.plain(review.targets[target], 16)}{per}"
    ax = style.axes(ax, "tenth, from the lowest prediction up", name)
    lines: list[Any] = ax.plot(at + 1, expected / total, "-", color=style.BLUE)
    errors = 2 * np.sqrt(squares) / total
    lines.append(ax.errorbar(at + 1, actual / total, errors, fmt="o", color=style.ORANGE))
    ax.set_xticks(at + 1)
    style.legend(ax, lines, ["expected", "actual ± 2 standard errors"])
    return ax


def draw_segments(segments: list[dict[str, Any]], ax: Axes | None) -> Axes:
    """Of many, those that are farthest off."""
    table = pd.DataFrame(segments)
    if "outcome" in table:
        table["segment"] += ": " + table["outcome"]
    gap = table["actual"] - table["expected"]
    table = table.assign(gap=gap / table["rows"], z=(gap / table["se"]).abs().fillna(0))
    table = table.sort_values(["off", "z"]).tail(_MOST_SEGMENTS).sort_index(ascending=False)
    ax, at = style.axes(ax, "actual less expected, per row", ""), np.arange(len(table))
    colours, reach = (
        np.where(table["off"], style.ORANGE, style.BLUE),
        2 * table["se"] / table["rows"],
    )
    ax.axvline(0, color=style.GREY, linewidth=1)
    ax.hlines(at, table["gap"] - reach, table["gap"] + reach, list(colours))
    ax.scatter(table["gap"], at, color=colours)
    style.name_ticks(ax, "y", table["segment"])
    ax.set_ylim(-0.6, len(table) - 0.4)
    return ax
