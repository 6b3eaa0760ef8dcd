"""What acting on a class's probability would give."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dubito.common.arrays import Floats
from dubito.core.fitted import deciding
from dubito.core.fitted.outcomes import outcome_index
from dubito.estimators.base import fitted_of
from dubito.report.plots import style
from dubito.report.review import Review


def thresholds(model: Any, X: Any, y: Any, *, outcome: Any = None, ax: Axes | None = None) -> Axes:
    """Precision and recall against the threshold. By default, of the positive or rarest class."""
    review = Review(fitted_of(model), X, y)
    return draw_thresholds(
        review, None if outcome is None else outcome_index(review.fitted.targets, outcome), ax
    )


def draw_thresholds(review: Review, which: int | None, ax: Axes | None) -> Axes:
    name, chances, flagged, found = _ranked(review, which)
    ax, lines = style.axes(ax, f"flag a row if its probability of {name} is at least", "share"), []
    shares = found / flagged, found / (found[-1] or 1), flagged / flagged[-1]
    for share, colour in zip(shares, style.PALETTE, strict=False):
        lines += ax.step(chances, share, color=colour, where="post")
    ax.set_xlim(0, 1)
    style.legend(ax, lines, ["precision", "recall", "rows flagged"])
    return ax


def draw_costs(review: Review, costs: dict[str, float], ax: Axes | None) -> Axes:
    """For two classes."""
    name, chances, flagged, found = _ranked(review, None)
    which, prices = (
        review.fitted.targets.positive or 0,
        deciding.prices(review.fitted.targets, costs),
    )
    paid = prices[which] * (found[-1] - np.append(0, found))
    paid = (paid + prices[1 - which] * np.append(0, flagged - found)) / flagged[-1]
    ax = style.axes(ax, f"flag a row if its probability of {name} is at least", "cost per row")
    lines = ax.step([1, *chances, 0], [*paid, paid[-1]], color=style.BLUE, where="post")
    best = prices[1 - which] / (prices.sum() or 1)
    lines.append(ax.axvline(best, color=style.GREY, linestyle="--", linewidth=1))
    ax.set(xlim=(0, 1), ylim=(0, None))
    style.legend(ax, lines, ["on these rows", f"least expected, at {best:.3g}"])
    return ax


def draw_gains(review: Review, ax: Axes | None) -> Axes:
    name, _, flagged, found = _ranked(review, None)
    ax = style.axes(ax, "share of all rows flagged, most probable first", f"share of {name} found")
    lines = ax.plot([0, *flagged / flagged[-1]], [0, *found / (found[-1] or 1)], color=style.BLUE)
    lines += ax.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
    style.legend(ax, lines, ["the model", "at random"])
    return ax


def _ranked(review: Review, which: int | None) -> tuple[str, Floats, Floats, Floats]:
    """The class's falling probabilities, and the running totals of all rows and of its own."""
    if not review.classes:
        raise ValueError("That figure is for classes. Use plots.predicted_vs_observed.")
    totals = np.bincount(review.y[0].astype(int), review.weight[0])
    which = review.fitted.targets.positive if which is None else which
    which = int(np.argmin(np.where(totals > 0, totals, np.inf))) if which is None else which
    order = np.argsort(-review.held_out.mean[which])
    chances, weight = review.held_out.mean[which, order], review.weight[0, order]
    found = np.cumsum(weight * (review.y[0, order] == which))
    return style.plain(review.classes[which]), chances, np.cumsum(weight), found
