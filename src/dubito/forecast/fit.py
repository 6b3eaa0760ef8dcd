"""Fit the state-space component layer by layer, each to the residuals of the coarser ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.inputs import NOISE_FACTOR
from dubito.diagnostics.held_out import ForecastCheck
from dubito.forecast.dynamics import TREND, Dynamics, advance
from dubito.forecast.filtering import Cells, Filter, State
from dubito.forecast.learning import learn_dynamics
from dubito.forecast.response import Binned
from dubito.forecast.rolling import Backtest, RollingOrigins
from dubito.forecast.state_space import Layer, StateSpace
from dubito.forecast.time_index import Series, TimeIndex
from dubito.model.model import Member
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_CHECKED_SERIES = 64  # The backtest uses at most this many series.
_SHIFTS = 6  # The change in the inputs' effects is estimated at this many horizons.


def fit_state_space(
    posterior: Posterior, table: TrainingTable, time_index: TimeIndex
) -> tuple[StateSpace, ForecastCheck | None]:
    """Fit the state-space component, and return it with the first output's backtest."""
    table, rng = table.without_copies(), np.random.default_rng(0)
    binned = Binned(
        table, time_index, timed_rows(table, time_index, time_index.start, time_index.end)
    )
    by_output, expected, usual_levels, shifts = binned.gathered(posterior, _frozen(posterior))
    origins = RollingOrigins(binned.times, time_index)
    noise, is_noise_known = _noise_of(posterior, table.take(binned.rows[-256:], np.ones(1)))
    ranks = np.array([rng.permutation(posterior.size) for _ in by_output])
    checked = rng.permutation(binned.series)[:_CHECKED_SERIES]
    layers, figures = list[Layer](), list[ForecastCheck | None]()
    for output, (cells, usual) in enumerate(zip(by_output, usual_levels, strict=True)):
        # The filter follows departures from each series' usual level, which is then added back. A
        # prior about the last level would count the latest rows twice.
        cells = cells._replace(values=cells.values - np.float32(expected[output]))
        backtests, calibrations, values = [], [], cells.values.mean(axis=1)
        for series in _partitions(time_index, table.x[binned.rows].T):
            parents = parents_of(time_index, series)
            observed = cells if series == time_index.series else cells.pooled(parents)
            waves, settings = learn_dynamics(
                observed, time_index, is_noise_known[output], observed is not cells, rng
            )
            layer = first_layer(output, series, waves, settings, posterior.size)
            shown, which = np.unique(parents[checked], return_inverse=True)
            results: list[Floats] = []

            watch = partial(origins.watch, results, shown)
            layer, signal = advanced(
                layer, observed, observed.times[0], time_index, ranks[output], watch
            )
            level = np.array([np.bincount(parents, draw) for draw in usual]) / np.bincount(parents)
            layer.mean[0, :, 1:] += level
            usual = usual - level[:, parents]
            backtest = Backtest(*np.stack(results, axis=1))
            calibrations.append(origins.calibrate(backtest, is_noise_known[output]))
            backtests.append(Backtest(*(part[..., which] for part in backtest)))
            layers.append(layer._replace(repair=np.stack([origins.horizons, calibrations[-1]])))
            cells = cells._replace(values=cells.values - signal[..., parents])
        actual = np.where(
            np.isnan(backtests[-1].value), np.nan, values[origins.targets][..., checked]
        )
        backtests[0] = backtests[0]._replace(value=actual, noise=backtests[-1].noise)
        figures.append(origins.figures(backtests, calibrations))
    lags = (time_index.end - binned.times) / time_index.span
    parts = ranks, noise, _shifts(lags, *shifts), (usual_levels - expected).mean(axis=-1)
    return StateSpace(time_index, tuple(layers), *parts), figures[0]


def _noise_of(posterior: Posterior, rows: TrainingTable) -> tuple[Floats, Mask]:
    """Return each numeric target's typical noise variance, and whether each output's is known.

    The variance is in the output's units. The filter cannot learn the noise of classes, of censored
    rows, or of targets such as sparse counts, which would keep most of their variance if the noise
    parameter were 0.
    """
    is_known, count = np.ones(posterior.model.network.outputs, bool), len(rows.y)
    if rows.targets.classes is not None:
        return np.zeros(0), is_known
    inputs = rows.inputs(np.arange(len(rows.x)))
    last, fields = posterior.last_layer(inputs), inputs.fields
    usual = posterior.given(last, fields)
    least = posterior.given(last, fields | {NOISE_FACTOR: np.full((1, 1), 0.1)})
    perturbed = last + 1e-3 * (np.arange(last.shape[1]) < count)[:, None]
    slope = (posterior.given(perturbed, fields).mean() - usual.mean()) / 1e-3
    variance = usual.variance() + 1e-300
    is_known[:count] = np.median(least.variance() / variance, axis=(0, 2)) > 0.5
    is_known[:count] &= [support.has_masses for support in posterior.supports]
    is_known[:count] |= np.any(fields.get("side", 0 * rows.y), axis=1)
    return np.median(variance / (slope**2 + 1e-300), axis=(0, 2)), is_known


