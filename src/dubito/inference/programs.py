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
from dubito.inference import warm_start
from dubito.inference.compiling import compiler_options
from dubito.inference.samplers.base import Sampler, Target
from dubito.model.batches import Batches
from dubito.model.fused import passes
from dubito.model.model import Data, Model

DRAWS_PER_CHUNK = 32


class ChainState(NamedTuple):
    """All of a sampling chain, as a tree of arrays."""

    sampler: Any
    key: Tensor
    rejected: Tensor  # transitions undone since the tuning ended


class Span(NamedTuple):
    """Transitions `first` to `last` of a chain that tunes for `tuning` of them."""

    first: Tensor
    last: Tensor
    tuning: Tensor
    thinning: Tensor


@dataclass(frozen=True)
class _Compiled:
    warm: Callable[..., Any]
    start: Callable[..., Any]
    sample: Callable[..., Any]


class Programs(NamedTuple):
    """Each takes and returns states with a leading axis of chains."""

    compiled: _Compiled
    code: Tensor  # as in `Model.fused`

    def warm(self, state: Any, data: Data, *steps: Tensor) -> Any:
        return self.compiled.warm(self.code, state, data, *steps)

    def start(self, origin: tuple[Tensor, Tensor], data: Data) -> Any:
        return self.compiled.start(self.code, origin, data)

    def sample(self, state: Any, data: Data, span: Span) -> Any:
        return self.compiled.sample(self.code, state, data, span)


_IN_USE: WeakValueDictionary[Any, _Compiled] = WeakValueDictionary()


def programs(model: Model, sampler: Sampler, chains: int, shape: tuple[int, ...]) -> Programs:
    """The fused code reads its activation as it runs, so the ensemble's models compile as one.

    A minibatch sampler takes second derivatives without that code, and cannot share.
    """
    code = passes.code_of(model.network) if passes.serves(model.network) else None
    if code is not None and sampler.minibatch is None and model.network.activation == "tanh":
        model = replace(model, network=replace(model.network, activation="leaky_relu"))
    return Programs(_recent(model, sampler, chains, shape), code)


@lru_cache(maxsize=8)
def _recent(model: Model, sampler: Sampler, chains: int, shape: tuple[int, ...]) -> _Compiled:
    """Kept while recent, or while a run holds them. The data's `shape` lets old tables' code go."""
    return _IN_USE.setdefault((model, sampler, chains, shape), _compile(model, sampler, chains))


def _compile(model: Model, sampler: Sampler, chains: int) -> _Compiled:
    def over_chains(function: Callable[..., Any]) -> Callable[..., Any]:
        def batched(code: Tensor, states: Any, *shared: Any) -> Any:
            one = partial(function, replace(model, fused=code), sampler)
            # Without this, a GPU multiplies in TF32, whose error would swamp the energy error.
            with jax.default_matmul_precision("highest"):
                if chains > 1:
                    return jax.vmap(lambda state: one(state, *shared))(states)
                result = one(jax.tree.map(lambda part: part[0], states), *shared)
                return jax.tree.map(lambda part: part[None], result)

        return jax.jit(batched, compiler_options=compiler_options())

    return _Compiled(over_chains(_warm), over_chains(_start), over_chains(_sample))


def _warm(model: Model, sampler: Sampler, *arguments: Any) -> warm_start.WarmState:
    return warm_start.advance(model, sampler.minibatch, *arguments)


def _target(model: Model, data: Data) -> Target:
    batches = Batches(data.rows)

    def estimate(model: Model, position: Array, batch: Array) -> Array:
        return model.log_density(position, data._replace(rows=batches.take(batch)))

    def bend(position: Array, batch: Array, direction: Array) -> tuple[Array, Array]:
        gradient = jax.grad(partial(estimate, replace(model, fused=None), batch=batch))
        return jax.jvp(gradient, (position,), (direction,))

    whole = partial(model.log_density, data=data)
    return Target(whole, batches.count, batches.pick, partial(estimate, model), bend)


def _key(seed: Array, index: Array | int) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), index)


def _start(model: Model, sampler: Sampler, origin: tuple[Array, Array], data: Data) -> ChainState:
    point, seed = origin
    state = sampler.start(_target(model, data), warm_start.position(model, point), _key(seed, 0))
    return ChainState(state, seed, jnp.int32(0))


def _sample(
    model: Model, sampler: Sampler, state: ChainState, data: Data, span: Span
) -> tuple[ChainState, Array]:
    """Advance the chain. Draw k lands in row k % DRAWS_PER_CHUNK of the second result."""
    target = _target(model, data)

    def transition(index: Array, carry: tuple[ChainState, Array]) -> tuple[ChainState, Array]:
        state, draws = carry
        key = _key(state.key, index + 1)
        moved, undone = sampler.step(target, state.sampler, key, index / span.tuning)
        # Every transition writes; the last one before a row is read is the one that is kept.
        row = (index - span.tuning) // span.thinning % DRAWS_PER_CHUNK
        after = ChainState(moved, state.key, state.rejected + (undone & (index >= span.tuning)))
        return after, draws.at[row].set(model.draw(moved.position))

    draws = jnp.zeros((DRAWS_PER_CHUNK, model.draw_size))
    result: tuple[ChainState, Array] = jax.lax.fori_loop(
        span.first, span.last, transition, (state, draws)
    )
    return result
