"""How the chains behaved."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dubito.estimators.base import fitted_of
from dubito.report.plots import style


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
