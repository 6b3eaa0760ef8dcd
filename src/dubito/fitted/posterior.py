"""The draws of a fit, and their distributions on new rows.

Prediction runs on NumPy in float64. It compiles nothing, needs no accelerator, and gives a row the
same result whatever rows come with it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dubito.common.arrays import Floats
from dubito.common.workers import worker_count
from dubito.encoding.inputs import Inputs
from dubito.model.distributions.base import Distribution, Support
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Member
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

    def after(self, matrix: Floats | None) -> "Posterior":
        """The posterior that gives at x what this one gives at x @ matrix."""
        if matrix is None:
            return self
        members = tuple(Member(model, draws.copy()) for model, draws in self.members)
        for model, draws in members:
            weights = model.network.unflatten(draws)
            for first in (weights.matrices[0], weights.linear)[: 1 + model.network.linear_path]:
                first[...] = first @ matrix.T
        return replace(self, members=members)

    def distribution(self, inputs: Inputs) -> Any:
        """That of each draw and row. Callers keep the rows few; `map_rows` does that for them."""
        values, side, parameters = map(np.concatenate, zip(*self._outputs(inputs), strict=True))
        fields = {name: own[None] for name, own in inputs.fields.items()}
        return self.likelihood.distribution(Outputs(values, side, parameters, fields), self.units)

    def _outputs(self, inputs: Inputs) -> Iterator[tuple[Floats, ...]]:
        done = 0
        for model, draws in self.members:
            flat = draws.reshape(-1, model.draw_size)
            widest = max(max(shape) for shape in model.network.shapes)
            step = max(1, _ACTIVATION_CELLS // (widest * max(1, len(inputs))))
            for first in range(0, len(flat), step):
                some = flat[first : first + step].astype(float)
                x = inputs.for_draws(np.arange(done, done + len(some)))
                weights, noise = model.unpack(some)
                yield model.outputs(model.network.paths(weights, x), noise, {}, self.units)[:3]
                done += len(some)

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
