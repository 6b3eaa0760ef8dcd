"""The compiled pieces of a chain.

The number of steps is an argument, and each step's random key follows from its number. So one
program serves every effort, and the draws do not depend on where a run is cut into chunks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats, Position, Scalar, Tensor
from dubito.inference import warm_start
from dubito.inference.density import Data, Density, Packed, blocks_of, packed
from dubito.inference.rows import NO_FOLD, Batches
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.kernels.xla.cache import keep_compiled_code
from dubito.model.model import Model

# A chain's step is many small loops. These halve the time to compile it, and it runs as fast.
_COMPILER_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
}
_PROPOSALS, _AT_ONCE = 4, 3
DRAWS_PER_CHUNK, CHECK_DRAWS = 32, 16
_FIRST_SHARE, _JOINING = 1e-4, 0.25  # of a fold that joins; and of the tuning that it takes
_NUDGE = 1e-3  # far above float32's rounding, and far below a weight


@cache
def compiler_options() -> dict[str, Any]:
    """Those that this release of XLA knows. Every program asks for them before it is compiled."""
    keep_compiled_code()
    if jax.default_backend() != "cpu":
        return {}
    return {name: value for name, value in _COMPILER_OPTIONS.items() if _is_known(name, value)}


def _is_known(name: str, value: Any) -> bool:
    try:
        jax.jit(lambda x: x, compiler_options={name: value}).lower(0).compile()
    except (jax.errors.JaxRuntimeError, ValueError):
        return False
    return True


def redrawn(target: Target, position: Position, key: Array, count: int) -> Position:
    """Exact moves between modes that gradients do not connect.

    Metropolis steps, each of which draws a few of the first coordinates afresh from their prior.

    That prior must be standard normal, and so it cancels from the chance of acceptance.
    """

    def fit(at: Position) -> Scalar:
        return target.log_density(at) + jnp.sum(at[:count] ** 2) / 2

    def step(state: tuple[Position, Scalar], drawn: Any) -> tuple[tuple[Position, Scalar], None]:
        at, values, slack = drawn
        moved = (new := state[0].at[at].set(values)), fit(new)
        return choose(moved[1] - state[1] > -slack, moved, state), None

    where, what, whether = jax.random.split(key, 3)
    drawn = (
        jax.random.randint(where, (_PROPOSALS, _AT_ONCE), 0, count),
        jax.random.normal(what, (_PROPOSALS, _AT_ONCE)),
        jax.random.exponential(whether, (_PROPOSALS,)),
    )
    return jax.lax.scan(step, (position, fit(position)), drawn)[0][0]


class ChainState(NamedTuple):
    """All of a sampling chain, as a tree of arrays."""

    sampler: Any
    key: Tensor
    rejected: Tensor  # transitions undone since the tuning ended
    warm: Tensor = None  # where the warm start ended, as a draw
    checks: Tensor = None  # the draws made without its fold; NaN for those not made


class Span(NamedTuple):
    """Transitions `first` to `last` of a chain that tunes from `start` to `tuning`."""

    first: Tensor
    last: Tensor
    start: Tensor
    tuning: Tensor
    thinning: Tensor
    keeps: Tensor = np.True_  # false if its draws serve only the check


@dataclass(frozen=True)
class _Compiled:
    warm: Callable[..., Any]
    start: Callable[..., Any]
    sample: Callable[..., Any]


class Programs:
    """A model's compiled code, bound to its data. States have a leading axis of chains."""

    data: Any
    _kept: Any  # where a draw's values lie in a position

    def __init__(self, model: Model, sampler: Sampler, chains: int, data: Data) -> None:
        fused = Density.fastest(model)
        found: Any = fused.fused and sampler.pads and packed(fused, data, warm_start.fit_of_rows)
        own, self.data, self._kept = found or (fused, data, slice(None))
        self.rows = data.rows.x[:, 0].size  # with any padding
        self._checks = CHECK_DRAWS * sampler.checks
        self._size = own.size if isinstance(own, Packed) else model.draw_size
        shapes = tuple(map(np.shape, jax.tree.leaves(self.data)))
        self._compiled = _recent(own, sampler, chains, shapes)

    def warm(self, state: warm_start.WarmState, *steps: Tensor) -> warm_start.WarmState:
        after = self._compiled.warm(jax.tree.map(self._padded, state), self.data, *steps)
        return jax.tree.map(self._trimmed, after)

    def start(self, point: Tensor, seeds: Tensor) -> ChainState:
        state: ChainState = self._compiled.start((self._padded(point), seeds), self.data)
        warm = self._trimmed(state.warm)
        checks = np.full((len(warm), self._checks, warm.shape[1]), np.nan, np.float32)
        return state._replace(warm=warm, checks=checks)

    def sample(self, state: ChainState, folds: Tensor, span: Span) -> tuple[ChainState, Floats]:
        """Each chain goes without the rows of its fold, which join in after any `span.start`."""
        moving = state._replace(warm=None, checks=None)
        after, draws = self._compiled.sample((moving, folds), self.data, span)
        return after._replace(warm=state.warm, checks=state.checks), self._trimmed(draws)

    def _padded(self, part: Tensor) -> Tensor:
        if part.ndim < 2 or part.shape[-1] == self._size:
            return part
        padded = np.zeros((len(part), self._size), np.float32)
        padded[:, self._kept] = part
        return padded

    def _trimmed(self, part: Tensor) -> Tensor:
        return np.asarray(part)[..., self._kept] if part.ndim > 1 else part


