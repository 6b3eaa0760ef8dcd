"""The draws of a fit, and their distributions on new rows.

Prediction needs neither XLA nor an accelerator, and gives a row the same result whatever rows come
with it. The network runs as fused code in float32, and the distributions on NumPy in float64.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.common.workers import worker_count
from dubito.encoding.inputs import Inputs
from dubito.model.distributions.base import Distribution, Support
from dubito.model.fused import calls
from dubito.model.fused.orders import Orders
from dubito.model.layout import Layout
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Member, Model
from dubito.model.shapes import Cells, PerRow
from dubito.model.units import Units

_BLOCK_CELLS = 100_000  # draws x outputs x rows that one worker holds at a time
_ACTIVATION_CELLS = 40_000  # activations that stay in a core's cache


@dataclass(frozen=True)
class Posterior:
    """Draws of equal weight. All members share one likelihood."""

    members: tuple[Member, ...]
    units: Units
    n_jobs: int | None = -1
    layout: Layout | None = None  # if the model does not take the features as they are

    @property
    def likelihood(self) -> Likelihood:
        return self.members[0].model.likelihood

    @property
    def supports(self) -> list[Support]:
        """Of each target."""
        return [own.support for own in self.likelihood.by_target(len(self.units.center))]

    @property
    def size(self) -> int:
        return sum(draws.shape[0] * draws.shape[1] for _, draws in self.members)

    def thinned(self, size: int) -> "Posterior":
        """About that many of the draws, evenly spaced in each chain."""
        step = max(1, self.size // size)
        return replace(self, members=tuple(Member(m, own[:, ::step]) for m, own in self.members))

    def distribution(self, inputs: Inputs) -> Any:
        """That of each draw and row. Callers keep the rows few; `map_rows` does that for them."""
        model, x = self.members[0].model, inputs.versions()
        x = x if self.layout is None else self.layout.arrange(model.stage, x)
        versions, found = np.arange(self.size) % len(x), []
        for evaluate, draws in zip(self._evaluators, self._flat, strict=True):
            found.append(evaluate(draws, x, versions[: len(draws)]))
            versions = versions[len(draws) :]
        values, side = model.network.split(np.concatenate(found, dtype=float))
        given = {name: np.atleast_2d(own) for name, own in inputs.fields.items()}
        outputs = Outputs(model.bounded(values, self.units), side, self._noise, given)
        return self.likelihood.distribution(outputs, self.units)

    @cached_property
    def _flat(self) -> list[Floats]:
        return [draws.reshape(-1, model.draw_size) for model, draws in self.members]

    @cached_property
    def _noise(self) -> Floats:
        each = zip(self.members, self._flat, strict=True)
        return np.concatenate([own.model.unpack(flat).noise for own, flat in each], dtype=float)

    @cached_property
    def _evaluators(self) -> list[Callable[[Floats, Floats, Ints], Floats]]:
        return [_evaluator(model) for model, _ in self.members]

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def map_rows(self, function: Callable[[Any, slice], Floats], inputs: Inputs) -> Floats:
        """Apply `function` to a block's distribution, and join the results on their last axis."""
        step = max(1, _BLOCK_CELLS // (self.size * self.members[0].model.network.outputs))
        blocks = [slice(first, first + step) for first in range(0, len(inputs), step)]

        def of_block(rows: slice) -> Floats:
            return function(self.distribution(inputs[rows]), rows)

        first = of_block(blocks[0])
        joined = np.empty((*first.shape[:-1], len(inputs)), first.dtype)
        joined[..., blocks[0]] = first
        with ThreadPoolExecutor(worker_count(self.n_jobs), thread_name_prefix="dubito") as pool:
            for rows, result in zip(blocks[1:], pool.map(of_block, blocks[1:]), strict=True):
                joined[..., rows] = result
        return joined


def _evaluator(model: Model) -> Callable[[Floats, Floats, Ints], Floats]:
    """From draws, versions of the features and each draw's version, to the last layer."""
    network = model.network
    if calls.predicts(network):
        before_stage = model.draw_size - model.stage.size - network.size
        return calls.outputs(network, Orders.of(network, model.stage, before_stage))

    def evaluate(draws: Floats, x: Floats, versions: Ints) -> Floats:
        step, found = max(1, _ACTIVATION_CELLS // (np.max(network.shapes) * x.shape[-1])), []
        for own in (slice(first, first + step) for first in range(0, len(draws), step)):
            weights, _, stage = model.unpack(draws[own].astype(float))
            given = x[versions[own]] if len(x) > 1 else x[0]
            found.append(np.concatenate(model.evaluate(weights, stage, given), axis=-2))
        return np.concatenate(found)

    return evaluate


class OnRows:
    """A posterior, and the rows to put it to."""

    def __init__(self, posterior: Posterior, inputs: Inputs, flat: bool) -> None:
        self._posterior, self._inputs, self._flat = posterior, inputs, flat

    def __len__(self) -> int:
        return len(self._inputs)

    def __repr__(self) -> str:
        return f"<predictive distribution of {len(self):,} rows, {self._posterior.size:,} draws>"


def log_likelihoods(each: Distribution, y: PerRow) -> Cells:
    """0 where the target is missing."""
    return np.where(np.isnan(y), 0, each.log_density(np.nan_to_num(y)))
