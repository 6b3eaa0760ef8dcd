"""Forecast from earlier origins, and widen each layer at the horizons where it was too sure."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dubito.common.arrays import Floats, Ints, Mask
from dubito.diagnostics.held_out import LEVEL, ForecastCheck
from dubito.forecast.dynamics import Dynamics, ahead, variance_of
from dubito.forecast.filtering import Filter, State
from dubito.forecast.time_index import TimeIndex

_ORIGINS, _HORIZONS, _FIRST_SHARE = 40, 10, 0.25
_REACH = ndtri((1 + LEVEL) / 2)
# The dynamics have seen the rows that are forecast, so no factor is below 1. They also change with
# time, so before any trial the factor is thought to be 1.6 over a whole span.
_FACTORS, _FACTOR_SD, _CHANGE = 2 ** np.linspace(0, 2, 33), 0.25, 0.6


class Trials(NamedTuple):
    """Each is (origins, horizons, series), and NaN where there was nothing to forecast."""

    value: Floats
    forecast: Floats
    doubt: Floats  # variances
    noise: Floats

    def inside(self, factor: Floats | float = 1.0) -> Floats:
        reach = _REACH * np.sqrt(self.doubt * factor**2 + self.noise)
        return np.where(np.isnan(self.value), np.nan, np.abs(self.value - self.forecast) < reach)


class RollingOrigins:
    """Bins to forecast from, and for each horizon the bin that lies about so far ahead."""

    def __init__(self, times: Floats, time_index: TimeIndex) -> None:
        step, count = time_index.steps.length, len(times)
        self.bins = np.unique(
            np.linspace(max(1, _FIRST_SHARE * count), count - 2, _ORIGINS).astype(int)
        )
        steps = np.unique(np.geomspace(1, max(1, time_index.span / step / 3), _HORIZONS).round())
        self.steps, self.horizons = steps, steps * step / time_index.span
        wanted = times[self.bins, None] + steps * step
        self.aims: Ints = np.abs(wanted[..., None] - times).argmin(axis=-1)
        self.gaps = (times[self.aims] - times[self.bins, None]) / time_index.span
        self.valid: Mask = np.abs(self.gaps / self.horizons - 1) < 0.3
        # Forecasts that overlap tell as much as one.
        apart = (
            np.gradient(times[self.bins]) / time_index.span if len(self.bins) > 1 else np.zeros(1)
        )
        self.shares = np.minimum(1, apart[:, None] / self.horizons)

    def watch(self, found: list[Floats], series: Ints, at: int, own: Filter, state: State) -> None:
        """Add to the trials, if that bin is an origin."""
        if at in self.bins:
            found.append(self._trial(len(found), own, state, series))

    def _trial(self, index: int, own: Filter, state: State, series: Ints) -> Floats:
        """The fields of `Trials` for that origin, at which the state is."""
        aims, gaps, dynamics = self.aims[index], np.maximum(self.gaps[index], 0), own.dynamics
        move, blur = dynamics.move(gaps), own.blur[aims].T
        move = move._replace(kept=move.kept * blur, fading=move.fading * blur**2)
        loadings, more = (part[..., None] for part in ahead(move, own.waves[:, aims]))
        mean, covariance, errors = (part[..., None, series] for part in state)
        means = np.sum(loadings * mean.mean(axis=1), axis=0)
        each = Dynamics(*(part[..., None] for part in dynamics))
        size = each.size(errors[0], errors[1], gaps[:, None])
        doubt = np.mean(size * (variance_of(loadings, covariance) + more), axis=0) + means.var(
            axis=0
        )
        precision = own.cells.precision[aims][:, series]
        noise = np.mean(size * dynamics.noise[..., None] ** 2, axis=0) / (precision + 1e-300)
        is_known = self.valid[index, :, None] & (precision > 0) & (errors[1, 0] > 0)
        value = np.where(is_known, own.cells.values[aims][..., series].mean(axis=(1, 2)), np.nan)
        return np.stack([value, means.mean(axis=0), doubt, noise])

    def repair(self, trials: Trials) -> Floats:
        """The most probable factor at each horizon, given the coverage there and next to it."""
        known = ~np.isnan(trials.value)
        count = np.sum(self.shares[..., None] * known, axis=(0, 2))
        hits = [
            np.nansum(self.shares[..., None] * trials.inside(own), axis=(0, 2)) for own in _FACTORS
        ]
        covered = (np.array(hits) + 0.5 * LEVEL) / (count + 0.5)
        cost = count * (
            covered * np.log(covered / LEVEL) + (1 - covered) * np.log((1 - covered) / (1 - LEVEL))
        )
        places = np.arange(len(count))
        near = np.exp(-((places[:, None] - places) ** 2) / 4.5) / 2
        usual = 1 + _CHANGE * self.horizons**0.5
        cost = cost @ near + (np.log(_FACTORS[:, None] / usual) / _FACTOR_SD) ** 2 / 2
        return _FACTORS[cost.argmin(axis=0)]  # type: ignore[no-any-return]

    def figures(self, layers: list[Trials], repairs: list[Floats]) -> ForecastCheck | None:
        """Of the layers' sum. The first has the rows' own values."""
        values, forecasts, doubts, noises = np.stack(layers, axis=1)
        if not (kept := ~np.isnan(values[0]).all(axis=(0, 2))).any():
            return None
        found = [self.steps[kept]]
        for factors in (1, np.array(repairs)[:, None, :, None]):
            whole = Trials(values[0], forecasts.sum(0), np.sum(doubts * factors**2, 0), noises[0])
            found.append(np.nanmean(whole.inside()[:, kept], axis=(0, 2)))
        return ForecastCheck(len(self.bins), *(tuple(own.tolist()) for own in found))
