"""Make room in a fit for labels that it has not seen. Its predictions for the old ones stay."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.core.model import Member, Model
from dubito.core.table.schema import Schema

_TYPICAL_SHARE = 0.5  # of its prior's typical scale, by which even an idle weight may move


class Points(NamedTuple):
    """A member's draws with the terms' coordinates, and how far each coordinate may be moved."""

    model: Model
    points: Floats  # (chains, draws, size)
    scales: Floats

    def member(self, points: Floats) -> Member:
        before, own = np.split(points, [self.model.rest_start], axis=-1)
        draws = np.concatenate([before, self.model.scaling.values(own)], axis=-1)
        return Member(self.model, self.model.directed(draws).astype(np.float32))


def grown(member: Member, schema: Schema, rng: np.random.Generator) -> Points:
    """New entries are drawn from their prior."""
    old, draws = member.model, member.draws.astype(float)
    model = replace(old, terms=tuple(term.bound(schema) for term in old.terms))
    flat, noise, values = np.split(draws, [old.network.size, old.rest_start], -1)
    typical = _TYPICAL_SHARE * old.prior.start_scales(old.network)
    sizes = np.sqrt(np.mean(flat**2, axis=1, keepdims=True) + typical**2) * (flat != 0)
    points, reach = [flat, noise], [sizes, 0 * noise]
    *runs, u = np.split(old.scaling.coordinates(values), old.scaling.lengths.cumsum(), axis=-1)
    steps = np.split(model.scaling.steps(u), model.scaling.lengths.cumsum(), axis=-1)
    least = [t.new_sd * (k >= t.feeds) for t in model.others for k in range(len(t.scaling().runs))]
    for own, step, sd in zip(runs, steps, least, strict=False):
        more = step[..., own.shape[-1] :]
        points += [own, rng.normal(size=more.shape)]
        reach += [np.ones(own.shape), np.maximum(1, sd / more)]
    return Points(model, np.concatenate([*points, u], -1), np.concatenate([*reach, 0 * u], -1))
