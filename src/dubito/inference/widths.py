"""A sampler that also infers the widths of the hidden layers.

A continuous coordinate of `SizePrior`, here `climb`, interpolates between the candidate widths. It
is "on a rung" when no unit is partly faded in. Each transition starts and ends on a rung:

1. Birth and death moves switch a unit of each layer on or off.
2. The units in use are shuffled, and so are the others. That changes nothing but which unit would
   fade next.
3. The wrapped sampler runs until it is on a rung again. A Markov chain that is observed only on
   a subset of its states has their conditional distribution, which here is the posterior.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Ints, Position, Scalar, Tensor
from dubito.common.caching import forwarded
from dubito.inference.effort import Schedule
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model.priors.sizes import SizePrior
from dubito.model.terms.network import Network

_JUMPS = 8
# A jump treats units alike if their size is below a threshold drawn from this range.
_NEGLIGIBLE = (0.004, 0.2)
_ARRIVALS = 4  # A transition ends after this many steps that land on a rung.
_SAMPLER_STEPS = 7  # A transition, with its jumps, costs about this many of the sampler's.
_MOST_GRADIENTS = 4000  # A longer passage between two rungs is rejected.
_FEW_CELLS, _FEW_ROWS = 1.3e5, 1000


@dataclass(frozen=True)
class UnitMap:
    """This maps coordinates to hidden units.

    Units are numbered layer by layer, and the number after the last means no unit.
    """

    units: Ints  # The shape is (2, coordinates), since a weight joins two units.
    strides: Ints  # These are the distances to the same coordinate of the next unit.

    @classmethod
    def of(cls, network: Network, ladder: SizePrior, dimension: int) -> "UnitMap":
        depth, width = len(network.hidden), network.hidden[0]
        units, strides = np.full((2, dimension), depth * width), np.zeros((2, dimension), int)
        at = network.unflatten(np.arange(network.size))
        blocks = [(0, layer, at.matrices[layer].T) for layer in range(depth)]
        blocks += [(1, layer, at.matrices[layer + 1]) for layer in range(depth)]
        blocks += [(0, layer, at.biases[layer]) for layer in range(depth)]
        of_prior = ladder.prior.unit_coordinates(network)
        for side, layer, block in blocks + [
            (0, layer, at + np.arange(width)) for layer, at in of_prior
        ]:
            units[side, block] = layer * width + np.arange(width)
            strides[side, block] = block.flat[1] - block.flat[0]
        return cls(units, strides)

    def reordering(self, permutations: Array) -> Array:
        """Return the index into a position that applies permutations of shape (layers, width)."""
        shifts = jnp.append((permutations - jnp.arange(permutations.shape[1])).ravel(), 0)
        return jnp.arange(self.units.shape[1]) + jnp.sum(shifts[self.units] * self.strides, axis=0)

    def counts(self, in_use: Array, width: int) -> Array:
        """Return whether each coordinate belongs only to units in use."""
        used = jnp.append((jnp.arange(width) < in_use[:, None]).ravel(), True)
        return used[self.units[0]] & used[self.units[1]]

    def pooled(self, values: Array, in_use: Array, width: int) -> Array:
        """Give every unit the mean of `values` over the units in use, coordinate by coordinate."""
        first = np.arange(len(values)) - np.sum(self.units % width * self.strides, axis=0)
        groups, group = np.unique(first, return_inverse=True)
        counts = self.counts(in_use, width)
        totals = jnp.zeros((len(groups), 2)).at[group].add(jnp.stack([values * counts, counts], 1))
        return (totals[:, 0] / totals[:, 1])[group]


def jump(
    network: Network,
    ladder: SizePrior,
    units: UnitMap,
    target: Target,
    position: Position,
    key: Array,
) -> tuple[Array, Position, Scalar]:
    """Switch a unit of each layer on or off at once, with a Metropolis-Hastings step.

    Units with small outgoing weights are favoured, both ways: those not in use are draws from the
    prior, so a birth picks one that changes the function little.

    Return the units' new order, with those in use first, the position and the acceptance rate.
    """
    depth, width, at = len(network.hidden), len(ladder.widths), ladder.climb_at(network)
    outgoing = ladder.prior.weights(network, position[: at.start]).matrices[1:]
    sizes = jnp.stack([jnp.mean(matrix**2, axis=0) for matrix in outgoing])
    slots, layers = jnp.arange(width), jnp.arange(depth)

    def attempt(carry: Any, drawn: tuple[Array, Array]) -> tuple[Any, Array]:
        (permutations, climb, density), (number, uniform) = carry, drawn
        # The first round only evaluates the density, so that its code is compiled once.
        sign = jnp.where(number == 0, 0, jnp.where(uniform[0, 0] < 0.5, 1, -1))
        change = sign * (jnp.arange(ladder.heights) == (uniform[0, 1] * ladder.heights).astype(int))
        old, step = ladder.in_use(climb, depth), jnp.broadcast_to(change, (depth,))
        narrow, is_birth = jnp.minimum(old, old + step), sign > 0
        negligible = _NEGLIGIBLE[0] * (_NEGLIGIBLE[1] / _NEGLIGIBLE[0]) ** uniform[1, 0]
        log_weights = -2 * jnp.log(sizes + negligible**2)
        scores = jnp.take_along_axis(log_weights, permutations, axis=1)
        forward = jnp.where((slots >= old[:, None]) == is_birth, scores, -jnp.inf)
        picked = jnp.argmax(forward - jnp.log(-jnp.log(uniform[1:, 1:])), axis=1)
        edge = jnp.where(step == 0, picked, jnp.minimum(narrow, width - 1))
        proposed = permutations.at[layers, picked].set(permutations[layers, edge])
        proposed = proposed.at[layers, edge].set(permutations[layers, picked])
        scores = jnp.take_along_axis(log_weights, proposed, axis=1)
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
    (permutations, climb, _), accepts = jax.lax.scan(
        attempt, first, (jnp.arange(_JUMPS + 1), uniforms)
    )
    return permutations, position.at[at].set(climb), jnp.sum(accepts) / _JUMPS


def _log_subsets(narrow: Array, width: int) -> Array:
    """Return log C(R, r) / C(R, r + 1), a term of a birth's log ratio for each layer that grows.

    It arises because the r units in use are a uniformly chosen subset of all R.
    """
    return jnp.log((narrow + 1) / (width - narrow))


class State(NamedTuple):
    """This is the wrapped sampler's state, with counts of the transitions since tuning ended."""

    inner: Any
    visits: Annotated[Tensor, "*chains heights rungs"]
    accepted: Tensor  # This is the sum of the jumps' acceptance rates.
    passages: Tensor  # This counts the transitions in which the wrapped sampler changed the width.

    @property
    def position(self) -> Position:
        return self.inner.position


