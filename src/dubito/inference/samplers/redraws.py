"""Exact moves between modes that gradients do not connect."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core.shapes import Position, Scalar
from dubito.inference.samplers.base import Target, choose

_PROPOSALS, _AT_ONCE = 4, 3


def redrawn(target: Target, position: Position, key: Array, count: int) -> Position:
    """Metropolis steps, each of which draws a few of the first coordinates afresh from their prior.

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
