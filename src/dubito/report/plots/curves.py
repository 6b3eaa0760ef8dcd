"""Functions of one input."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from dubito.common import notes
from dubito.core.table.targets import Targets
from dubito.io.cells.interpret import to_numbers
from dubito.io.frames import as_frame
from dubito.report.plots import style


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
        handles.append(
            ax.fill_between(grid[name], lower, upper, color=style.BLUE, alpha=alpha, linewidth=0)
        )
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
    ax.plot(
        x[order],
        functions.reshape(draws, len(x), -1)[:, order, 0].T,
        color=style.BLUE,
        alpha=0.6,
        linewidth=1,
    )
    return ax


def _one_input(model: Any, X: Any) -> tuple[str, np.ndarray]:
    frame, _ = as_frame(X)
    if frame.shape[1] != 1 or is_classifier(model):
        raise ValueError(
            "That figure is for a regressor with one input. Use plots.partial_dependence."
        )
    return frame.columns[0], to_numbers(frame.iloc[:, 0], frame.columns[0])
