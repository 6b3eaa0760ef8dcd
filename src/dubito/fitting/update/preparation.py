"""Prepare a fit for an update: make room for new labels, and make up rows like the old ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.data.columns.base import Column
from dubito.data.columns.category import Category
from dubito.data.inputs import LOG_WEIGHT, Inputs
from dubito.data.roles import typical_fields
from dubito.data.schema import Schema
from dubito.explain.drift import LEAST_STAND_INS
from dubito.model.model import Member, Model
from dubito.prediction.fitted import Fitted
from dubito.prediction.posterior import Posterior

_TYPICAL_SHARE = 0.5  # of its prior's typical scale, by which even an idle weight may move
_MOST_PSEUDO_INPUTS = 2000
_DRAWS, _NUDGE = 48, 1e-6


class Points(NamedTuple):
    """A member's draws with the terms' coordinates, and how far each coordinate may be moved."""

    model: Model
    points: Floats  # (chains, draws, size)
    scales: Floats

    def member(self, points: Floats) -> Member:
        before, coordinates = np.split(points, [self.model.rest_start], axis=-1)
        draws = np.concatenate([before, self.model.scaling.values(coordinates)], axis=-1)
        return Member(self.model, self.model.directed(draws).astype(np.float32))


def grown(member: Member, schema: Schema, rng: np.random.Generator) -> Points:
    """Return the draws with entries for new labels, which are drawn from their prior."""
    old, draws = member.model, member.draws.astype(float)
    model = replace(old, terms=tuple(term.bound(schema) for term in old.terms))
    flat, noise, values = np.split(draws, [old.network.size, old.rest_start], -1)
    typical = _TYPICAL_SHARE * old.prior.start_scales(old.network)
    sizes = np.sqrt(np.mean(flat**2, axis=1, keepdims=True) + typical**2) * (flat != 0)
    points, reach = [flat, noise], [sizes, 0 * noise]
    *runs, u = np.split(old.scaling.coordinates(values), old.scaling.lengths.cumsum(), axis=-1)
    steps = np.split(model.scaling.steps(u), model.scaling.lengths.cumsum(), axis=-1)
    least = [t.new_sd * (k >= t.feeds) for t in model.others for k in range(len(t.scaling().runs))]
    for run, step, sd in zip(runs, steps, least, strict=False):
        more = step[..., run.shape[-1] :]
        points += [run, rng.normal(size=more.shape)]
        reach += [np.ones(run.shape), np.maximum(1, sd / more)]
    return Points(model, np.concatenate([*points, u], -1), np.concatenate([*reach, 0 * u], -1))


def pseudo_inputs(fitted: Fitted, rng: np.random.Generator) -> Inputs:
    """Return synthetic rows like those that a model has learned from."""
    count = int(np.clip(2 * fitted.weight, LEAST_STAND_INS, _MOST_PSEUDO_INPUTS))
    x = fitted.schema.relations.draw(count, rng)  # type: ignore[union-attr]
    for column, place in fitted.schema.of_kind(Column):
        if isinstance(column, Category):  # quantiles miss rare levels
            features = column.encode(column.typical(count)).features
            order = np.lexsort((rng.random(count), x[:, place.start]))
            x[order, place] = features[np.argsort(features[:, 0])]
        elif column.missing:
            x[x[:, place.stop - 1] > 0, place.start : place.stop - 1] = 0
    fields = typical_fields(fitted.schema.roles, count)
    if usual := log_weights(fitted):
        fields[LOG_WEIGHT] = np.resize(usual, (1, count))
    return Inputs(x, fields)


def log_weights(fitted: Fitted) -> tuple[float, ...]:
    """Return the log weights of typical training rows, if the noise falls with the weight."""
    each = fitted.posterior.likelihood.by_target(len(fitted.targets.names))
    return max(getattr(family, "log_weights", ()) for family in each)


def information(
    posterior: Posterior, inputs: Inputs, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each row's Fisher information on each output, and a target drawn for the row."""
    few = posterior.thinned(_DRAWS)
    parts = [
        _of_block(few, inputs[k : k + _MOST_PSEUDO_INPUTS], rng)
        for k in range(0, len(inputs), _MOST_PSEUDO_INPUTS)
    ]
    informations, targets = zip(*parts, strict=True)
    return np.hstack(informations), np.hstack(targets)


def _of_block(few: Posterior, inputs: Inputs, rng: np.random.Generator) -> tuple[Floats, Floats]:
    last = few.last_layer(inputs).astype(float)
    each = few.given(last, inputs.fields)
    y = each.sample(rng)
    here, informations = each.log_density(y), []
    for step in _NUDGE * np.eye(last.shape[1])[..., None]:
        with np.errstate(invalid="ignore"):
            change = few.given(last + step, inputs.fields).log_density(y) - here
        informations.append(
            np.mean(np.nan_to_num(change / _NUDGE, posinf=0, neginf=0).sum(axis=1) ** 2, axis=0)
        )
    return np.array(informations), y[0]
