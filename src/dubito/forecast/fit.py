"""A fit's course in time, layer by layer: each takes what the coarser ones have left."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.inputs import NOISE_FACTOR
from dubito.diagnostics.held_out import ForecastCheck
from dubito.forecast.cells import Cells
from dubito.forecast.dynamics import TREND, Dynamics, advance
from dubito.forecast.filtering import Filter, State
from dubito.forecast.learning import learned
from dubito.forecast.response import Binned
from dubito.forecast.rolling import RollingOrigins, Trials
from dubito.forecast.state_space import Layer, StateSpace
from dubito.forecast.time_index import Series, TimeIndex
from dubito.model.model import Member
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_CHECKED_SERIES, _SHIFTS = 64, 6


def fit_state_space(
    posterior: Posterior, table: TrainingTable, time_index: TimeIndex
) -> tuple[StateSpace, ForecastCheck | None]:
    """And how it did from earlier origins, for the first output."""
    table, rng = table.without_copies(), np.random.default_rng(0)
    binned = Binned(
        table, time_index, timed_rows(table, time_index, time_index.start, time_index.end)
    )
    each, shifts = binned.gathered(posterior, _frozen(posterior))
    origins = RollingOrigins(binned.times, time_index)
    noise, is_noise_known = _noise_of(posterior, table.take(binned.rows[-256:], np.ones(1)))
    ranks = np.array([rng.permutation(posterior.size) for _ in each])
    checked = rng.permutation(binned.series)[:_CHECKED_SERIES]
    layers, figures = list[Layer](), list[ForecastCheck | None]()
    for output, cells in enumerate(each):
        trials, repairs, values = [], [], cells.values.mean(axis=1)
        for series in _partitions(time_index, table.x[binned.rows].T):
            parents = parents_of(time_index, series)
            own = cells if series == time_index.series else cells.pooled(parents)
            waves, settings = learned(
                own, time_index, is_noise_known[output], own is not cells, rng
            )
            layer = first_layer(output, series, waves, settings, posterior.size)
            shown, which = np.unique(parents[checked], return_inverse=True)
            found: list[Floats] = []

            watch = partial(origins.watch, found, shown)
            layer, signal = advanced(layer, own, own.times[0], time_index, ranks[output], watch)
            tried = Trials(*np.stack(found, axis=1))
            repairs.append(origins.repair(tried))
            trials.append(Trials(*(part[..., which] for part in tried)))
            layers.append(layer._replace(repair=np.stack([origins.horizons, repairs[-1]])))
            cells = cells._replace(values=cells.values - signal[..., parents])
        actual = np.where(np.isnan(trials[-1].value), np.nan, values[origins.aims][..., checked])
        trials[0] = trials[0]._replace(value=actual, noise=trials[-1].noise)
        figures.append(origins.figures(trials, repairs))
    lags = (time_index.end - binned.times) / time_index.span
    return StateSpace(time_index, tuple(layers), ranks, noise, _shifts(lags, *shifts)), figures[0]


def _noise_of(posterior: Posterior, rows: TrainingTable) -> tuple[Floats, Mask]:
    """Each numeric target's usual variance in its output's units, and which outputs' is known.

    The filter cannot learn the noise of classes, of censored rows, or of targets such as sparse
    counts, which would keep most of their variance if the noise's own parameter were 0.
    """
    is_known, count = np.ones(posterior.model.network.outputs, bool), len(rows.y)
    if rows.targets.classes is not None:
        return np.zeros(0), is_known
    inputs = rows.inputs(np.arange(len(rows.x)))
    last, fields = posterior.last_layer(inputs), inputs.fields
    usual = posterior.given(last, fields)
    least = posterior.given(last, fields | {NOISE_FACTOR: np.full((1, 1), 0.1)})
    proximal_update = last + 1e-3 * (np.arange(last.shape[1]) < count)[:, None]
    slope = (posterior.given(proximal_update, fields).mean() - usual.mean()) / 1e-3
    variance = usual.variance() + 1e-300
    is_known[:count] = np.median(least.variance() / variance, axis=(0, 2)) > 0.5
    is_known[:count] &= [own.has_masses for own in posterior.supports]
    is_known[:count] |= np.any(fields.get("side", 0 * rows.y), axis=1)
    return np.median(variance / (slope**2 + 1e-300), axis=(0, 2)), is_known


def _frozen(posterior: Posterior) -> Posterior:
    """It takes every row to lie at the last training time, in all but its seasons."""
    numbers = posterior.model.numbers
    ends = numbers.limits[1]  # type: ignore[union-attr, index]
    held = numbers._replace(limits=np.stack([np.where(ends < np.inf, ends, -np.inf), ends]))  # type: ignore[union-attr]
    members = tuple(Member(replace(model, numbers=held), own) for model, own in posterior.members)
    return replace(posterior, members=members)


def timed_rows(table: TrainingTable, time_index: TimeIndex, first: float, last: float) -> Ints:
    """Those with a time within half a step of that range."""
    column, own = table.schema.find(time_index.name)
    times = time_index.times(table.x.T)
    is_within = np.abs(times - np.clip(times, first, last)) < time_index.steps.length / 2
    is_known = table.x[:, own.stop - 1] <= 0 if column.missing else True
    return np.flatnonzero(is_known & is_within & table.weight.any(axis=0))


def _partitions(time_index: TimeIndex, x: Floats) -> list[Series]:
    """All rows as one, those of each label, and the series; without any that repeat another."""
    each = [Series(own).widened(x) for own in [(), *zip(time_index.series.features)]]
    coarse = [own for own in each if len(own.codes) < len(time_index.series.codes)]
    return [*coarse[:1], *(own for own in coarse if len(own.codes) > 1), time_index.series]


def parents_of(time_index: TimeIndex, coarse: Series) -> Ints:
    """From 0, for each of the clock's series."""
    return coarse.numbers(rows_of(time_index.series)).astype(int) - 1  # type: ignore[no-any-return]


