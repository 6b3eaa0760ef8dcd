"""The posterior draws of a fit, and their distributions on new rows.

A few rows are computed with NumPy, in float64. For many, the terms run as one compiled ("fused")
kernel in float32, and the two agree to its rounding. Neither needs XLA or an accelerator.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import accumulate, pairwise, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dubito.common.array_api import anywhere
from dubito.common.arrays import Cells, Floats, Ints, PerRow
from dubito.common.caching import cached
from dubito.common.machine import worker_count
from dubito.data.inputs import CEILING_RISE, NOISE_FACTOR, OFFSET, PATHS, SEEDS, Inputs
from dubito.kernels.llvm import calls
from dubito.kernels.llvm.instructions import TILE
from dubito.model import kernel_instructions
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.censored import observed
from dubito.model.likelihoods.classes import ForClasses
from dubito.model.likelihoods.distribution import Distribution, Support
from dubito.model.model import Member, Model
from dubito.model.terms.network import Weights
from dubito.model.units import Units
from dubito.prediction.local import Local, normal_scores

if TYPE_CHECKING:
    from dubito.forecast.state_space import StateSpace

# In draws x outputs x rows. A worker runs the network on a slab, which repays each draw's set-up,
# and then goes through its distributions in blocks, whose float64 arrays are many.
_BLOCK_CELLS, _BLOCKS_PER_SLAB = 110_000, 6
# A block is sized for at least this many draws, since the design and the local term are as large.
_LEAST_COUNTED = 100
_LARGEST_LOG_EDGE_SD = 0.5
_PLAIN_CELLS = 200_000  # activations that NumPy takes at a time
# The work, in rows x draws x weights, from which the fused code repays its compiling. A row's
# distribution counts for so many weights.
_LEAST_FUSED, _OF_DISTRIBUTION = 2**28, 3000


class Coreset(NamedTuple):
    """A representative subset of the draws, which gives the predictions for single rows."""

    order: Ints  # of all draws, the most representative first
    sizes: Ints  # how many of them give a mean, and how many the rest of the distribution


@dataclass(frozen=True)
class Posterior:
    """Equally weighted posterior draws. Each member is one model with the draws of its chains."""

    members: tuple[Member, ...]
    units: Units
    n_jobs: int | None = -1
    correlation: Floats | None = None  # of the noise of several targets
    fused: bool | None = None  # whether it takes the fused code; None, if the rows are many
    by_label: bool = False  # whether a new group's own summary follows its seed, as before format 4
    state_space: "StateSpace | None" = None
    coverages: Floats | None = None  # the map that `recalibrated` applies, if there is one
    local: Local | None = None
    coreset: Coreset | None = None

    @property
    def model(self) -> Model:
        """The first member's model, which has everything that the members share."""
        return self.members[0].model

    @property
    def likelihood(self) -> Likelihood:
        return self.model.likelihood

    @property
    def supports(self) -> list[Support]:
        """The support of each target."""
        return [
            likelihood.support for likelihood in self.likelihood.by_target(len(self.units.center))
        ]

    @property
    def usual_ranges(self) -> list[tuple[float, float]]:
        return [
            likelihood.usual_range
            for likelihood in self.likelihood.by_target(len(self.units.center))
        ]

    @cached
    def size(self) -> int:
        return sum(draws.shape[0] * draws.shape[1] for _, draws in self.members)

    def tilted(self, tilt: Floats | float) -> "Posterior":
        """Return a copy whose predictions add `tilt` to the log probability of each class."""
        return replace(self, units=self.units._replace(tilt=tilt))

    def thinned(self, size: int) -> "Posterior":
        """Return about `size` of the draws, evenly spaced in each chain."""
        step = max(1, self.size // size)
        members = tuple(Member(m, draws[:, ::step]) for m, draws in self.members)
        kept = [np.indices(draws.shape[:2])[1].ravel() % step == 0 for _, draws in self.members]
        state_space = self.state_space and self.state_space.of_draws(
            np.flatnonzero(np.concatenate(kept))
        )
        return replace(self, members=members, state_space=state_space, coreset=None)

    @cached
    def for_means(self) -> "Posterior":
        """Return the few draws that give a row's mean."""
        return self._first_of_coreset(0)

    @cached
    def for_distributions(self) -> "Posterior":
        """Return the draws that give a row's standard deviation, quantiles and density."""
        return self._first_of_coreset(1)

    def _first_of_coreset(self, which: int) -> "Posterior":
        if self.coreset is None:
            return self
        kept = np.isin(np.arange(self.size), self.coreset.order[: self.coreset.sizes[which]])
        each = zip(self.members, self._flat, self._member_slices, strict=True)
        members = (Member(m, flat[None, kept[at]]) for (m, _), flat, at in each if kept[at].any())
        return replace(self, members=tuple(members), coreset=None)

    def distribution(self, inputs: Inputs) -> Any:
        """Return the distribution of each draw and row. For many rows, use `map_rows`."""
        return self._finished(self.last_layer(inputs), inputs)

    def _finished(self, last: Floats, inputs: Inputs, draws: Any = slice(None)) -> Any:
        """Return those draws' distributions, with the local term or the forecast added."""
        last, fields, x = last[draws], inputs.fields, inputs.values.T
        if self.local:
            last, fields = self._with_local(self.local, last, inputs, draws)
        if self.state_space and anywhere(self.state_space.reaches(x)):
            paths = fields[PATHS].reshape(-1, len(last), len(inputs)) if PATHS in fields else None
            added, more = self.state_space.at(x, paths, draws)
            if NOISE_FACTOR in more:
                more[NOISE_FACTOR] = more[NOISE_FACTOR] * fields.get(NOISE_FACTOR, 1.0)
            last, fields = self.model.plus(last, added), fields | more
        return self.given(last, fields, draws)

    def _with_local(
        self, local: Local, last: Floats, inputs: Inputs, draws: Any
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return the outputs and the fields with the local term, which no later row gets."""
        x, fields = inputs.filled(), inputs.fields
        shifts, factor = local.at(x)
        if self.state_space:
            is_past = ~self.state_space.reaches(x.T)
            shifts, factor = shifts * is_past, np.where(is_past, factor, 1.0)
        if local.edges and anywhere((sd := local.edges.sd(x)) > 0):
            if np.isfinite(self.units.ceiling).any():  # Under a log link, it would lift the mean.
                sd = np.minimum(sd, _LARGEST_LOG_EDGE_SD)
            shifts = shifts + normal_scores(self.size)[draws, None, None] * sd
        if np.ndim(factor) and not isinstance(self.likelihood, ForClasses):
            fields = fields | {NOISE_FACTOR: np.sqrt(factor)[None] * fields.get(NOISE_FACTOR, 1.0)}
        if count := np.shape(shifts)[-2] if np.ndim(shifts) > 1 else 0:
            last = np.concatenate([last[:, :count] + shifts, last[:, count:]], axis=1)
        return last, fields

    def together(self, inputs: Inputs, draws: Ints | None = None, seed: Any = 0) -> Inputs:
        """Prepare the inputs for joint predictions, with a simulated path in time for each draw."""
        inputs = inputs.independent()
        if not (self.state_space and self.state_space.reaches(x := inputs.values.T).any()):
            return inputs
        new = np.abs(inputs.fields.get(SEEDS, 0 * x[:1])).sum(axis=0)
        chosen, rng = np.arange(self.size) if draws is None else draws, np.random.default_rng(seed)
        paths = self.state_space.paths(x, new, chosen, rng, noisy=draws is not None)
        return replace(inputs, fields=inputs.fields | {PATHS: paths.reshape(-1, len(inputs))})

    def paths_for(self, inputs: Inputs, rng: Any) -> Callable[[Ints], dict[str, Floats]]:
        """Return a function that gives the fields of `together` for a few rows at a time.

        Rows of the same time and series share one path.
        """
        if not (
            (state_space := self.state_space) and state_space.reaches(x := inputs.values.T).any()
        ):
            return lambda rows: inputs[rows].fields
        keys = [
            np.maximum(state_space.time_index.times(x), state_space.time_index.now),
            state_space.reaches(x),
        ]
        keys += [
            *(layer.series.numbers(x) for layer in state_space.layers),
            *inputs.fields.get(SEEDS, ()),
        ]
        _, firsts, which = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        shared = self.together(inputs[firsts], seed=rng).fields[PATHS]

        def fields(rows: Ints) -> dict[str, Floats]:
            shifts = state_space.shifted(x[:, rows], self.size, rng).reshape(-1, len(rows))
            return inputs[rows].fields | {PATHS: shared[:, which.ravel()[rows]] + shifts}

        return fields

    def apart(self, inputs: Inputs) -> Inputs:
        """Prepare the inputs for marginal predictions, in which all new groups are alike."""
        if self.by_label or SEEDS not in inputs.fields:
            return inputs
        return replace(inputs, fields=inputs.fields | {SEEDS: 0 * inputs.fields[SEEDS]})

    def for_rows(self, count: int) -> "Posterior":
        """Return a copy that uses the compiled kernel, if so many rows repay compiling it."""
        is_many = count * self.size * (self.model.network.size + _OF_DISTRIBUTION) >= _LEAST_FUSED
        return replace(self, fused=True) if is_many and self.fused is None else self

    def last_layer(self, inputs: Inputs) -> Floats:
        """Return the sum of the model's terms, with shape (draws, outputs, rows)."""
        model, x = self.model, self.model.design(inputs.versions())
        versions = np.arange(self.size) % len(x)
        if self.fused and kernel_instructions.can_fuse(model) and calls.installed("outputs"):
            each = zip(self.members, self._flat, self._member_slices, strict=True)
            last = np.concatenate(
                [_compiled_outputs(m)(flat, x, versions[at]) for (m, _), flat, at in each]
            )
        else:
            parts = (x[..., rows] for rows in _slices(len(inputs), self._plain_rows))
            last = np.concatenate(
                [self._plain(p[versions] if len(p) > 1 else p) for p in parts], -1
            )
        for term, scales, (*_, basis) in zip(model.others, self._scales, model.places, strict=True):
            more = term.beyond(scales, x[:1, basis], inputs.fields)
            last = last if more is None else model.plus(last, more)
        return last

    def given(self, last: Floats, fields: dict[str, Floats], draws: Any = slice(None)) -> Any:
        """Return the distributions that the likelihood makes of those draws' outputs."""
        (values, side), units = self.model.network.split(last.astype(float)), self.units
        values = values + fields[OFFSET] if OFFSET in fields else values
        if NOISE_FACTOR in fields:
            units = units._replace(spread=units.spread * fields[NOISE_FACTOR])
        if CEILING_RISE in fields:
            units = units._replace(ceiling=units.ceiling + fields[CEILING_RISE])
        outputs = Outputs(self.model.bounded(values, units), side, self._noise[draws], fields)
        return observed(self.likelihood.distribution(outputs, units), fields)

    @cached
    def _flat(self) -> list[Floats]:
        return [draws.reshape(-1, model.draw_size) for model, draws in self.members]

    @cached
    def _member_slices(self) -> list[slice]:
        """The positions of each member's draws among all draws."""
        return list(starmap(slice, pairwise(accumulate(map(len, self._flat), initial=0))))

    @cached
    def _prepared(self) -> tuple[list[Weights], list[Any]]:
        network, rest = self.model.network, self.model.rest_start
        weights = [network.unflatten(flat[:, : network.size].astype(float)) for flat in self._flat]
        return weights, self.model.prepared(
            np.vstack([f[:, rest:] for f in self._flat], dtype=float)
        )

    def _plain(self, design: Floats) -> Floats:
        weights, prepared = self._prepared
        inputs, added = self.model.parts(prepared, design)
        outputs = [
            model.network(layers, None, inputs[at] if len(inputs) > 1 else inputs)
            for (model, _), layers, at in zip(
                self.members, weights, self._member_slices, strict=True
            )
        ]
        return self.model.plus(np.concatenate(outputs), added)

    @cached
    def _noise(self) -> Floats:
        return np.concatenate([self.model.unpack(flat).noise for flat in self._flat], dtype=float)

    @cached
    def _scales(self) -> list[Floats]:
        """The draws of the parameters of each term but the network."""
        rests = [self.model.unpack(flat).rest for flat in self._flat]
        return [np.vstack([rest[:, place] for rest in rests]) for _, place, _ in self.model.places]

    @property
    def _plain_rows(self) -> int:
        return max(1, _PLAIN_CELLS // (self.size * max(map(max, self.model.network.shapes))))

    @property
    def block_rows(self) -> int:
        step = max(1, _BLOCK_CELLS // (max(self.size, _LEAST_COUNTED) * self.model.network.outputs))
        return step - (step % TILE if step > TILE else 0)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map_rows(
        self, function: Callable[[Any, slice], Floats], inputs: Inputs, draws: Any = slice(None)
    ) -> Floats:
        """Apply `function` to a block's distribution, and join the results on their last axis."""
        posterior, step = self.for_rows(len(inputs)), self.block_rows
        workers = worker_count(self.n_jobs) if len(inputs) > step else 1
        blocks = min(_BLOCKS_PER_SLAB, max(1, len(inputs) // (4 * workers * step)))
        slabs = _slices(len(inputs), step * blocks)

        def of_slab(slab: slice) -> Floats:
            last, parts = posterior.last_layer(slab_inputs := inputs[slab]), []
            for rows in _slices(len(slab_inputs), step):
                each = self._finished(last[..., rows], slab_inputs[rows], draws)
                parts.append(function(each, slice(slab.start + rows.start, slab.start + rows.stop)))
            return np.concatenate(parts, axis=-1)

        if len(slabs) == 1:
            return of_slab(slabs[0])
        with ThreadPoolExecutor(workers, thread_name_prefix="dubito") as pool:
            results = pool.map(of_slab, slabs) if workers > 1 else map(of_slab, slabs)
            for slab, result in zip(slabs, results, strict=True):
                if not slab.start:
                    joined = np.empty((*result.shape[:-1], len(inputs)), result.dtype)
                joined[..., slab] = result
        return joined


def _slices(rows: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


@lru_cache(maxsize=16)
def _compiled_outputs(model: Model) -> Callable[[Floats, Floats, Ints], Floats]:
    return calls.outputs(
        kernel_instructions.instructions_for(model, model.rest_start),
        kernel_instructions.slope_of(model.network),
    )


class RowPredictions:
    """The base of the predictive distributions, which holds a posterior and the rows to predict."""

    def __init__(
        self, posterior: Posterior, inputs: Inputs, flat: bool, last: Floats | None = None
    ) -> None:
        """`last` is where each target's follow-up ended."""
        self._posterior, self._inputs, self._flat, self._last = posterior, inputs, flat, last

    def _map_rows(
        self, function: Callable[[Any, slice], Floats], posterior: Posterior, joint: bool = False
    ) -> Floats:
        """Apply the function to the distributions of that posterior, which may be a coreset."""
        rows = (posterior.together if joint else posterior.apart)(self._inputs)
        return posterior.map_rows(function, rows)

    def __len__(self) -> int:
        return len(self._inputs)

    def __repr__(self) -> str:
        return f"<predictive distribution of {len(self):,} rows, {self._posterior.size:,} draws>"


def log_likelihoods(each: Distribution, y: PerRow) -> Cells:
    """Return the log likelihood of each draw, target and row. It is 0 where y is missing."""
    return np.where(np.isnan(y), 0, each.log_density(np.nan_to_num(y)))
