"""How the chains behaved."""

from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from dubito.plots import style


def chains(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each chain's log likelihood per training row, draw by draw."""
    check_is_fitted(model)
    ax = style.axes(ax, "draw", "log likelihood per row")
    networks = model.diagnostics_.networks
    colours, lines = dict(zip(dict.fromkeys(networks), cycle(style.PALETTE))), {}
    for network, trace in zip(networks, model._fitted.trace, strict=True):
        (lines[network],) = ax.plot(trace, color=colours[network], linewidth=0.9, alpha=0.75)
    style.legend(ax, lines.values(), lines)
    return ax
