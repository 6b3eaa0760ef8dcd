"""Figures. Each function takes an optional Matplotlib `ax`, and returns the axes it drew on.

With several targets, `target` names the one to show; the first is the default.
"""

from dubito.report.plots.accuracy import calibration, confusion, predicted_vs_observed, surprises
from dubito.report.plots.curves import fit, prior_draws
from dubito.report.plots.effects import partial_dependence, relevance
from dubito.report.plots.forecasts import forecast
from dubito.report.plots.pairs import interaction
from dubito.report.plots.sampling import chains, width_posterior
from dubito.report.plots.segments import lift
from dubito.report.plots.survival import survival
from dubito.report.plots.thresholds import thresholds
from dubito.report.plots.waterfall import waterfall

__all__ = [
    "calibration",
    "chains",
    "confusion",
    "fit",
    "forecast",
    "interaction",
    "lift",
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
