"""One transition of a chain whose width is sampled. It starts and ends on a rung of the ladder.

1. Jumps. A unit of each layer is switched on or off at once, and a Metropolis-Hastings step
   decides. Units with small outgoing weights are favoured, both ways: those not in use are draws
   from the prior, so a birth picks the most harmless of many.
2. The units in use are shuffled, and so are the others. That changes nothing but which unit would
   fade next.
3. The sampler runs until it is on a rung again. A chain that is watched only on a part of its
   states has their conditional distribution, which here is the posterior.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Tensor
from dubito.model.model import Model
from dubito.model.unit_map import UnitMap
from dubito.samplers.base import Sampler, Target, choose

_JUMPS = 8
_HARMLESS = (0.004, 0.2)  # the range of sizes below which a jump treats all units alike
_STAYS = 4  # arrivals on a rung in each transition
SAMPLER_STEPS = 7  # about what a transition costs, passages and jumps included
_MOST_GRADIENTS = 4000  # between two rungs; a longer passage is undone


class Tally(NamedTuple):
    visits: Tensor  # (heights, rungs)
    accepted: Tensor  # the sum, over transitions, of the share of jumps accepted
    passages: Tensor  # transitions in which the sampler itself changed the width

    @classmethod
    def empty(cls, model: Model) -> "Tally | None":
        if model.ladder is None:
            return None
        visits = jnp.zeros((model.ladder.heights, len(model.ladder.widths)))
        return cls(visits, jnp.zeros(()), jnp.zeros(()))


def transition(
    model: Model, sampler: Sampler, target: Target, state: Any, key: Array, progress: Array
) -> tuple[Any, Array, Tally]:
    ladder, position = model.ladder, state.position
    assert ladder is not None
    units = UnitMap.of(model, position.size)
    redraw_key, jump_key, shuffle_key, key = jax.random.split(key, 4)
    depth, width = len(model.network.hidden), ladder.widths[-1]
    kept = units.counts(ladder.in_use(model.climb(position), depth), width)
    kept |= np.arange(position.size) >= model.prior.normal_coordinates(model.network)
    position = jnp.where(kept, position, jax.random.normal(redraw_key, position.shape))
    orders, accepted = jnp.tile(jnp.arange(width), (depth, 1)), jnp.zeros(())
    if ladder.single_units:
        orders, climb, accepted = _jumps(model, units, target, position, jump_key)
        position = model.with_climb(position, climb)
    state = sampler.moved_to(target, state, position)

    before = model.climb(state.position)
    is_idle = jnp.arange(width) >= ladder.in_use(before, depth)[:, None]
    shuffle = jnp.argsort(2 * is_idle + jax.random.uniform(shuffle_key, is_idle.shape))
    index = units.reordering(jnp.take_along_axis(orders, shuffle, axis=1))
    state = jax.tree.map(lambda part: part[index] if part.shape == index.shape else part, state)

    def pool(position: Array, values: Array) -> Array:
        pooled = units.pooled(values, ladder.in_use(model.climb(position), depth), width)
        # The climb feels nothing on a rung, and between two it is as stiff as any weight.
        return model.with_climb(
            pooled, jnp.full(ladder.heights, pooled[: model.network.size].max())
        )

    def is_between(state: Any) -> Array:
        return ~ladder.on_rung(model.climb(state.position))

    def advance(carry: tuple[Array, Array, Any, Array]) -> tuple[Array, Array, Any, Array]:
        count, stays, state, _ = carry
        step_key = jax.random.fold_in(key, count)
        state, undone = sampler.step(target._replace(pool=pool), state, step_key, progress)
        return count + 1, stays + ~is_between(state), state, undone

    most = max(20, _MOST_GRADIENTS // sampler.steps)
    _, _, moved, undone = jax.lax.while_loop(
        lambda carry: (carry[1] < _STAYS) & (carry[0] < most),
        advance,
        (jnp.int32(0), jnp.int32(0), state, jnp.bool_(False)),
    )
    lost = is_between(moved)
    moved = choose(lost, sampler.moved_to(target, moved, state.position), moved)
    rung = ladder.rung(model.climb(moved.position))
    passed = jnp.any(rung != ladder.rung(before))
    return (
        moved,
        undone | lost,
        Tally(jax.nn.one_hot(rung, len(ladder.widths)), accepted, 1.0 * passed),
    )


def _jumps(
    model: Model, units: UnitMap, target: Target, position: Array, key: Array
) -> tuple[Array, Array, Array]:
    """Return the units' new order, with those in use first; the climb; and the share accepted."""
    ladder, network = model.ladder, model.network
    assert ladder is not None
    depth, width = len(network.hidden), len(ladder.widths)
    outgoing = model.prior.weights(network, model.own(position)).matrices[1:]
    sizes = jnp.stack([jnp.mean(matrix**2, axis=0) for matrix in outgoing])
    slots, layers = jnp.arange(width), jnp.arange(depth)

    def attempt(carry: Any, drawn: tuple[Array, Array]) -> tuple[Any, Array]:
        (orders, climb, density), (number, uniform) = carry, drawn
        # The first round only evaluates the density, so that its code is compiled once.
        sign = jnp.where(number == 0, 0, jnp.where(uniform[0, 0] < 0.5, 1, -1))
        change = sign * (jnp.arange(ladder.heights) == (uniform[0, 1] * ladder.heights).astype(int))
        old, step = ladder.in_use(climb, depth), jnp.broadcast_to(change, (depth,))
        narrow, is_birth = jnp.minimum(old, old + step), sign > 0
        harmless = _HARMLESS[0] * (_HARMLESS[1] / _HARMLESS[0]) ** uniform[1, 0]
        appeal = -2 * jnp.log(sizes + harmless**2)
        scores = jnp.take_along_axis(appeal, orders, axis=1)
        forward = jnp.where((slots >= old[:, None]) == is_birth, scores, -jnp.inf)
        picked = jnp.argmax(forward - jnp.log(-jnp.log(uniform[1:, 1:])), axis=1)
        edge = jnp.where(step == 0, picked, jnp.minimum(narrow, width - 1))
        proposed = orders.at[layers, picked].set(orders[layers, edge])
        proposed = proposed.at[layers, edge].set(orders[layers, picked])
        scores = jnp.take_along_axis(appeal, proposed, axis=1)
        back = jnp.where((slots < (old + step)[:, None]) == is_birth, scores, -jnp.inf)
        ratios = jax.nn.logsumexp(forward, axis=1) - jax.nn.logsumexp(back, axis=1)
        ratios += step * _log_subsets(narrow, width)

        shifted = climb + change / ladder.speed
        there = target.log_density(model.with_climb(position, shifted)[units.reordering(proposed)])
        log_ratio = there - density + jnp.sum(jnp.where(step == 0, 0, ratios))
        allowed = jnp.all((narrow >= 1) & (old + step <= width))
        accept = (number > 0) & allowed & (jnp.log(uniform[0, 2]) < log_ratio)
        return choose(accept | (number == 0), (proposed, shifted, there), carry), accept

    first = (jnp.tile(slots, (depth, 1)), model.climb(position), jnp.zeros(()))
    uniforms = jax.random.uniform(key, (_JUMPS + 1, depth + 1, width + 1), minval=1e-30)
    (orders, climb, _), accepts = jax.lax.scan(attempt, first, (jnp.arange(_JUMPS + 1), uniforms))
    return orders, climb, jnp.sum(accepts) / _JUMPS


def _log_subsets(narrow: Array, width: int) -> Array:
    """Up to their order, the r units in use are a uniformly chosen subset of the R. So a birth's
    ratio has the factor C(R, r) / C(R, r + 1) for each layer that grows.
    """
    return jnp.log((narrow + 1) / (width - narrow))
