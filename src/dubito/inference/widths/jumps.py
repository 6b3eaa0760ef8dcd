"""Switch a unit of each layer on or off at once, with a Metropolis-Hastings step.

Units with small outgoing weights are favoured, both ways: those not in use are draws from the
prior, so a birth picks the most harmless of many.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core.priors.ladder import Ladder
from dubito.core.shapes import Position, Scalar
from dubito.core.terms.network import Network
from dubito.inference.samplers.base import Target, choose
from dubito.inference.widths.unit_map import UnitMap

_JUMPS = 8
_HARMLESS = (0.004, 0.2)  # the range of sizes below which a jump treats all units alike


def jump(
    network: Network, ladder: Ladder, units: UnitMap, target: Target, position: Position, key: Array
) -> tuple[Array, Position, Scalar]:
    """Return the units' new order, with those in use first; the position; the share accepted."""
    depth, width, at = len(network.hidden), len(ladder.widths), ladder.climb_at(network)
    outgoing = ladder.prior.weights(network, position[: at.start]).matrices[1:]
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
        there = target.log_density(position.at[at].set(shifted)[units.reordering(proposed)])
        log_ratio = there - density + jnp.sum(jnp.where(step == 0, 0, ratios))
        allowed = jnp.all((narrow >= 1) & (old + step <= width))
        accept = (number > 0) & allowed & (jnp.log(uniform[0, 2]) < log_ratio)
        return choose(accept | (number == 0), (proposed, shifted, there), carry), accept

    first = (jnp.tile(slots, (depth, 1)), position[at], jnp.zeros(()))
    uniforms = jax.random.uniform(key, (_JUMPS + 1, depth + 1, width + 1), minval=1e-30)
    (orders, climb, _), accepts = jax.lax.scan(attempt, first, (jnp.arange(_JUMPS + 1), uniforms))
    return orders, position.at[at].set(climb), jnp.sum(accepts) / _JUMPS


def _log_subsets(narrow: Array, width: int) -> Array:
    """Up to their order, the r units in use are a uniformly chosen subset of the R. So a birth's
    ratio has the factor C(R, r) / C(R, r + 1) for each layer that grows.
    """
    return jnp.log((narrow + 1) / (width - narrow))
