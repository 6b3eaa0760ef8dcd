"""Advance the state-space component to the last of an update's rows, with its dynamics fixed.

It keeps the cells of its latest updates, and its states from before them. Each update filters all
of those cells again, so the order in which series and late rows arrive makes no difference.
"""

from dataclasses import replace

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.forecast.filtering import Cells
from dubito.forecast.fit import advanced, parents_of, timed_rows
from dubito.forecast.response import Binned
from dubito.forecast.state_space import Layer, Recent, StateSpace
from dubito.forecast.time_column import LEAST_TIMES
from dubito.forecast.time_index import NO_TIME, TimeIndex
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable

_ROUNDS = 3
_UNKNOWN_LEVEL = 25.0  # A new series' level has this variance, where an output's is about 1.
_SHOCK = 4.5  # A residual beyond this many sds of a cell's noise is a shock.
_KEPT_CELLS, _KEPT_BINS = 600, 12  # The larger of the two limits applies.


def without_far_times(state_space: StateSpace, new: TrainingTable) -> TrainingTable:
    """Give zero weight to the rows of one or two times that lie long after all others.

    An interval is long if it exceeds the fit's span. After other new rows, a fifth of the span is
    enough, if it is also ten times as far as those reach.
    """
    time_index, times = state_space.time_index, state_space.time_index.times(new.x.T)
    later = np.unique(
        times[
            timed_rows(new, time_index, time_index.now, time_index.now + NO_TIME * time_index.span)
        ]
    )
    later = later[time_index.is_after(later, time_index.now)]
    before = np.append(time_index.now, later)[:-1]
    longest = np.clip(10 * (before - time_index.now), time_index.span / 5, time_index.span)
    is_long = later - before > np.where(before > time_index.now, longest, time_index.span)
    if not (is_long := is_long[1 - LEAST_TIMES :]).any():
        return new
    is_far = times >= later[1 - LEAST_TIMES :][is_long][0]
    first, count = new.positions[is_far][0] + 1, checks.counted(int(is_far.sum()), "row")
    notes.warn(
        f"The time {time_index.name!r} of row {first} lies long after all others, so the update "
        f"leaves out the {count} from then on. Correct it or, if it is right, give it together "
        f"with the rows of {LEAST_TIMES - 1} more times."
    )
    keys = None if new.keys is None else new.keys[~is_far]
    return new._replace(weight=new.weight * ~is_far, keys=keys)


def advance_state_space(
    state_space: StateSpace, posterior: Posterior, new: TrainingTable
) -> tuple[StateSpace, Floats]:
    """Filter the new rows. Return the component, and its offsets as (outputs, rows).

    The terms then learn only what the offsets leave. A row's working response holds only near its
    fitted value, so each round starts from the last.
    """
    x, old = new.x.T, state_space.time_index
    offsets = state_space.at(x)[0].mean(axis=0)
    rows = timed_rows(new, old, old.start, old.now + NO_TIME * old.span)
    if not len(rows):
        return state_space, offsets
    x = x[:, rows]
    now = float(np.max(old.times(x), initial=old.now))
    time_index = old._replace(now=now, series=old.series.widened(x))
    since, layers, kept = state_space.recent or Recent(old.now, state_space.layers, ())
    layers = tuple(_with_new_series(layer, x, layer.series == old.series) for layer in layers)
    binned, posterior = Binned(new, time_index, rows), replace(posterior, state_space=state_space)
    for _ in range(_ROUNDS):
        by_output = binned.gathered(posterior, posterior, offsets[:, binned.rows]).cells
        by_output = [
            cells.joined(more) for cells, more in zip(kept, by_output, strict=False)
        ] or by_output
        moved, signals = _filtered(state_space, layers, by_output, since, time_index)
        _absorb_shocks(signals[: len(state_space.noise)], by_output, len(old.series.codes))
        bins = np.searchsorted(by_output[0].times, binned.times)
        offsets[:, binned.rows] = signals[:, bins].reshape(len(by_output), -1)[:, binned.cells]
    # Old cells move into the earlier states. So do all of a lone series', which are single rows.
    times = by_output[0].times
    most_kept = max(_KEPT_BINS, _KEPT_CELLS // binned.series) if binned.series > 1 else 0
    too_early = np.sum(~time_index.is_after(times, since - time_index.steps.length))
    if count := max(len(times) - most_kept, too_early):
        older, then = [cells.of_bins(slice(count)) for cells in by_output], times[count - 1]
        layers = _filtered(
            state_space, layers, older, since, time_index._replace(now=max(since, then))
        )[0]
        since = max(since, then)
    recent = Recent(since, layers, tuple(cells.of_bins(slice(count, None)) for cells in by_output))
    offsets *= state_space.reaches(new.x.T)
    return state_space._replace(time_index=time_index, layers=moved, recent=recent), offsets


def _absorb_shocks(signals: Floats, by_output: list[Cells], known_series: int) -> None:
    """Add to the signals, in place, what the filter took for shocks, to hide it from the terms.

    A new series has no shocks, since the terms have yet to learn its inputs' effects.
    """
    is_known = np.arange(signals.shape[-1]) < known_series
    for signal, cells in zip(signals, by_output, strict=False):
        residual = (cells.values.mean(axis=1) - signal) * is_known
        signal += residual * (np.abs(residual) * cells.precision**0.5 > _SHOCK)


def _filtered(
    state_space: StateSpace,
    layers: tuple[Layer, ...],
    by_output: list[Cells],
    since: float,
    time_index: TimeIndex,
) -> tuple[tuple[Layer, ...], Floats]:
    """Return the layers at `now`, and the mean of their sum as (outputs, bins, series)."""
    by_output, moved = list(by_output), []
    signals = np.zeros((len(by_output), *by_output[0].precision.shape))
    is_new: Mask = layers[-1].covariance[0, 0, 0, 1:] > _UNKNOWN_LEVEL / 2
    for layer in layers:
        cells, parents = by_output[layer.output], parents_of(time_index, layer.series)
        observed = cells
        if layer.series != time_index.series:  # A new series says nothing of the others' level.
            observed = cells._replace(precision=cells.precision * ~is_new).pooled(parents)
        ranks, is_numeric = state_space.ranks[layer.output], layer.output < len(state_space.noise)
        later, signal = advanced(layer, observed, since, time_index, ranks, shocks=is_numeric)
        by_output[layer.output] = cells._replace(values=cells.values - signal[..., parents])
        signals[layer.output] += signal.mean(axis=1)[:, parents]
        moved.append(later)
    return tuple(moved), signals


def _with_new_series(layer: Layer, x: Floats, is_finest: bool) -> Layer:
    """Add the rows' new series to a layer. Each starts as series 0, with a diffuse level."""
    series, known = layer.series.widened(x), layer.mean.shape[-1]
    sources = np.append(np.arange(known), np.zeros(1 + len(series.codes) - known, int))
    mean, covariance, errors = (part[..., sources] for part in layer[4:7])
    covariance[0, 0, :, known:] += _UNKNOWN_LEVEL * is_finest
    return layer._replace(series=series, mean=mean, covariance=covariance, errors=errors)
