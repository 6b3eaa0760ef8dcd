"""A sampler for a ladder of widths. Each transition starts and ends on a rung.

1. Jumps switch a unit of each layer on or off at once.
2. The units in use are shuffled, and so are the others. That changes nothing but which unit would
   fade next.
3. The wrapped sampler runs until it is on a rung again. A chain that is watched only on a part of
   its states has their conditional distribution, which here is the posterior.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Tensor
from dubito.core.priors.ladder import Ladder
from dubito.core.shapes import Position, Scalar
from dubito.core.terms.network import Network
from dubito.inference.effort import Schedule
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.inference.widths.jumps import jump
from dubito.inference.widths.unit_map import UnitMap

_STAYS = 4  # arrivals on a rung in each transition
_SAMPLER_STEPS = 7  # about what a transition costs, passages and jumps included
_MOST_GRADIENTS = 4000  # between two rungs; a longer passage is undone
_FEW_CELLS = 1.3e5


class State(NamedTuple):
    """The counts are of the transitions since the tuning ended."""

    inner: Any
    visits: Annotated[Tensor, "*chains heights rungs"]
    accepted: Tensor  # the sum of the shares of jumps accepted
    passages: Tensor  # transitions in which the sampler itself changed the width

    @property
    def position(self) -> Position:
        return self.inner.position


@dataclass(frozen=True)
class WidthMoves(Sampler):
    sampler: Sampler
    ladder: Ladder
    network: Network

    def __post_init__(self) -> None:
        if not self.sampler.moves:
            raise ValueError(
                f"The method {self.sampler.label()!r} cannot weigh several widths against each "
                "other. Use 'mclmc' (or 'auto'), 'mams' or 'nuts', or give widths in hidden."
            )

    @property
    def counts_divergences(self) -> bool:  # type: ignore[override]
        return self.sampler.counts_divergences

    @property
    def steps(self) -> int:
        return _SAMPLER_STEPS * self.sampler.steps

    def identity(self) -> object:
        return self.sampler

    def schedule(self, plain: Schedule, rows: int) -> Schedule:
        """A transition is several of the sampler's. Small problems are cheap, and get more."""
        warm, tuning, thinning, draws, *_ = plain
        factor = min(3.0, max(1.0, (_FEW_CELLS / rows / self.network.size) ** 0.5))
        thinning = max(1, round(factor * thinning / 2))
        return Schedule(self.ladder.warm_effort * warm, max(1, tuning // 2), thinning, draws)

    def start(self, target: Target, position: Position, key: Array) -> State:
        visits, zero = jnp.zeros((self.ladder.heights, len(self.ladder.widths))), jnp.zeros(())
        return State(self.sampler.start(target, position, key), visits, zero, zero)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        ladder, network, sampler, position = self.ladder, self.network, self.sampler, state.position
        units, climb = UnitMap.of(network, ladder, position.size), ladder.climb_at(network)
        redraw_key, jump_key, shuffle_key, key = jax.random.split(key, 4)
        depth, width = len(network.hidden), ladder.widths[-1]
        kept = units.counts(ladder.in_use(position[climb], depth), width)
        kept |= np.arange(position.size) >= ladder.prior.normal_coordinates(network)
        position = jnp.where(kept, position, jax.random.normal(redraw_key, position.shape))
        orders, accepted = jnp.tile(jnp.arange(width), (depth, 1)), jnp.zeros(())
        if ladder.single_units:
            orders, position, accepted = jump(network, ladder, units, target, position, jump_key)
        first = sampler.moved_to(target, state.inner, position)

        is_idle = jnp.arange(width) >= ladder.in_use(position[climb], depth)[:, None]
        shuffle = jnp.argsort(2 * is_idle + jax.random.uniform(shuffle_key, is_idle.shape))
        index = units.reordering(jnp.take_along_axis(orders, shuffle, axis=1))
        first = jax.tree.map(lambda part: part[index] if part.shape == index.shape else part, first)

        def pool(position: Position, values: Array) -> Array:
            pooled = units.pooled(values, ladder.in_use(position[climb], depth), width)
            # The climb feels nothing on a rung, and between two it is as stiff as any weight.
            return pooled.at[climb].set(pooled[: network.size].max())

        def advance(carry: tuple[Array, Array, Any, Array]) -> tuple[Array, Array, Any, Array]:
            count, stays, inner, _ = carry
            step_key = jax.random.fold_in(key, count)
            inner, undone = sampler.step(target._replace(pool=pool), inner, step_key, progress)
            return count + 1, stays + ladder.on_rung(inner.position[climb]), inner, undone

        most = max(20, _MOST_GRADIENTS // sampler.steps)
        _, _, moved, undone = jax.lax.while_loop(
            lambda carry: (carry[1] < _STAYS) & (carry[0] < most),
            advance,
            (jnp.int32(0), jnp.int32(0), first, jnp.bool_(False)),
        )
        lost = ~ladder.on_rung(moved.position[climb])
        moved = choose(lost, sampler.moved_to(target, moved, first.position), moved)
        rung = ladder.rung(moved.position[climb])
        passed = jnp.any(rung != ladder.rung(position[climb]))
        seen = jax.nn.one_hot(rung, len(ladder.widths)), accepted, passed
        counts = (old + (progress >= 1) * new for old, new in zip(state[1:], seen, strict=True))
        return State(moved, *counts), undone | lost
