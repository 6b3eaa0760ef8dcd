"""Two inputs at once."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from dubito.core.fitted.outcomes import outcome_index, outcome_title
from dubito.estimators.base import fitted_of
from dubito.judging.dependence import strongest_pair
from dubito.report.plots import style

_MOST_TICKS, _LARGEST_DOT = 6, 50


def interaction(
    model: Any,
    X: Any,
    columns: Any = None,
    *,
    level: float = 0.9,
    outcome: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A map of the mean prediction over two inputs; by default, the two that interact most.

    Each cell's dot is as wide as its credible band.
    """
    fitted = fitted_of(model)
    if (columns := columns or strongest_pair(fitted, fitted.schema.encode(X))) is None:
        raise ValueError("The model has no two inputs to vary. Use plots.partial_dependence.")
    if not isinstance(columns, list | tuple) or len(columns) != 2:
        raise ValueError(f"columns must be a pair, as ('age', 'dose'), not {columns!r}.")
    table, targets = model.partial_dependence(X, columns, level), fitted.targets
    which = (targets.positive or 0) if outcome is None else outcome_index(targets, outcome)
    own = table[table["outcome"] == targets.outcomes[which]]
    across, up = own["value"].drop_duplicates(), own["second_value"].drop_duplicates()
    mean, width = (
        part.to_numpy().reshape(len(across), -1).T
        for part in (own["mean"], own["upper"] - own["lower"])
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
    if values.dtype.kind == "M":
        values = values.astype(str).str[: 10 if np.ptp(values) > pd.Timedelta(days=15) else 16]
    elif values.dtype.kind == "f":
        places = max(0, 2 - int(np.floor(np.log10(np.ptp(values) or 1))))
        values = values.map(lambda own: f"{round(own, places):.10g}")
    return [str(own) * (k % step == 0) for k, own in enumerate(values)]
