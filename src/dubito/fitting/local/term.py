"""Put the local term together: for a fit, for each fold of its check, and after an update."""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.data.columns.base import blurred
from dubito.data.columns.number import Number
from dubito.fitting.local import nearby, repeats
from dubito.fitting.local.metric import learn_grids
from dubito.fitting.local.nearby import PENALTIES, Cells, Trial, quantised
from dubito.fitting.local.residuals import Linearised, Residuals
from dubito.prediction.local import Edges, Grids, Local, Nearby
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import TrainingTable
from dubito.validation.out_of_fold import OutOfFold

_MOST_ROWS = 2**16
_EDGE_NUMBERS, _EDGE_ROWS, _EDGE_DRAWS = 32, 16, 8
_EDGE_STEPS = np.arange(-1, 6) / 4  # over a number's range, and one step beyond each end


def fit_local(
    posterior: Posterior, table: TrainingTable, relevance: Floats, held: OutOfFold | None
) -> Local | None:
    """Return the local term. The pools of `held` each get one that has not seen their fold."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(table.x))[:_MOST_ROWS]
    linearised = Linearised(posterior, table, rows)
    local = Local(edges=_edges(posterior, table, relevance, linearised.outputs))
    if table.treatment:  # Noise that neighbours share would pass for a row's own effect.
        return local if any(local) else None
    if held:
        local = _with_nearby(local, table, relevance, held, rows, linearised.residuals())
    # A known outcome could break a monotonic constraint, and a censored one is not known.
    if not (table.schema.directions or table.fields.keys() & {"side", "exposure", "trials"}):
        local = local._replace(repeats=repeats.learn_repeats(linearised, table.multiplicity[rows]))
    return local if any(local) else None


def _with_nearby(
    local: Local,
    table: TrainingTable,
    relevance: Floats,
    held: OutOfFold,
    rows: Ints,
    residuals: Residuals,
) -> Local:
    """Learn the metric on rows that the first folds leave, and choose the rest on those folds."""
    rng, folds = np.random.default_rng(0), [k for k, fold in enumerate(held.folds) if len(fold)]
    free = np.flatnonzero(np.all([np.isin(rows, others) for others in held.others[:2]], axis=0))
    grids = learn_grids(table.schema, relevance, table.x[rows[free]], residuals.of_rows(free), rng)
    if grids is None:
        return local
    size = nearby.table_size(len(rows), len(residuals.scores))
    trials, weights = [], {}
    for k in folds:
        seen, unseen = held.others[k][:_MOST_ROWS], held.folds[k]
        of_seen, of_unseen = (Linearised(held.pools[k], table, part) for part in (seen, unseen))
        weights[k] = Cells(grids, table.x[seen], size).solve(
            _centred(of_seen.residuals()), PENALTIES
        )
        cells = Cells(grids, table.x[unseen], size)
        fits = (
            np.array([cells.matrix @ each.T for each in weights[k]]).swapaxes(1, 2)
            * cells.grids**0.5
        )
        actual = _centred(of_unseen.residuals())
        trials.append(Trial(fits[:, :-1], fits[:, -1].clip(0, 1), actual, held.labels[unseen]))
    best, gain, explained = nearby.chosen(trials)
    if not gain:
        return local
    for k in folds:
        process = quantised(weights[k][best], PENALTIES[best], gain, explained)
        held.pools[k] = replace(held.pools[k], local=Local(grids, process))
    (final,) = Cells(grids, table.x[rows], size).solve(_centred(residuals), [PENALTIES[best]])
    return local._replace(grids=grids, nearby=quantised(final, PENALTIES[best], gain, explained))


def _centred(residuals: Residuals) -> Residuals:
    """Remove the residuals' mean. The level of all predictions is the posterior's to set."""
    scores, information = residuals
    mean = scores.sum(axis=1, keepdims=True) / (information.sum(axis=1, keepdims=True) + 1e-300)
    return Residuals(scores - mean * information, information)


def _edges(
    posterior: Posterior, table: TrainingTable, relevance: Floats, outputs: int
) -> Edges | None:
    """Measure how the posterior mean bends along each of the most relevant numbers.

    Beyond the range a network tends to flatten, so its departure from a parabola through the last
    three steps counts as a bend too. The time and the places have terms of their own for what lies
    beyond the data. Numbers that were decorrelated cannot be moved one at a time.
    """
    schema, ranks = table.schema, dict(zip(table.schema.used, relevance, strict=True))
    spared = {*schema.directions, *(schema.location.features if schema.location else ())}
    numbers = [
        (column, place)
        for column, place in sorted(schema.of_kind(Number), key=lambda entry: -ranks[entry[0]])
        if not (column.is_time or place.start in spared or schema.decorrelated)
        and column.high > column.low
    ][:_EDGE_NUMBERS]
    if not numbers:
        return None
    probes = np.random.default_rng(0).choice(len(table.x), _EDGE_ROWS)
    x, ends = np.tile(table.x[probes], (len(numbers), len(_EDGE_STEPS), 1, 1)), []
    for moved, (column, place) in zip(x, numbers, strict=True):
        values = column.low + _EDGE_STEPS * (column.high - column.low)
        moved[..., place] = column.encoded(values).features[:, None]
        known = table.x[:, place.start]
        ends.append(blurred(np.array([known.min(), known.max()]), known))
    inputs = table.inputs(np.tile(probes, len(_EDGE_STEPS) * len(numbers)))
    last = posterior.thinned(_EDGE_DRAWS).last_layer(
        replace(inputs, values=x.reshape(len(inputs), -1))
    )
    means = last[:, :outputs].mean(axis=0, dtype=float).reshape(outputs, *x.shape[:3])
    inside = np.mean(np.diff(means[:, :, 1:-1], 2, axis=2) ** 2, axis=(2, 3))
    departure = np.mean(np.diff(means, 3, axis=2)[:, :, [0, -1]] ** 2, axis=3).max(axis=2)
    bends = np.sqrt(np.maximum(inside, departure))
    features, spans = np.array([place.start for _, place in numbers]), np.transpose(ends)
    kept = spans[1] > spans[0]
    return Edges(features[kept], spans[:, kept], bends[:, kept]) if kept.any() else None


def updated(local: Local, posterior: Posterior, new: TrainingTable) -> Local:
    """Return the local term with an update's rows in it, given the posterior after the update."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(new.weight.any(axis=0)))[:_MOST_ROWS]
    if local.edges:
        values = new.x[rows][:, local.edges.features]
        ends = np.transpose([blurred(np.array([v.min(), v.max()]), v) for v in values.T])
        wider = np.stack(
            [np.fmin(ends[0], local.edges.ends[0]), np.fmax(ends[1], local.edges.ends[1])]
        )
        local = local._replace(edges=local.edges._replace(ends=wider))
    if posterior.state_space:  # its rows' residuals belong to the state-space model
        rows = rows[~posterior.state_space.reaches(new.x[rows].T)]
    if not (len(rows) and (local.nearby or local.repeats)):
        return local
    linearised = Linearised(posterior, new, rows)
    if local.grids and local.nearby:
        local = local._replace(nearby=_grown(local.grids, local.nearby, linearised))
    if local.repeats:
        more = repeats.with_new_rows(local.repeats, linearised, new.multiplicity[rows])
        local = local._replace(repeats=more)
    return local


def _grown(grids: Grids, old: Nearby, rows: Linearised) -> Nearby:
    """Add a process for what the old one misses. Near old rows, less of its variance is left."""
    (penalty, gain, explained), x = old.settings, rows.inputs.values
    (shifts, nearness), (scores, information) = old.at(grids, x), _centred(rows.residuals())
    left = Residuals((scores - information * shifts) * (1 - nearness), information * (1 - nearness))
    (weights,) = Cells(grids, x, old.tables.shape[1]).solve(left, [penalty])
    before = old.tables * old.steps[:, None]
    before[:-1] /= gain
    weights[-1] *= 1 - nearness.mean()
    return quantised(before + weights, penalty, gain, explained)
