"""The draws of a fit, and their distributions on new rows.

Prediction needs neither XLA nor an accelerator, and gives a row the same result whatever rows come
with it. The network runs as fused code in float32, and the distributions on NumPy in float64.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.common.caching import cached
from dubito.common.workers import worker_count
from dubito.encoding.inputs import SEEDS, Inputs
from dubito.fitted.groups import new_effects
from dubito.model.distributions.base import Distribution, Support
from dubito.model.distributions.censored import observed
from dubito.model.fused import calls
from dubito.model.fused.orders import TILE, Orders
from dubito.model.layout import Layout
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Member, Model
from dubito.model.network import Network
from dubito.model.shapes import Cells, PerRow
from dubito.model.stage import Stage
from dubito.model.units import Units

# In draws x outputs x rows. A worker runs the network on a slab, which repays each draw's set-up,
# and then goes through its distributions in blocks, whose float64 arrays are many.
_BLOCK_CELLS, _BLOCKS_PER_SLAB = 110_000, 6
_ACTIVATION_CELLS = 40_000  # activations that stay in a core's cache


@dataclass(frozen=True)
class Posterior:
    """Draws of equal weight. All members share one likelihood."""

    members: tuple[Member, ...]
    units: Units
    n_jobs: int | None = -1
    layout: Layout | None = None  # if the model does not take the features as they are
    correlation: Floats | None = None  # of the noise of several targets

    @property
    def likelihood(self) -> Likelihood:
        return self.members[0].model.likelihood

    @property
    def supports(self) -> list[Support]:
        """Of each target."""
        return [own.support for own in self.likelihood.by_target(len(self.units.center))]

    @property
    def usual_ranges(self) -> list[tuple[float, float]]:
        return [own.usual_range for own in self.likelihood.by_target(len(self.units.center))]

    @property
    def size(self) -> int:
        return sum(draws.shape[0] * draws.shape[1] for _, draws in self.members)

    def tilted(self, tilt: Floats | float) -> "Posterior":
        return replace(self, units=self.units._replace(tilt=tilt))

    def thinned(self, size: int) -> "Posterior":
        """About that many of the draws, evenly spaced in each chain."""
        step = max(1, self.size // size)
        return replace(self, members=tuple(Member(m, own[:, ::step]) for m, own in self.members))

    def distribution(self, inputs: Inputs) -> Any:
        """That of each draw and row. Callers keep the rows few; `map_rows` does that for them."""
        return self.given(self.last_layer(inputs), inputs.fields)

    def last_layer(self, inputs: Inputs) -> Floats:
        """(draws, outputs, rows)."""
        model, x = self.members[0].model, inputs.versions()
        x = x if self.layout is None else self.layout.arrange(model.stage, x)
        versions, found = np.arange(self.size) % len(x), []
        for (own, _), draws in zip(self.members, self._flat, strict=True):
            evaluate = _fused(own) if calls.predicts(own.network) else partial(_plain, own)
            found.append(evaluate(draws, x, versions[: len(draws)]))
            versions = versions[len(draws) :]
        last, count = np.concatenate(found), len(model.stage.groups)
        if count and (is_new := x[0, -count:] == 0).any():
            effects = new_effects(self._spreads, is_new, inputs.fields[SEEDS])
            last[:, : model.stage.outputs] += effects
        return last

    def given(self, last: Floats, fields: dict[str, Floats]) -> Any:
        """The distributions that those outputs stand for."""
        model = self.members[0].model
        values, side = model.network.split(last.astype(float))
        outputs = Outputs(model.bounded(values, self.units), side, self._noise, fields)
        return observed(self.likelihood.distribution(outputs, self.units), fields)

    @cached
    def _flat(self) -> list[Floats]:
        return [draws.reshape(-1, model.draw_size) for model, draws in self.members]

    @cached
    def _noise(self) -> Floats:
        each = zip(self.members, self._flat, strict=True)
        return np.concatenate([own.model.unpack(flat).noise for own, flat in each], dtype=float)

    @cached
    def _spreads(self) -> Floats:
        each = zip(self.members, self._flat, strict=True)
        return np.concatenate([m.stage.spreads(m.unpack(flat).stage) for (m, _), flat in each])

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def map_rows(self, function: Callable[[Any, slice], Floats], inputs: Inputs) -> Floats:
        """Apply `function` to a block's distribution, and join the results on their last axis."""
        step = max(1, _BLOCK_CELLS // (self.size * self.members[0].model.network.outputs))
        step -= step % TILE if step > TILE else 0
        workers = worker_count(self.n_jobs) if len(inputs) > step else 1
        blocks = min(_BLOCKS_PER_SLAB, max(1, len(inputs) // (4 * workers * step)))
        slabs = _cut(len(inputs), step * blocks)

        def of_slab(slab: slice) -> Floats:
            last, found = self.last_layer(own := inputs[slab]), []
            for rows in _cut(len(own), step):
                each = self.given(last[..., rows], own[rows].fields)
                found.append(function(each, slice(slab.start + rows.start, slab.start + rows.stop)))
            return np.concatenate(found, axis=-1)

        if len(slabs) == 1:
            return of_slab(slabs[0])
        with ThreadPoolExecutor(workers, thread_name_prefix="dubito") as pool:
            for slab, result in zip(slabs, pool.map(of_slab, slabs), strict=True):
                if not slab.start:
                    joined = np.empty((*result.shape[:-1], len(inputs)), result.dtype)
                joined[..., slab] = result
        return joined


def _cut(rows: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def _fused(model: Model) -> Callable[[Floats, Floats, Ints], Floats]:
    before_stage = model.draw_size - model.stage.size - model.network.size
    return _ordered(model.network, model.stage, before_stage)


@lru_cache(maxsize=64)
def _ordered(network: Network, stage: Stage, before_stage: int) -> Callable[..., Floats]:
    return calls.outputs(network, Orders.of(network, stage, before_stage))


def _plain(model: Model, draws: Floats, x: Floats, versions: Ints) -> Floats:
    """From draws, versions of the features and each draw's version, to the last layer."""
    step, found = max(1, _ACTIVATION_CELLS // (np.max(model.network.shapes) * x.shape[-1])), []
    for own in _cut(len(draws), step):
        weights, _, stage = model.unpack(draws[own].astype(float))
        given = x[versions[own]] if len(x) > 1 else x[0]
        found.append(np.concatenate(model.evaluate(weights, stage, given), axis=-2))
    return np.concatenate(found)


class OnRows:
    """A posterior, and the rows to put it to."""

    def __init__(
        self, posterior: Posterior, inputs: Inputs, flat: bool, last: Floats | None = None
    ) -> None:
        """`last` is where each target's follow-up ended."""
        self._posterior, self._inputs, self._flat, self._last = posterior, inputs, flat, last

    def __len__(self) -> int:
        return len(self._inputs)

    def __repr__(self) -> str:
        return f"<predictive distribution of {len(self):,} rows, {self._posterior.size:,} draws>"


def log_likelihoods(each: Distribution, y: PerRow) -> Cells:
    """0 where the target is missing."""
    return np.where(np.isnan(y), 0, each.log_density(np.nan_to_num(y)))
