"""The compiled pieces of a chain.

The number of steps is an argument, and each step's random key follows from its number. So one
program serves every effort, and the draws do not depend on where a run is cut into chunks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Tensor
from dubito.inference import warm_start, width_moves
from dubito.inference.compiling import compiler_options
from dubito.inference.width_moves import Tally
from dubito.model.batches import Batches
from dubito.model.model import Data, Model
from dubito.network.fused import passes
from dubito.samplers.base import Sampler, Target

DRAWS_PER_CHUNK = 32


class ChainState(NamedTuple):
    """All of a sampling chain, as a tree of arrays."""

    sampler: Any
    key: Tensor
    rejected: Tensor  # transitions undone since the tuning ended
    tally: Tally | None  # of the widths, likewise


class Span(NamedTuple):
    """Transitions `first` to `last` of a chain that tunes for `tuning` of them."""

    first: Tensor
    last: Tensor
    tuning: Tensor
    thinning: Tensor


@dataclass(frozen=True)
class Programs:
    """Each takes and returns states with a leading axis of chains."""

    warm: Callable[..., Any]
    start: Callable[..., Any]
    sample: Callable[..., Any]


_IN_USE: WeakValueDictionary[Any, Programs] = WeakValueDictionary()


@lru_cache(maxsize=8)
def programs(model: Model, sampler: Sampler, chains: int, shape: tuple[int, ...]) -> Programs:
    """Kept while recent, or while a run holds them. The data's `shape` lets old tables' code go."""
    key = (model, sampler, chains, shape)
    return _IN_USE.get(key) or _IN_USE.setdefault(key, _programs(model, sampler, chains))


def _programs(model: Model, sampler: Sampler, chains: int) -> Programs:
    model = replace(model, fused=passes.serves(model.network))

    def over_chains(function: Callable[..., Any]) -> Callable[..., Any]:
        def batched(states: Any, *shared: Any) -> Any:
            # Without this, a GPU multiplies in TF32, whose error would swamp the energy error.
            with jax.default_matmul_precision("highest"):
                if chains > 1:
                    return jax.vmap(lambda state: function(state, *shared))(states)
                result = function(jax.tree.map(lambda part: part[0], states), *shared)
                return jax.tree.map(lambda part: part[None], result)

        return jax.jit(batched, compiler_options=compiler_options())

    return Programs(
        over_chains(partial(warm_start.advance, model, sampler.minibatch)),
        over_chains(partial(_start, model, sampler)),
        over_chains(partial(_sample, model, sampler)),
    )


def _target(model: Model, data: Data) -> Target:
    batches = Batches(data.rows)

    def estimate(model: Model, position: Array, batch: Array) -> Array:
        return model.log_density(position, data._replace(rows=batches.take(batch)))

    def bend(position: Array, batch: Array, direction: Array) -> tuple[Array, Array]:
        gradient = jax.grad(partial(estimate, replace(model, fused=False), batch=batch))
        return jax.jvp(gradient, (position,), (direction,))

    whole = partial(model.log_density, data=data)
    return Target(whole, batches.count, batches.pick, partial(estimate, model), bend)


def _key(seed: Array, index: Array | int) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), index)


def _start(model: Model, sampler: Sampler, origin: tuple[Array, Array], data: Data) -> ChainState:
    point, seed = origin
    state = sampler.start(_target(model, data), warm_start.position(model, point), _key(seed, 0))
    return ChainState(state, seed, jnp.int32(0), Tally.empty(model))


def _sample(
    model: Model, sampler: Sampler, state: ChainState, data: Data, span: Span
) -> tuple[ChainState, Array]:
    """Advance the chain. Draw k lands in row k % DRAWS_PER_CHUNK of the second result."""
    target = _target(model, data)

    def transition(index: Array, carry: tuple[ChainState, Array]) -> tuple[ChainState, Array]:
        state, draws = carry
        arguments = target, state.sampler, _key(state.key, index + 1), index / span.tuning
        tuned, tally = index >= span.tuning, None
        if model.ladder is None:
            moved, undone = sampler.step(*arguments)
        else:
            moved, undone, seen = width_moves.transition(model, sampler, *arguments)
            tally = jax.tree.map(lambda total, more: total + tuned * more, state.tally, seen)
        # Every transition writes; the last one before a row is read is the one that is kept.
        row = (index - span.tuning) // span.thinning % DRAWS_PER_CHUNK
        after = ChainState(moved, state.key, state.rejected + (undone & tuned), tally)
        return after, draws.at[row].set(model.draw(moved.position))

    draws = jnp.zeros((DRAWS_PER_CHUNK, model.draw_size))
    result: tuple[ChainState, Array] = jax.lax.fori_loop(
        span.first, span.last, transition, (state, draws)
    )
    return result
