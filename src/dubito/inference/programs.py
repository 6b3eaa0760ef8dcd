"""The compiled programs of a chain: its warm start, its initial state and its transitions.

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

# A transition is many small loops. These options halve its compile time, and it runs as fast.
_COMPILER_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
}
_PROPOSALS, _AT_ONCE = 4, 3
DRAWS_PER_CHUNK, CHECK_DRAWS = 32, 16
# A held-out fold is tempered in from this weight, over this fraction of the tuning.
_FIRST_WEIGHT, _TEMPERING = 1e-4, 0.25
_DIFFERENCE_STEP = 1e-3  # This is far above float32's rounding error, and far below a weight.


@cache
def compiler_options() -> dict[str, Any]:
    """Turn the compilation cache on, and return the options that this release of XLA knows."""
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
    """Return the position after Metropolis steps between modes that gradients do not connect.

    Each step proposes to redraw a few of the first `count` coordinates from their prior. That prior
    must be standard normal, and it cancels from the acceptance probability.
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
    """This is the whole state of a sampling chain, as a tree of arrays."""

    sampler: Any
    key: Tensor
    rejected: Tensor  # This counts the transitions rejected since the tuning ended.
    warm: Tensor = None  # This is the end point of the warm start, as a draw.
    checks: Tensor = None  # These draws were made with the fold held out, or are NaN if not made.


class Span(NamedTuple):
    """A span is transitions `first` to `last` of a chain that tunes from `start` to `tuning`."""

    first: Tensor
    last: Tensor
    start: Tensor
    tuning: Tensor
    thinning: Tensor
    keeps: Tensor = np.True_  # It is false if the draws serve only to score the held-out fold.


@dataclass(frozen=True)
class _Compiled:
    warm: Callable[..., Any]
    start: Callable[..., Any]
    sample: Callable[..., Any]


class Programs:
    """This binds a model's compiled code to its data. States have a leading axis of chains."""

    data: Any
    _kept: Any  # These are the indices of a draw's values in a position.

    def __init__(self, model: Model, sampler: Sampler, chains: int, data: Data) -> None:
        fused = Density.fastest(model)
        packing: Any = fused.fused and sampler.pads and packed(fused, data, warm_start.fit_of_rows)
        density, self.data, self._kept = packing or (fused, data, slice(None))
        self.rows = data.rows.x[:, 0].size  # with any padding
        self._checks = CHECK_DRAWS * sampler.checks
        self._size = density.size if isinstance(density, Packed) else model.draw_size
        shapes = tuple(map(np.shape, jax.tree.leaves(self.data)))
        self._compiled = _recent(density, sampler, chains, shapes)

    def warm(self, state: warm_start.WarmState, *steps: Tensor) -> warm_start.WarmState:
        after = self._compiled.warm(jax.tree.map(self._padded, state), self.data, *steps)
        return jax.tree.map(self._trimmed, after)

    def start(self, point: Tensor, seeds: Tensor) -> ChainState:
        state: ChainState = self._compiled.start((self._padded(point), seeds), self.data)
        warm = self._trimmed(state.warm)
        checks = np.full((len(warm), self._checks, warm.shape[1]), np.nan, np.float32)
        return state._replace(warm=warm, checks=checks)

    def sample(self, state: ChainState, folds: Tensor, span: Span) -> tuple[ChainState, Floats]:
        """Advance each chain without its fold, which is tempered in after any `span.start`."""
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
    """Return compiled programs, which are cached while they are recent or a run holds them.

    The data's `shapes` are part of the key, so that the code for old tables is released.
    """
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

    def hessian_product(position: Array, batch: Array, direction: Array) -> tuple[Array, Array]:
        # A finite difference compiles several times faster than exact second derivatives.
        gradient = jax.grad(partial(estimate, batch=batch))
        here, there = jax.lax.map(
            gradient, jnp.stack([position, position + _DIFFERENCE_STEP * direction])
        )
        return here, (there - here) / _DIFFERENCE_STEP

    blocks = blocks_of(model.model.network)
    factors = partial(model.factors, data=data, without=without)
    given = whole, batches.count, batches.pick, estimate, hessian_product
    return Target(*given, blocks=blocks, factors=factors, **cycled)


def _key(seed: Array, index: Array | int) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), index)


def _start(
    model: Density | Packed, sampler: Sampler, origin: tuple[Array, Array], data: Any
) -> ChainState:
    point, seed = origin
    position = warm_start.position(model, point)
    state = sampler.start(_target(model, data), position, _key(seed, 0))
    return ChainState(state, seed, jnp.int32(0), model.draw(position, data))


def _fold_weight(progress: Scalar, span: Span) -> Scalar:
    """Return the weight of the held-out fold in the likelihood, which rises geometrically to 1.

    Without this tempering, a chain that fits those rows badly would meet a gradient too steep for
    any step.
    """
    share = jnp.where(progress < _TEMPERING, _FIRST_WEIGHT ** (1 - progress / _TEMPERING), 1)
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
        weight = _fold_weight(progress, span)
        target = _target(model, data, jnp.where(weight < 1, fold + weight, NO_FOLD))
        until_draw = (span.tuning - index - 1) % span.thinning
        is_kept = span.keeps & (index >= span.tuning)
        target = target._replace(count=index, until_draw=jnp.where(is_kept, until_draw, jnp.inf))
        if sampler.moves and sampler.checks:  # A new weight makes the stored density stale.
            earlier = _fold_weight(progress - 1 / (span.tuning - span.start), span)
            afresh = sampler.moved_to(target, before, before.position)
            before = choose((span.start > 0) & (earlier < 1), afresh, before)
        if isinstance(model, Density) and sampler.moves and model.model.prior.needs_redraws:
            key, redraw_key = jax.random.split(key)
            position = redrawn(target, before.position, redraw_key, model.model.network.size)
            before = sampler.moved_to(target, before, position)
        moved, rejected = sampler.step(target, before, key, progress)
        # Every transition writes; the last one before a row is read is the one that is kept.
        row = (index - span.tuning) // span.thinning % DRAWS_PER_CHUNK
        after = ChainState(moved, state.key, state.rejected + (rejected & (index >= span.tuning)))
        return after, draws.at[row].set(model.draw(sampler.drawn(moved), data))

    size = model.size if isinstance(model, Packed) else model.model.draw_size
    draws = jnp.zeros((DRAWS_PER_CHUNK, size))
    return jax.lax.fori_loop(span.first, span.last, transition, (state, draws))
