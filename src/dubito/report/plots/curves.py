"""Figures of the draws: functions of one input, survival curves, chains and sampled widths."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.data.inputs import Inputs
from dubito.data.targets import Targets
from dubito.estimators.base import fitted_of
from dubito.explain.relevance import bands
from dubito.io.cells.interpret import to_numbers
from dubito.io.frames import as_frame
from dubito.prediction.fitted import Fitted, predictive
from dubito.report import scores
from dubito.report.plots import style
from dubito.report.review import Review

_SURVIVAL_POINTS, _SURVIVAL_DRAWS, _SURVIVAL_ROWS = 60, 100, 300
_LEAST_ROWS_PER_THIRD = 20


def fit(model: Any, X: Any, y: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """The data, the mean, the band for the function and the wider one that adds the noise."""
    name, x = _one_input(model, X)
    described, bounds = Targets.of(y)
    values = bounds.values
    if len(values) > 1:
        raise ValueError("That figure is for one target. Use plots.partial_dependence.")
    margin = 0.08 * (np.nanmax(x) - np.nanmin(x))
    grid = pd.DataFrame({name: np.linspace(np.nanmin(x) - margin, np.nanmax(x) + margin, 250)})
    ax = style.axes(ax, name, described.names[0])
    handles: list[Any] = [
        ax.scatter(x, values[0], s=8, color="black", alpha=0.6, linewidth=0, zorder=3)
    ]
    handles += ax.plot(grid[name], model.predict(grid), color=style.BLUE)
    for of, alpha in (("mean", 0.35), ("observation", 0.15)):
        lower, upper = model.predict_interval(grid, level, of).reshape(-1, 2).T
        handles.append(style.band(ax, grid[name], lower, upper, alpha))
    share = f"{level * 100:g}%"
    style.legend(ax, handles, ["data", "mean", f"{share}: model doubt", f"{share}: with noise"])
    return ax


def prior_draws(
    model: Any, X: Any, y: Any = None, *, draws: int = 12, ax: Axes | None = None
) -> Axes:
    """Functions that the prior deems plausible, at the rows of X. The model need not be fitted."""
    name, x = _one_input(model, X)
    with notes.silenced():  # of the table, which a fit would report
        functions = model.prior_predictive(X, y, draws).function_draws()
    label = "function, in standard deviations" if y is None else Targets.of(y)[0].names[0]
    ax, order = style.axes(ax, name, label), np.argsort(x)
    curves = functions.reshape(draws, len(x), -1)[:, order, 0]
    ax.plot(x[order], curves.T, color=style.BLUE, alpha=0.6, linewidth=1)
    return ax


def _one_input(model: Any, X: Any) -> tuple[str, np.ndarray]:
    frame, _ = as_frame(X)
    if frame.shape[1] != 1 or is_classifier(model):
        raise ValueError(
            "That figure is for a regressor with one input. Use plots.partial_dependence."
        )
    return frame.columns[0], to_numbers(frame.iloc[:, 0], frame.columns[0])


def survival(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.9,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The curve 1 - cdf of each of a few rows, with its credible band.

    With `y`, the mean curves of the rows' thirds by prediction, beside Kaplan-Meier's.
    """
    fitted = fitted_of(model)
    if fitted.targets.classes is not None:
        raise ValueError("That figure is for a numeric target. For classes, use plots.confusion.")
    which = style.pick(fitted.targets.names, target)
    if y is not None:
        return draw_survival(Review(fitted, X, y, level), which, ax)
    checks.fraction("level", level)
    inputs = fitted.schema.encode(X)
    found = predictive(fitted.posterior, fitted.targets, inputs[:_SURVIVAL_ROWS])
    ends = found.quantile([0.005, 0.98])
    ends = ends.reshape(len(ends), -1, 2)[:, which]
    last = np.inf if fitted.follow_up is None else fitted.follow_up.last[which]
    first = 0 if fitted.posterior.supports[which].low == 0 else ends.min()
    at = np.linspace(first, min(ends.max(), last) if last > first else ends.max(), _SURVIVAL_POINTS)
    sets = {f"row {row + 1}": inputs[row : row + 1] for row in range(len(inputs[:8]))}
    if len(inputs) > len(style.PALETTE):
        sets = {f"mean of {len(inputs):,} rows": inputs}
    ax, lines = _draw(fitted, list(sets.values()), which, at, level, ax)
    style.legend(ax, lines, sets)
    return ax