def _frozen(posterior: Posterior) -> Posterior:
    """Return a posterior that treats each row as at the last training time, seasons apart."""
    numbers = posterior.model.numbers
    ends = numbers.limits[1]  # type: ignore[union-attr, index]
    held = numbers._replace(limits=np.stack([np.where(ends < np.inf, ends, -np.inf), ends]))  # type: ignore[union-attr]
    members = tuple(
        Member(replace(model, numbers=held), draws) for model, draws in posterior.members
    )
    return replace(posterior, members=members)


def timed_rows(table: TrainingTable, time_index: TimeIndex, first: float, last: float) -> Ints:
    """Return the indices of the weighted rows whose time is within half a step of the range."""
    column, features = table.schema.find(time_index.name)
    times = time_index.times(table.x.T)
    is_within = np.abs(times - np.clip(times, first, last)) < time_index.steps.length / 2
    is_known = table.x[:, features.stop - 1] <= 0 if column.missing else True
    return np.flatnonzero(is_known & is_within & table.weight.any(axis=0))


def _partitions(time_index: TimeIndex, x: Floats) -> list[Series]:
    """Return the layers' distinct groupings: all rows as one, by each label, and by series."""
    each = [Series(features).widened(x) for features in [(), *zip(time_index.series.features)]]
    coarse = [series for series in each if len(series.codes) < len(time_index.series.codes)]
    return [*coarse[:1], *(series for series in coarse if len(series.codes) > 1), time_index.series]


def parents_of(time_index: TimeIndex, coarse: Series) -> Ints:
    """Return the index, from 0, of the coarse group that each series belongs to."""
    return coarse.numbers(rows_of(time_index.series)).astype(int) - 1  # type: ignore[no-any-return]


def rows_of(series: Series) -> Floats:
    """Return features, of shape (features, series), with one row of labels for each series."""
    x = np.zeros((1 + max(series.features, default=0), len(series.codes)))
    x[list(series.features)] = series.entries()
    return x


def first_layer(output: int, series: Series, waves: Floats, settings: Floats, draws: int) -> Layer:
    """Return a layer at its prior, before any observation."""
    size, count = TREND + 2 * len(waves), 1 + len(series.codes)
    covariance = np.repeat(Dynamics(*settings[..., None]).prior(size), count, axis=-1)
    covariance[0, 0, :, 0] = 0  # The terms already hold a new series' uncertain level.
    states = np.zeros((size, draws, count)), covariance, np.zeros((2, settings.shape[1], count))
    return Layer(output, series, waves, settings, *states, np.ones((2, 1)))


def advanced(
    layer: Layer,
    cells: Cells,
    since: float,
    time_index: TimeIndex,
    ranks: Ints,
    watch: Callable[[int, Filter, State], None] | None = None,
    shocks: bool = False,
) -> tuple[Layer, Floats]:
    """Filter a layer through the cells up to `now`. Return it and each bin's filtered signal."""
    sets = layer.settings.shape[1]
    slots = np.resize(np.argsort(ranks), (-(-len(ranks) // sets), sets))
    kalman = Filter(
        layer.settings, layer.waves, cells._replace(values=cells.values[:, slots]), time_index.span
    )
    parts = layer.mean[:, slots], layer.covariance, layer.errors
    state, signal = (
        State(*(part[..., 1:].astype(float) for part in parts)),
        np.empty_like(cells.values),
    )
    for k, _ in enumerate(kalman.run(state, since, shocks)):
        filtered = np.einsum("ijhs,ih->jhs", state.mean, kalman.loadings[k])
        signal[k] = filtered.reshape(slots.size, -1)[ranks]
        if watch:
            watch(k, kalman, state)
    advance(
        kalman.dynamics.move(max(0, time_index.now - cells.times[-1]) / time_index.span), *state[:2]
    )
    now = state.mean.reshape(len(state.mean), slots.size, -1)[:, ranks], *state[1:]
    mean, covariance, errors = (
        np.concatenate([old[..., :1], new], -1) for old, new in zip(layer[4:7], now, strict=True)
    )
    return layer._replace(
        mean=mean.astype(np.float32), covariance=covariance, errors=errors
    ), signal


def _shifts(lags: Floats, squares: Floats, counts: Floats) -> Floats:
    """Return horizons, and the variance of the change in the inputs' effects over each.

    The effects are assumed to change as much in the future as over an equal stretch of the past.
    """
    parts = np.array_split(np.arange(len(lags))[::-1], min(_SHIFTS, len(lags)))
    each = [
        [lags[bins].mean(), *(squares[:, bins].sum(1) / (counts[:, bins].sum(1) + 1))]
        for bins in parts
    ]
    each = [row for row in each if row[0] > 0]
    return np.maximum.accumulate(np.array([[0.0] * len(each[0]), *each])).T
