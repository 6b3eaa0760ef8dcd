"""The draws of a fit, and their outputs on new rows.

Prediction runs on NumPy in float64. It compiles nothing, needs no accelerator, and gives a row the
same result whatever rows come with it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats
from dubito.likelihoods.base import Likelihood, Outputs, Units
from dubito.model.model import Model
from dubito.tables.inputs import Inputs

_BLOCK_CELLS = 100_000  # draws x outputs x rows that one worker holds at a time
_ACTIVATION_CELLS = 40_000  # activations that stay in a core's cache


class Member(NamedTuple):
    """One model of the ensemble."""

    model: Model
    draws: Floats  # (chains, draws, the model's draw_size), float32


@dataclass(frozen=True)
class Posterior:
    """Draws of equal weight. All members share one likelihood."""

    members: tuple[Member, ...]
    units: Units

    @property
    def likelihood(self) -> Likelihood:
        return self.members[0].model.likelihood

    @property
    def size(self) -> int:
        return sum(draws.shape[0] * draws.shape[1] for _, draws in self.members)

    def thinned(self, size: int) -> "Posterior":
        """About that many of the draws, evenly spaced in each chain."""
        step = max(1, self.size // size)
        return Posterior(
            tuple(Member(m, draws[:, ::step]) for m, draws in self.members), self.units
        )

    def after(self, matrix: Floats | None) -> "Posterior":
        """The posterior that gives at x what this one gives at x @ matrix."""
        if matrix is None:
            return self
        members = tuple(Member(model, draws.copy()) for model, draws in self.members)
        for model, draws in members:
            weights = model.network.unflatten(draws)
            for first in (weights.matrices[0], weights.linear)[: 1 + model.network.linear_path]:
                first[...] = first @ matrix.T
        return Posterior(members, self.units)

    def outputs(self, inputs: Inputs) -> Outputs:
        """Every draw's outputs. Callers keep the rows few; `map_rows` does that for them."""
        return Outputs(*map(np.concatenate, zip(*self._outputs(inputs), strict=True)))

    def _outputs(self, inputs: Inputs) -> Iterator[Outputs]:
        done = 0
        for model, draws in self.members:
            flat = draws.reshape(-1, model.draw_size)
            widest = max(max(shape) for shape in model.network.shapes)
            step = max(1, _ACTIVATION_CELLS // (widest * max(1, len(inputs))))
            for first in range(0, len(flat), step):
                some = flat[first : first + step].astype(float)
                x = inputs.for_draws(np.arange(done, done + len(some)))
                yield model.outputs(model.unpack(some), x, self.units)
                done += len(some)

    def map_rows(
        self, function: Callable[[Outputs, slice], Floats], inputs: Inputs, workers: int
    ) -> Floats:
        """Apply `function` to blocks of rows, and join its results on their last axis."""
        step = max(1, _BLOCK_CELLS // (self.size * self.members[0].model.network.outputs))
        blocks = [slice(first, first + step) for first in range(0, len(inputs), step)]

        def of_block(rows: slice) -> Floats:
            return function(self.outputs(inputs[rows]), rows)

        first = of_block(blocks[0])
        joined = np.empty((*first.shape[:-1], len(inputs)), first.dtype)
        joined[..., blocks[0]] = first
        with ThreadPoolExecutor(workers, thread_name_prefix="dubito") as pool:
            for rows, result in zip(blocks[1:], pool.map(of_block, blocks[1:]), strict=True):
                joined[..., rows] = result
        return joined