_IN_USE: WeakValueDictionary[Any, _Compiled] = WeakValueDictionary()


@lru_cache(maxsize=12)
def _recent(model: Density | Packed, sampler: Sampler, chains: int, shapes: Any) -> _Compiled:
    """Kept while recent, or while a run holds them. The data's `shapes` let old tables' code go."""
    return _IN_USE.setdefault((model, sampler, chains, shapes), _compile(model, sampler, chains))


def _compile(model: Density | Packed, sampler: Sampler, chains: int) -> _Compiled:
    def over_chains(function: Callable[..., Any]) -> Callable[..., Any]:
        def batched(states: Any, *shared: Any) -> Any:
            one = partial(function, model, sampler)
            # Without this, a GPU multiplies in TF32, whose error would swamp the energy error.
            with jax.default_matmul_precision("highest"):
                if chains > 1:
                    return jax.vmap(lambda state: one(state, *shared))(states)
                result = one(jax.tree.map(lambda part: part[0], states), *shared)
                return jax.tree.map(lambda part: part[None], result)

        return jax.jit(batched, compiler_options=compiler_options())

    return _Compiled(over_chains(warm_start.advance), over_chains(_start), over_chains(_sample))


def _target(model: Density | Packed, data: Any, without: Tensor = NO_FOLD) -> Target:
    whole = partial(model.log_density, data=data, without=without)
    cycled = {"cycle": data.cycle, "slope": partial(model.slope, data=data, without=without)}
    if isinstance(model, Packed):
        return Target(whole, data.rows, dimension=data.dimension, blocks=data.blocks, **cycled)
    batches = Batches(data.rows)

    def estimate(position: Array, batch: Array) -> Array:
        return model.log_density(position, data._replace(rows=batches.take(batch)), without)

    def bend(position: Array, batch: Array, direction: Array) -> tuple[Array, Array]:
        # A difference, since exact second derivatives take several times as long to compile.
        gradient = jax.grad(partial(estimate, batch=batch))
        here, there = jax.lax.map(gradient, jnp.stack([position, position + _NUDGE * direction]))
        return here, (there - here) / _NUDGE

    blocks = blocks_of(model.model.network)
    return Target(whole, batches.count, batches.pick, estimate, bend, blocks=blocks, **cycled)


def _key(seed: Array, index: Array | int) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), index)


def _start(
    model: Density | Packed, sampler: Sampler, origin: tuple[Array, Array], data: Any
) -> ChainState:
    point, seed = origin
    position = warm_start.position(model, point)
    state = sampler.start(_target(model, data), position, _key(seed, 0))
    return ChainState(state, seed, jnp.int32(0), model.draw(position, data))


def _joining(progress: Scalar, span: Span) -> Scalar:
    """The share for which the fold counts. It comes in by degrees, since a chain that was very
    wrong about those rows would otherwise meet a slope too steep to take any step on.
    """
    share = jnp.where(progress < _JOINING, _FIRST_SHARE ** (1 - progress / _JOINING), 1)
    return jnp.where(span.start > 0, share, 0)


def _sample(
    model: Density | Packed,
    sampler: Sampler,
    origin: tuple[ChainState, Array],
    data: Any,
    span: Span,
) -> tuple[ChainState, Array]:
    """Advance the chain. Draw k lands in row k % DRAWS_PER_CHUNK of the second result."""
    state, fold = origin

    def transition(index: Array, carry: tuple[ChainState, Array]) -> tuple[ChainState, Array]:
        state, draws = carry
        key, before = _key(state.key, index + 1), state.sampler
        progress = (index - span.start) / (span.tuning - span.start)
        share = _joining(progress, span)
        target = _target(model, data, jnp.where(share < 1, fold + share, NO_FOLD))
        until_draw = (span.tuning - index - 1) % span.thinning
        is_kept = span.keeps & (index >= span.tuning)
        target = target._replace(count=index, until_draw=jnp.where(is_kept, until_draw, jnp.inf))
        if sampler.moves and sampler.checks:  # the density that it knew is void at a new share
            earlier = _joining(progress - 1 / (span.tuning - span.start), span)
            afresh = sampler.moved_to(target, before, before.position)
            before = choose((span.start > 0) & (earlier < 1), afresh, before)
        if isinstance(model, Density) and sampler.moves and model.model.prior.needs_redraws:
            key, own = jax.random.split(key)
            position = redrawn(target, before.position, own, model.model.network.size)
            before = sampler.moved_to(target, before, position)
        moved, undone = sampler.step(target, before, key, progress)
        # Every transition writes; the last one before a row is read is the one that is kept.
        row = (index - span.tuning) // span.thinning % DRAWS_PER_CHUNK
        after = ChainState(moved, state.key, state.rejected + (undone & (index >= span.tuning)))
        return after, draws.at[row].set(model.draw(sampler.drawn(moved), data))

    size = model.size if isinstance(model, Packed) else model.model.draw_size
    draws = jnp.zeros((DRAWS_PER_CHUNK, size))
    return jax.lax.fori_loop(span.first, span.last, transition, (state, draws))
