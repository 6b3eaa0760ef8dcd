"""Move a course on to the last of an update's rows. Its dynamics stay as they were."""

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.fitted.posterior import Posterior
from dubito.forecast.cells import Binned
from dubito.forecast.clock import NO_TIME
from dubito.forecast.course import Course, Layer
from dubito.forecast.fit import advanced, parents_of, timed_rows
from dubito.training.table import Training

_ROUNDS, _UNKNOWN_LEVEL = 3, 25.0  # the latter is a variance, of an output whose own is about 1


def moved_on(course: Course, posterior: Posterior, new: Training) -> tuple[Course, Floats]:
    """And (outputs, rows): what it adds at those rows, for the terms to learn only the rest.

    A row's working response holds only near its fitted value. So the first round takes the noise
    to be as wide as the forecast, and later ones start from the round before.
    """
    x, old = new.x.T, course.clock
    added = course.at(x)[0]
    offsets, rows = added.mean(axis=0), timed_rows(new, old, old.now, old.now + NO_TIME * old.span)
    now = float(np.max(old.times(x)[rows], initial=old.now))
    clock = old._replace(now=now, series=old.series.widened(x))
    layers = [_widened(own, x, x[:, rows]) for own in course.layers]
    if not len(rows):
        return course._replace(clock=clock, layers=tuple(layers)), offsets
    binned, count = Binned(new, clock, rows), len(course.noise)
    doubt = added.var(axis=0)[:count, binned.rows] / course.noise[:, None]
    looser = 3 * np.sqrt(1 + doubt) if count else None
    for turn in range(_ROUNDS):
        each, _ = binned.gathered(posterior, offsets[:, binned.rows], None if turn else looser)
        moved, offsets[:, binned.rows] = [], 0
        for layer in layers:
            cells, parents = each[layer.output], parents_of(clock, layer.series)
            own = cells if layer.series == clock.series else cells.pooled(parents)
            later, signal = advanced(layer, own, old.now, clock, course.ranks[layer.output])
            each[layer.output] = cells._replace(values=cells.values - signal[..., parents])
            offsets[layer.output, binned.rows] += signal.mean(axis=1)[:, parents].flat[binned.cells]
            moved.append(later)
    return course._replace(clock=clock, layers=tuple(moved)), offsets


def _widened(layer: Layer, x: Floats, later: Floats) -> Layer:
    """A new series starts as series 0. If it has later rows, those alone tell its level."""
    series, known = layer.series.widened(x), layer.mean.shape[-1]
    sources = np.append(np.arange(known), np.zeros(1 + len(series.codes) - known, int))
    mean, covariance, errors = (own[..., sources] for own in layer[4:7])
    seen = np.unique(series.numbers(later)).astype(int)
    covariance[0, 0, :, seen[seen >= known]] = _UNKNOWN_LEVEL
    return layer._replace(series=series, mean=mean, covariance=covariance, errors=errors)
