"""Make room in a fit for levels that it has not seen. Its predictions for the old ones stay."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.encoding.schema import Schema
from dubito.model.layout import Layout
from dubito.model.model import Member, Model
from dubito.model.network import Weights

_TYPICAL_SHARE = 0.5  # of its prior's typical scale, by which even an idle weight may move
_NEW_EFFECT = 0.7  # the sd of a new level's effect on the outputs, if the old levels' is less


class Points(NamedTuple):
    """A member's draws with the stage's coordinates, and how far each coordinate may be moved."""

    model: Model
    points: Floats  # (chains, draws, size)
    scales: Floats

    def member(self, points: Floats) -> Member:
        before, own = np.split(points, [self.model.draw_size - self.model.stage.size], axis=-1)
        draws = np.concatenate([before, self.model.stage.scaling.values(own)], axis=-1)
        return Member(self.model, draws.astype(np.float32))


def places(old: Schema, new: Schema) -> Ints:
    """Where each of the old features lies among the new ones."""
    found = [
        [*range(now.start, now.start + own.guesses().shape[1]), *[now.stop - 1] * bool(own.missing)]
        for own, now in zip(old.used, new.slices, strict=True)
    ]
    return np.array([place for own in found for place in own] or [0])


def grown_layout(layout: Layout | None, moved: Ints, count: int) -> Layout:
    """For so many features. The new ones are plain."""
    none = np.zeros(0, int)
    curved, plain, coded, knots, whitening = layout or Layout(
        none, np.arange(len(moved)), none, none
    )
    if whitening is not None:
        whitening, before = np.eye(count), whitening
        whitening[np.ix_(moved, moved)] = before
    plain = np.union1d(moved[plain], np.setdiff1d(np.arange(count), moved))
    return Layout(moved[curved], plain, moved[coded], knots, whitening)


def grown(
    member: Member, schema: Schema, layout: Layout, moved: Ints, rng: np.random.Generator
) -> Points:
    """New weights and entries are drawn as the old ones are spread."""
    old, draws = member.model, member.draws.astype(float)
    levels, groups = (tuple(own.values()) for own in schema.coded_features)
    stage = replace(old.stage, levels=levels, groups=groups)
    is_new = np.append(np.zeros(stage.fed, bool), ~np.isin(layout.plain, moved))
    network = replace(old.network, inputs=old.network.inputs + int(is_new.sum()))
    model = replace(old, network=network, stage=stage)
    flat, extras, noise, values = np.split(
        draws,
        [old.network.size, old.network.size + old.prior.extras, old.draw_size - old.stage.size],
        -1,
    )
    typical = _TYPICAL_SHARE * np.asarray(old.prior.start_scales(old.network), float)
    sizes = np.sqrt(np.mean(flat**2, axis=1, keepdims=True) + typical**2) * (flat != 0)
    weights, sizes = _with_inputs(
        old.network.unflatten(flat), old.network.unflatten(sizes), is_new, rng
    )
    entries, reach = _with_entries(old, model, values, rng)
    return Points(
        model,
        np.concatenate([network.flatten(weights), extras, noise, entries], axis=-1),
        np.concatenate([network.flatten(sizes), 0 * extras, 0 * noise, reach], axis=-1),
    )


def _with_inputs(
    weights: Weights, sizes: Weights, is_new: np.ndarray, rng: np.random.Generator
) -> tuple[Weights, Weights]:
    at = np.flatnonzero(is_new) - np.arange(is_new.sum())

    def widened(matrix: Floats, size: Floats, least: float) -> tuple[Floats, Floats]:
        if not (len(at) and matrix.size):
            return matrix, size
        usual = np.sqrt(np.mean(matrix**2, axis=-1, keepdims=True)) * np.ones(len(at))
        drawn = usual * rng.normal(size=usual.shape)
        return np.insert(matrix, at, drawn, -1), np.insert(size, at, np.maximum(usual, least), -1)

    firsts = widened(
        weights.matrices[0], sizes.matrices[0], _NEW_EFFECT * (len(sizes.matrices) == 1)
    )
    lines = widened(weights.linear, sizes.linear, _NEW_EFFECT)
    grown, wider = (
        own._replace(matrices=(first, *own.matrices[1:]), linear=line)
        for own, first, line in zip((weights, sizes), firsts, lines, strict=True)
    )
    return grown, wider


def _with_entries(
    old: Model, new: Model, values: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    if not old.stage.lookups:
        return values, values
    before, after = old.stage, new.stage
    *strips, u = np.split(before.scaling.coordinates(values), before.starts[1:], axis=-1)
    steps, entries, reach = after.scaling.steps(u), [], []
    for own, strip, end in zip(strips, after.strips, after.starts[1:], strict=True):
        more = rng.normal(size=(*own.shape[:-1], strip.size - own.shape[-1]))
        least = _NEW_EFFECT * (strip.output is not None and not after.is_group(strip))
        entries += [own, more]
        reach += [np.ones(own.shape), np.maximum(1, least / steps[..., end - more.shape[-1] : end])]
    return np.concatenate([*entries, u], axis=-1), np.concatenate([*reach, 0 * u], axis=-1)