def rows_of(series: Series) -> Floats:
    x = np.zeros((1 + max(series.features, default=0), len(series.codes)))
    x[list(series.features)] = series.entries()
    return x


def first_layer(output: int, series: Series, waves: Floats, settings: Floats, draws: int) -> Layer:
    size, count = TREND + 2 * len(waves), 1 + len(series.codes)
    covariance = np.repeat(Dynamics(*settings[..., None]).prior(size), count, axis=-1)
    covariance[0, 0, :, 0] = 0  # the terms already doubt a new series' level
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
    """Through the cells to the clock's `now`; and where it was thought to be after each bin."""
    sets = layer.settings.shape[1]
    slots = np.resize(np.argsort(ranks), (-(-len(ranks) // sets), sets))
    own = Filter(
        layer.settings, layer.waves, cells._replace(values=cells.values[:, slots]), time_index.span
    )
    parts = layer.mean[:, slots], layer.covariance, layer.errors
    state, signal = (
        State(*(part[..., 1:].astype(float) for part in parts)),
        np.empty_like(cells.values),
    )
    for k, _ in enumerate(own.run(state, since, shocks)):
        found = np.einsum("ijhs,ih->jhs", state.mean, own.loadings[k])
        signal[k] = found.reshape(slots.size, -1)[ranks]
        if watch:
            watch(k, own, state)
    advance(
        own.dynamics.move(max(0, time_index.now - cells.times[-1]) / time_index.span), *state[:2]
    )
    now = state.mean.reshape(len(state.mean), slots.size, -1)[:, ranks], *state[1:]
    mean, covariance, errors = (
        np.concatenate([old[..., :1], new], -1) for old, new in zip(layer[4:7], now, strict=True)
    )
    return layer._replace(
        mean=mean.astype(np.float32), covariance=covariance, errors=errors
    ), signal


def _shifts(lags: Floats, squares: Floats, counts: Floats) -> Floats:
    """The inputs' effects are taken to change in the time to come as in as much of the past."""
    parts = np.array_split(np.arange(len(lags))[::-1], min(_SHIFTS, len(lags)))
    each = [
        [lags[own].mean(), *(squares[:, own].sum(1) / (counts[:, own].sum(1) + 1))] for own in parts
    ]
    each = [own for own in each if own[0] > 0]
    return np.maximum.accumulate(np.array([[0.0] * len(each[0]), *each])).T
