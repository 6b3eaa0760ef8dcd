"""Score forecasts by their horizon, beside the naive and seasonal naive forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.forecast.future import time_index_of
from dubito.forecast.terms import seasons
from dubito.forecast.time_index import TimeIndex
from dubito.prediction.fitted import Fitted, Observed
from dubito.report.scores import score

_KEPT = ("rows", "rmse", "coverage", "log_loss", "accuracy")


def steps_ahead(time_index: TimeIndex, x: Floats) -> Floats:
    """Return how many time steps each encoded row lies after the training rows, or else 0."""
    times = time_index.times(x.T)
    steps = np.maximum(1, np.rint((times - time_index.now) / time_index.steps.length))
    return np.where(time_index.is_after(times, time_index.now), steps, 0)


def by_horizon(fitted: Fitted, X: pd.DataFrame, y: Any, level: float) -> dict[int, dict[str, Any]]:
    """Return the first target's scores at horizons of 1, 2-3, 4-7 steps and so on.

    Each key is the first step of its band. The table's earlier rows give the naive forecasts, which
    are scored by RMSE or, for classes, by accuracy.
    """
    observed, time_index = fitted.observe(X, y, new_classes=True), time_index_of(fitted)
    steps, by_band = steps_ahead(time_index, observed.inputs.values), {}
    bands, (truth, *_) = 2 ** np.floor(np.log2(np.maximum(steps, 0.5))), observed.y
    naive = {} if observed.bounds.censored.any() else _naive_forecasts(fitted, observed, steps > 0)
    for band in np.unique(bands[(steps > 0) & ~np.isnan(truth)]).astype(int).tolist():
        at = observed.positions[bands == band]
        scores = score(fitted, X.iloc[at], y.iloc[at] if hasattr(y, "iloc") else y[at], level)
        scores = scores.get("targets", {}).get(fitted.targets.names[0], scores)
        by_band[band] = {name: scores[name] for name in _KEPT if name in scores}
        rows = (bands == band) & ~np.isnan(truth)
        for name, forecasts in naive.items():
            errors, weight = (forecasts - truth)[rows], observed.weight[0, rows]
            if fitted.targets.classes is None:
                by_band[band][f"{name}_rmse"] = float(np.average(errors**2, weights=weight) ** 0.5)
            else:
                by_band[band][f"{name}_accuracy"] = float(np.average(errors == 0, weights=weight))
    return by_band


def band_name(first: int) -> str:
    """Return the label of the band of horizons that starts at this step."""
    return f"{first}-{2 * first - 1}" if first > 1 else "1"


def _naive_forecasts(fitted: Fitted, observed: Observed, later: Any) -> dict[str, Floats]:
    """Return each row's last observed value, and the one from whole seasons earlier.

    A series with no earlier row takes the average over all series.
    """
    time_index, x = time_index_of(fitted), observed.inputs.values.T
    rows = pd.DataFrame({"time": time_index.times(x), "series": time_index.series.numbers(x)})
    past = rows.assign(value=observed.y[0])[~later].dropna()
    if past.empty:
        return {}
    average = "mean" if fitted.targets.classes is None else lambda values: values.mode()[0]
    both = pd.concat([past[past["series"] > 0], past.assign(series=0.0)])
    past = both.groupby(["time", "series"], as_index=False).agg(average)
    rows["series"] *= rows["series"].isin(past["series"])
    wanted = {"last": time_index.now + 0 * rows["time"]}
    if period := _period(fitted):
        cycles = np.ceil((rows["time"] - time_index.now - time_index.steps.length / 2) / period)
        wanted["seasonal"] = rows["time"] - period * cycles
    forecasts = {}
    for name, times in wanted.items():
        ordered = rows.assign(time=times).sort_values("time")
        nearest = pd.merge_asof(ordered, past, on="time", by="series", direction="nearest")
        forecasts[name] = nearest["value"].set_axis(ordered.index).sort_index().to_numpy()
    return forecasts


def _period(fitted: Fitted) -> float | None:
    """Return the shortest calendar period other than the month, or else the first fitted one."""
    if periods := [p.mean for name, p in seasons(time_index_of(fitted)).items() if name != "month"]:
        return periods[0]
    layers = fitted.posterior.state_space.layers  # type: ignore[union-attr]
    frequencies = [k.waves[0, 0] for k in layers if k.waves[:1, 0].any()]
    return 1 / frequencies[0] if frequencies else None
