"""Rolling-origin evaluation, which widens each layer's intervals where they covered too little."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, rel_entr

from dubito.common.arrays import Floats, Ints, Mask
from dubito.diagnostics.held_out import LEVEL, ForecastCheck
from dubito.forecast.dynamics import Dynamics, ahead, variance_of
from dubito.forecast.filtering import Filter, State
from dubito.forecast.time_index import TimeIndex

_ORIGINS, _HORIZONS, _FIRST_SHARE = 40, 10, 0.25
_NORMAL_QUANTILE = ndtri((1 + LEVEL) / 2)
# The dynamics were fitted to the rows that are forecast, so no factor is below 1. They also change
# with time, so the factor's prior median is 1.6 at a horizon of one whole span.
_FACTORS, _FACTOR_SD, _CHANGE = 2 ** np.linspace(0, 2, 33), 0.25, 0.6


class Backtest(NamedTuple):
    """Forecasts and outcomes, as (origins, horizons, series). A value is NaN if there is none."""

    value: Floats
    forecast: Floats
    variance: Floats  # This is the state's share of the forecast variance, and `noise` is the rest.
    noise: Floats

    def inside(self, factor: Floats | float = 1.0) -> Floats:
        """Return whether each interval covers its value, with the state's sd times `factor`."""
        half_width = _NORMAL_QUANTILE * np.sqrt(self.variance * factor**2 + self.noise)
        return np.where(
            np.isnan(self.value), np.nan, np.abs(self.value - self.forecast) < half_width
        )


class RollingOrigins:
    """The cut-offs to forecast from, and for each horizon the bin about that far ahead."""

    def __init__(self, times: Floats, time_index: TimeIndex) -> None:
        step, count = time_index.steps.length, len(times)
        self.bins = np.unique(
            np.linspace(max(1, _FIRST_SHARE * count), count - 2, _ORIGINS).astype(int)
        )
        steps = np.unique(np.geomspace(1, max(1, time_index.span / step / 3), _HORIZONS).round())
        self.steps, self.horizons = steps, steps * step / time_index.span
        wanted = times[self.bins, None] + steps * step
        self.targets: Ints = np.abs(wanted[..., None] - times).argmin(axis=-1)
        self.leads = (times[self.targets] - times[self.bins, None]) / time_index.span
        self.valid: Mask = np.abs(self.leads / self.horizons - 1) < 0.3
        # Overlapping forecasts are weighted so that together they count as one.
        apart = (
            np.gradient(times[self.bins]) / time_index.span if len(self.bins) > 1 else np.zeros(1)
        )
        self.shares = np.minimum(1, apart[:, None] / self.horizons)

    def watch(
        self, results: list[Floats], series: Ints, at: int, kalman: Filter, state: State
    ) -> None:
        """Append the forecasts from bin `at` to the results, if that bin is an origin."""
        if at in self.bins:
            results.append(self._forecast_from(len(results), kalman, state, series))

    def _forecast_from(self, index: int, kalman: Filter, state: State, series: Ints) -> Floats:
        """Return the stacked fields of `Backtest` for one origin, given the state there."""
        targets, leads, dynamics = (
            self.targets[index],
            np.maximum(self.leads[index], 0),
            kalman.dynamics,
        )
        move, blur = dynamics.move(leads), kalman.blur[targets].T
        move = move._replace(kept=move.kept * blur, fading=move.fading * blur**2)
        loadings, added = (part[..., None] for part in ahead(move, kalman.waves[:, targets]))
        mean, covariance, errors = (part[..., None, series] for part in state)
        means = np.sum(loadings * mean.mean(axis=1), axis=0)
        by_set = Dynamics(*(part[..., None] for part in dynamics))
        size = by_set.size(errors[0], errors[1], leads[:, None])
        variance = np.mean(size * (variance_of(loadings, covariance) + added), axis=0) + means.var(
            axis=0
        )
        precision = kalman.cells.precision[targets][:, series]
        noise = np.mean(size * dynamics.noise[..., None] ** 2, axis=0) / (precision + 1e-300)
        is_known = self.valid[index, :, None] & (precision > 0) & (errors[1, 0] > 0)
        value = np.where(
            is_known, kalman.cells.values[targets][..., series].mean(axis=(1, 2)), np.nan
        )
        return np.stack([value, means.mean(axis=0), variance, noise])

    def calibrate(self, backtest: Backtest, is_noise_known: bool) -> Floats:
        """Return the most probable factor on the sd at each horizon, given the nearby misses.

        Where the likelihood fixes the noise, as for classes, the working response is far from
        normal. An interval would then miss every rare outcome, so only the variance is judged.
        """
        cost = (self._variance_cost if is_noise_known else self._coverage_cost)(backtest)
        places = np.arange(len(self.horizons))
        near = np.exp(-((places[:, None] - places) ** 2) / 4.5) / 2
        usual = 1 + _CHANGE * self.horizons**0.5
        cost = cost @ near + (np.log(_FACTORS[:, None] / usual) / _FACTOR_SD) ** 2 / 2
        return _FACTORS[cost.argmin(axis=0)]  # type: ignore[no-any-return]

    def _coverage_cost(self, backtest: Backtest) -> Floats:
        """Return the binomial deviance of the intervals' coverage, as (factors, horizons)."""
        count = self._total(~np.isnan(backtest.value))
        hits = np.array([self._total(backtest.inside(factor)) for factor in _FACTORS])
        covered = (hits + 0.5 * LEVEL) / (count + 0.5)
        return count * (rel_entr(covered, LEVEL) + rel_entr(1 - covered, 1 - LEVEL))  # type: ignore[no-any-return]

    def _variance_cost(self, backtest: Backtest) -> Floats:
        """Return the negative normal quasi-likelihood, which the true variance minimises."""
        squares = (backtest.value - backtest.forecast) ** 2
        variances = (backtest.variance * factor**2 + backtest.noise for factor in _FACTORS)
        return np.array([self._total(np.log(each) + squares / each) / 2 for each in variances])

    def _total(self, values: Floats | Mask) -> Floats:
        return np.nansum(self.shares[..., None] * values, axis=(0, 2))

    def figures(self, layers: list[Backtest], calibrations: list[Floats]) -> ForecastCheck | None:
        """Return the coverage of the layers' sum, before and after calibration.

        The first layer's backtest must hold the observed values.
        """
        values, forecasts, variances, noises = np.stack(layers, axis=1)
        if not (kept := ~np.isnan(values[0]).all(axis=(0, 2))).any():
            return None
        columns = [self.steps[kept]]
        for factors in (1, np.array(calibrations)[:, None, :, None]):
            whole = Backtest(
                values[0], forecasts.sum(0), np.sum(variances * factors**2, 0), noises[0]
            )
            columns.append(np.nanmean(whole.inside()[:, kept], axis=(0, 2)))
        return ForecastCheck(len(self.bins), *(tuple(column.tolist()) for column in columns))