@dataclass(frozen=True)
class WidthMoves(Sampler):
    """This sampler wraps another, and adds the moves between widths."""

    sampler: Sampler
    ladder: SizePrior
    network: Network
    arrivals: int = _ARRIVALS

    counts_divergences = forwarded("sampler.counts_divergences")

    def __post_init__(self) -> None:
        if not self.sampler.moves:
            raise ValueError(
                f"The method {self.sampler.label()!r} cannot weigh several widths against each "
                "other. Use 'mclmc' (or 'auto'), 'mams' or 'nuts', or give widths in hidden."
            )

    @property
    def steps(self) -> int:
        return _SAMPLER_STEPS * self.sampler.steps

    def identity(self) -> object:
        return self.sampler

    def schedule(self, plain: Schedule, rows: int, lengthening: float = 1.0) -> Schedule:
        """Return the schedule in this sampler's longer transitions. Small problems get more.

        A width that changes by single units is a random walk, which a longer chain lets mix.
        """
        warm, tuning, thinning, draws, *_ = plain
        factor = min(3.0, max(1.0, (_FEW_CELLS / rows / self.network.size) ** 0.5))
        if self.ladder.single_units:
            factor = max(factor, lengthening * min(1.0, _FEW_ROWS / rows))
        thinning = max(1, round(factor * thinning / 2))
        tuning = max(1, int(max(1.0, factor / 3) * tuning) // 2)  # Far starts take long to forget.
        return Schedule(self.ladder.warm_effort * warm, tuning, thinning, draws)

    def start(self, target: Target, position: Position, key: Array) -> State:
        visits, zero = jnp.zeros((self.ladder.heights, len(self.ladder.widths))), jnp.zeros(())
        return State(self.sampler.start(target, position, key), visits, zero, zero)

    def moved_to(self, target: Target, state: State, position: Position) -> State:
        """Set the position alone, since `step` evaluates the density afresh after its jumps."""
        point = state.inner.point._replace(position=position)
        return state._replace(inner=state.inner._replace(point=point))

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
        permutations, accepted = jnp.tile(jnp.arange(width), (depth, 1)), jnp.zeros(())
        if ladder.single_units:
            permutations, position, accepted = jump(
                network, ladder, units, target, position, jump_key
            )

        is_idle = jnp.arange(width) >= ladder.in_use(position[climb], depth)[:, None]
        shuffle = jnp.argsort(2 * is_idle + jax.random.uniform(shuffle_key, is_idle.shape))
        index = units.reordering(jnp.take_along_axis(permutations, shuffle, axis=1))
        inner = jax.tree.map(lambda x: x[index] if x.shape == index.shape else x, state.inner)
        # Only in the new order are the right units in use, so the density is evaluated after it.
        first = sampler.moved_to(target, inner, position[index])

        def pool(position: Position, values: Array) -> Array:
            pooled = units.pooled(values, ladder.in_use(position[climb], depth), width)
            # The climb has no gradient on a rung, and between rungs it is as stiff as any weight.
            return pooled.at[climb].set(pooled[: network.size].max())

        def advance(carry: tuple[Array, Array, Any, Array]) -> tuple[Array, Array, Any, Array]:
            count, arrivals, inner, _ = carry
            step_key = jax.random.fold_in(key, count)
            inner, rejected = sampler.step(target._replace(pool=pool), inner, step_key, progress)
            return count + 1, arrivals + ladder.on_rung(inner.position[climb]), inner, rejected

        most = max(20, _MOST_GRADIENTS // sampler.steps)
        _, _, moved, rejected = jax.lax.while_loop(
            lambda carry: (carry[1] < self.arrivals) & (carry[0] < most),
            advance,
            (jnp.int32(0), jnp.int32(0), first, jnp.bool_(False)),
        )
        lost = ~ladder.on_rung(moved.position[climb])
        moved = choose(lost, sampler.moved_to(target, moved, first.position), moved)
        rung = ladder.rung(moved.position[climb])
        passed = jnp.any(rung != ladder.rung(position[climb]))
        seen = jax.nn.one_hot(rung, len(ladder.widths)), accepted, passed
        counts = (old + (progress >= 1) * new for old, new in zip(state[1:], seen, strict=True))
        return State(moved, *counts), rejected | lost