def draw_survival(review: Review, target: int, ax: Axes | None) -> Axes:
    (low, high, weight), rows = review.ends(target), np.flatnonzero(review.weight[target] > 0)
    at = scores.grid(low, high, 0.99, _SURVIVAL_POINTS)
    names = ["lowest third", "middle third", "highest third"]
    names = names if len(rows) >= 3 * _LEAST_ROWS_PER_THIRD else ["predicted"]
    sets = np.array_split(np.argsort(review.held_out.mean[target, rows]), len(names))
    inputs = [review.inputs[rows[own]] for own in sets]
    ax, lines = _draw(review.fitted, inputs, target, at, review.level, ax)
    for own, colour in zip(sets, style.PALETTE, strict=False):
        ends = low[own], high[own]
        on_record = at <= np.max(ends, where=np.isfinite(ends), initial=-np.inf)
        seen = scores.observed_survival(*ends, weight[own], at)[on_record]
        ax.step(at[on_record], seen, where="post", color=colour, linewidth=1, linestyle="--")
    lines += ax.plot([], [], color=style.GREY, linewidth=1, linestyle="--")
    usual = np.all((low == high) | (high == np.inf))
    style.legend(ax, lines, [*names, "Kaplan-Meier" if usual else "observed (Turnbull)"])
    return ax


def _draw(
    fitted: Fitted, sets: list[Inputs], target: int, at: Floats, level: float, ax: Axes | None
) -> tuple[Axes, list[Any]]:
    ax, lines = style.axes(ax, fitted.targets.names[target], "chance of more than that"), []
    for inputs, colour in zip(sets, style.PALETTE, strict=False):
        rows = np.random.default_rng(0).permutation(len(inputs))[:_SURVIVAL_ROWS]
        each = fitted.posterior.thinned(_SURVIVAL_DRAWS).distribution(inputs[rows])
        draws = [1 - each.cdf(np.full((1, 1), own))[:, target].mean(axis=-1) for own in at]
        mean, lower, upper = bands(np.transpose(draws), level).values()
        style.band(ax, at, lower, upper, 0.18, colour)
        lines += ax.plot(at, mean, color=colour)
    ax.set_ylim(0, 1.02)
    return ax, lines


def chains(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each chain's log likelihood per training row, draw by draw."""
    trace = fitted_of(model).trace
    ax = style.axes(ax, "draw", "log likelihood per row")
    networks = model.diagnostics_.networks
    colours, lines = dict(zip(dict.fromkeys(networks), cycle(style.PALETTE))), {}
    for network, own in zip(networks, trace, strict=True):
        (lines[network],) = ax.plot(own, color=colours[network], linewidth=0.9, alpha=0.75)
    style.legend(ax, lines.values(), lines)
    return ax


def width_posterior(model: Any, *, ax: Axes | None = None) -> Axes:
    """The posterior of a sampled width, beside its prior and each chain's mean."""
    widths = fitted_of(model).widths
    if widths is None:
        raise ValueError("This model's width was not sampled. Fit one with hidden='adaptive'.")
    ax = style.axes(ax, "units in a hidden layer", "probability")
    shares = widths.shares.mean(axis=0)
    handles: dict[str, Any] = {}
    room = 0.85 * np.diff(widths.values).min() / len(shares)
    for layer, (own, colour) in enumerate(zip(shares, cycle(style.PALETTE))):
        at = widths.values + room * (layer - (len(shares) - 1) / 2)
        name = f"layer {layer + 1}" if len(shares) > 1 else "posterior"
        handles[name] = ax.bar(at, own, room, color=colour)
    if len(shares) == 1:
        reach = np.minimum(widths.errors, shares[0]), widths.errors
        bars = ax.errorbar(widths.values, shares[0], reach, fmt="none", color="k", linewidth=0.7)
        handles["± a standard error"] = bars
    (handles["prior"],) = ax.plot(widths.values, widths.prior, "--", color=style.GREY)
    means = widths.trace.mean(axis=(1, 2))
    (handles["a chain's mean"],) = ax.plot(means, 0 * means, "k^", clip_on=False, zorder=3)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    style.legend(ax, handles.values(), handles)
    return ax
