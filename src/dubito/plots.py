"""Plot a model's fit, calibration, effects and forecasts.

Each function takes an optional Matplotlib `ax`, and returns the axes that it drew on. `map` has two
panels, so it takes and returns a pair of axes. With several targets, `target` names the one to
show, and the first is the default.
"""

from dubito.report.plots.accuracy import (
    calibration,
    confusion,
    lift,
    predicted_vs_observed,
    surprises,
)
from dubito.report.plots.curves import chains, fit, prior_draws, survival, width_posterior
from dubito.report.plots.decisions import thresholds
from dubito.report.plots.effects import interaction, partial_dependence, relevance, waterfall
from dubito.report.plots.forecasts import forecast
from dubito.report.plots.maps import map

__all__ = [
    "calibration",
    "chains",
    "confusion",
    "fit",
    "forecast",
    "interaction",
    "lift",
    "map",
    "partial_dependence",
    "predicted_vs_observed",
    "prior_draws",
    "relevance",
    "surprises",
    "survival",
    "thresholds",
    "waterfall",
    "width_posterior",
]
