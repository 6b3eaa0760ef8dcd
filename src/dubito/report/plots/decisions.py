"""Plot what acting on a classifier would give: errors by threshold, costs and gains."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dubito.common.arrays import Floats
from dubito.estimators.base import fitted_of
from dubito.prediction import classes
from dubito.prediction.outcomes import outcome_index
from dubito.report.plots import style
from dubito.report.review import Review


def thresholds(model: Any, X: Any, y: Any, *, outcome: Any = None, ax: Axes | None = None) -> Axes:
    """Plot precision and recall against the probability threshold.

    Parameters
    ----------
    model : BNNClassifier
        A fitted classifier.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.
    outcome : str, optional
        The class to show. By default it is the positive class, or else the rarest.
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
    >>> ax = dubito.plots.thresholds(model, X[1::2], y[1::2])
    """
    review = Review(fitted_of(model), X, y)
    which = None if outcome is None else outcome_index(review.fitted.targets, outcome)
    return draw_thresholds(review, which, ax)


def draw_thresholds(review: Review, which: int | None, ax: Axes | None) -> Axes:
    """Draw precision, recall and the share of flagged rows against the threshold."""
    name, probabilities, flagged, hits = _cumulative_hits(review, which)
    ax, lines = style.axes(ax, f"flag a row if its probability of {name} is at least", "share"), []
    shares = hits / flagged, hits / (hits[-1] or 1), flagged / flagged[-1]
    for share, colour in zip(shares, style.PALETTE, strict=False):
        lines += ax.step(probabilities, share, color=colour, where="post")
    ax.set_xlim(0, 1)
    style.legend(ax, lines, ["precision", "recall", "rows flagged"])
    return ax


def draw_costs(review: Review, costs: dict[str, float], ax: Axes | None) -> Axes:
    """Draw the cost per row against the threshold, for two classes."""
    name, probabilities, flagged, hits = _cumulative_hits(review, None)
    which = review.fitted.targets.positive or 0
    prices = classes.prices(review.fitted.targets, costs)
    paid = prices[which] * (hits[-1] - np.append(0, hits))
    paid = (paid + prices[1 - which] * np.append(0, flagged - hits)) / flagged[-1]
    ax = style.axes(ax, f"flag a row if its probability of {name} is at least", "cost per row")
    lines = ax.step([1, *probabilities, 0], [*paid, paid[-1]], color=style.BLUE, where="post")
    best = prices[1 - which] / (prices.sum() or 1)
    lines.append(ax.axvline(best, color=style.GREY, linestyle="--", linewidth=1))
    ax.set(xlim=(0, 1), ylim=(0, None))
    style.legend(ax, lines, ["on these rows", f"least expected, at {best:.3g}"])
    return ax


def draw_gains(review: Review, ax: Axes | None) -> Axes:
    """Draw the cumulative gains curve of the positive or rarest class."""
    name, _, flagged, hits = _cumulative_hits(review, None)
    ax = style.axes(ax, "share of all rows flagged, most probable first", f"share of {name} found")
    lines = ax.plot([0, *flagged / flagged[-1]], [0, *hits / (hits[-1] or 1)], color=style.BLUE)
    lines += ax.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
    style.legend(ax, lines, ["the model", "at random"])
    return ax


def _cumulative_hits(review: Review, which: int | None) -> tuple[str, Floats, Floats, Floats]:
    """Rank the rows by their probability of a class, from the highest down.

    Return the class's name, the sorted probabilities, and the cumulative weights of all rows and of
    the rows in that class.
    """
    if not review.classes:
        raise ValueError("That figure is for classes. Use plots.predicted_vs_observed.")
    totals = np.bincount(review.y[0].astype(int), review.weight[0])
    which = review.fitted.targets.positive if which is None else which
    which = int(np.argmin(np.where(totals > 0, totals, np.inf))) if which is None else which
    order = np.argsort(-review.held_out.mean[which])
    probabilities, weight = review.held_out.mean[which, order], review.weight[0, order]
    hits = np.cumsum(weight * (review.y[0, order] == which))
    return style.plain(review.classes[which]), probabilities, np.cumsum(weight), hits
