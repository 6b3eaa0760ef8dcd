"""The default sampler: underdamped Langevin dynamics in a Kronecker-factored metric.

A step is BAOAB (Leimkuhler and Matthews, 2013), whose positions have the exact variance on a
Gaussian at any stable step size. In the metric's axes, with a velocity v of unit variance, it is

    v ← v + h g,    v' ← (1 - α) v + √(1 - (1 - α)²) ξ,    θ ← θ + h (v + v') / 2.

The gradient g comes from one of m minibatches, which follow each other in a fixed cycle. Their
errors cancel over a cycle, so they do not heat a direction that moves little in that time. A
direction with the Fisher information F therefore takes a step of at most about 1 / (m √F). On a
small table m is 1, and the gradient is exact.

The few directions that are stiff across layers, such as the level of all predictions, still run
hot. They are also the quickest to cool, so for three cycles before a draw is kept, the steps are
shorter and the stiff axes have more friction.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Position, Scalar
from dubito.inference import metric
from dubito.inference.metric import Sides, rotated
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS = 16  # of a transition
_LONGEST_STEP, _FRICTION = 0.07, 0.01  # of a direction that only the prior holds
_COOL_STEP, _COOL_CAUTION = 0.7, 6.0  # factors of all steps, and of the minibatches' noise
_HOT_DAMPING, _COOL_DAMPING = 0.05, 5.0  # more friction, for each radian that a step turns through
_ROUGHNESS, _BLOWN_UP = 0.03, 20.0  # what is aimed at for each row; and a multiple of that
_RETREAT, _SETTLING = -0.7, 15  # the change of the log step after a blow-up; and transitions
_LEAST_DIMENSION = 30  # so that a small linear model keeps long steps
_FASTEST = 4.5  # a velocity, in sds
_LEAST_BATCH, _LARGEST_BATCH = 256, 16_384
# The metric remembers a third of the run. Minibatch noise reveals the curvature wherever the
# chain is, so with it the memory may be shorter. Without, a short one would bias the draws.
_MEMORY, _LEAST_RATE, _REFRESH = 3, 0.04, 8


class State(NamedTuple):
    position: Position
    velocity: Position  # this and the next are in the metric's axes
    squared_gradient: Position  # of a minibatch's estimate of the log likelihood; a running mean
    axes: Sides
    factors: Sides
    log_step: Scalar  # of a factor of all steps, which is at most 1
    first_batch: Array


class Path(NamedTuple):
    """What a transition carries from step to step, in the metric's axes."""

    shift: Position  # from where it began
    velocity: Position
    force: Position  # the log density's gradient
    squares: Position  # sums over the steps: of the likelihood's squared force,
    changes: Position  # and of the force's squared changes


class Annealed(methods.Annealed, Sampler):
    steps = _STEPS
    pads = checks = in_rounds = True

    @property
    def may_be_coarse(self) -> bool:
        return self.step_size is not None

    def batches(self, rows: int) -> int:
        """How many minibatches a cycle has. By default their size grows as rows^(2/3)."""
        if self.batch_size:
            return -(-rows // self.batch_size)
        usual = round(min(rows / _LEAST_BATCH, (rows / 8) ** (1 / 3)))
        return max(usual, -(-rows // _LARGEST_BATCH))

    def transitions(self, steps: int) -> int:
        return max(1, steps // _STEPS)

    def start(self, target: Target, position: Position, key: Array) -> State:
        """The first steps are tiny, since the curvature has yet to be measured."""
        zero, axes = jnp.zeros_like(position), Sides.identity(target.blocks)
        first = jax.random.randint(key, (), 0, target.cycle)
        factors = jax.tree.map(jnp.zeros_like, axes)
        return State(position, zero, zero, axes, factors, jnp.float32(-5), first)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        cools = target.until_draw * _STEPS < 3 * target.cycle
        sizes, frictions = self._settings(target, state, cools)
        path = _travel(target, state, key, sizes, frictions)
        # The change of the kick from step to step grows with the integrator's error and with the
        # minibatches' noise. Only directions that the rows determine add to it.
        dimension = state.position.size if target.dimension is None else target.dimension
        allowed = _ROUGHNESS * jnp.minimum(target.rows, jnp.maximum(dimension, _LEAST_DIMENSION))
        excess = jnp.sum(sizes**2 * path.changes) / (_STEPS - 1) / allowed
        sound = (excess < _BLOWN_UP) & jnp.isfinite(path.squares.sum())  # false for NaN too
        change = _step_change(excess * jnp.where(cools, _COOL_STEP**-4, 1))
        # Steps that followed the place would linger where it is sharp, so they change ever less.
        rate = jnp.where(progress < 1, 1, _SETTLING / jnp.maximum(target.count, 3 * _SETTLING))
        change = rate * jnp.where(sound, change, _RETREAT)
        moved = _adapted(target, state, path)
        after = choose(sound, moved, state._replace(velocity=-state.velocity))
        after = after._replace(log_step=jnp.minimum(0, state.log_step + change))
        is_due = ((target.count + 1) % _REFRESH == 0) | (target.count + 1 == _REFRESH // 2)
        return jax.lax.cond(is_due, lambda: _with_new_axes(target, after), lambda: after), ~sound

    def _settings(self, target: Target, state: State, cools: Array) -> tuple[Position, Position]:
        """Each axis's step size and friction.

        Steps fall as F^(-1/4), which is half of what a Gaussian would call for: a network's axes
        bend, and longer steps along the free ones would leave them.
        """
        cycle = 1.0 * target.cycle
        information = state.squared_gradient / cycle
        longest = self.step_size**0.5 if self.step_size else _LONGEST_STEP
        of_bending = jnp.sqrt(information + 1) / longest**2
        felt = jnp.where(cools, _COOL_CAUTION * (information + 1), information)
        of_noise = felt * cycle**2 / (1 + _FRICTION * cycle)
        sizes = jnp.exp(state.log_step) * jax.lax.rsqrt(of_bending + of_noise)
        sizes *= jnp.where(cools, _COOL_STEP, 1)
        turn = sizes * jnp.sqrt(jnp.maximum(information - 1, 0))
        damping = jnp.where(cools, _COOL_DAMPING, _HOT_DAMPING)
        return sizes, _FRICTION + jnp.minimum(damping * turn, 0.5)


def _travel(target: Target, state: State, key: Array, sizes: Position, frictions: Position) -> Path:
    blocks, back = target.blocks, state.axes.transposed
    heat, seeds = jnp.sqrt(frictions * (2 - frictions)), jax.random.bits(key, (_STEPS,))
    start = rotated(blocks, state.axes, state.position)

    def advance(index: Array, path: Path) -> Path:
        batch = (state.first_batch + target.count * _STEPS + index) % target.cycle
        position = state.position + rotated(blocks, back, path.shift)
        force = rotated(blocks, state.axes, target.slope(position, batch))
        kicked = jnp.clip(path.velocity + sizes * force, -_FASTEST, _FASTEST)
        velocity = (1 - frictions) * kicked + heat * noise(seeds[index], force.size)
        return Path(
            path.shift + sizes * (kicked + velocity) / 2,
            velocity,
            force,
            # The prior's share, -θ, is left out. It would make a step depend on its own coordinate.
            path.squares + (force + start + path.shift) ** 2,
            path.changes + (index > 0) * (force - path.force) ** 2,
        )

    zero = jnp.zeros_like(start)
    first = Path(zero, state.velocity, zero, zero, zero)
    return jax.lax.fori_loop(0, _STEPS, advance, first)  # type: ignore[no-any-return]


def noise(seed: Array, size: int) -> Array:
    """Independent values of mean 0 and variance 1, from MurmurHash3's mixing of a counter.

    They are triangular, which serves as well as normal since a velocity sums many. JAX's own
    normal values would take longer than a minibatch's gradient.
    """
    bits = seed + jnp.arange(size, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return ((bits >> 16).astype(jnp.int32) - (bits & 0xFFFF).astype(jnp.int32)) * (6**0.5 / 2**16)


def _step_change(excess: Scalar) -> Scalar:
    """A Robbins-Monro step of the log step size towards a mean excess of 1; longer if far below."""
    return jnp.where(excess < 0.05, 0.4, jnp.clip((1 - excess) / 10, -0.4, 0.1))


def _adapted(target: Target, state: State, path: Path) -> State:
    """The state at the path's end, with what the path has shown of the curvature."""
    least = _LEAST_RATE * (1 - 1 / target.cycle) ** 2
    rate = jnp.maximum(least, _MEMORY / (target.count + _MEMORY + 1))
    squares = state.squared_gradient + rate * (path.squares / _STEPS - state.squared_gradient)
    back = state.axes.transposed
    position = state.position + rotated(target.blocks, back, path.shift)
    of_likelihood = rotated(target.blocks, back, path.force) + position
    factors = metric.observed(
        target.blocks, state.factors, of_likelihood, jnp.minimum(2 * rate, 0.3)
    )
    return state._replace(
        position=position,
        velocity=path.velocity,
        squared_gradient=squares,
        factors=factors,
    )


def _with_new_axes(target: Target, state: State) -> State:
    axes = metric.eigenvectors(target.blocks, state.factors)
    turn = jax.tree.map(jnp.matmul, state.axes.transposed, axes)
    squares = rotated(target.blocks, jax.tree.map(jnp.square, turn), state.squared_gradient)
    velocity = rotated(target.blocks, turn, state.velocity)
    return state._replace(velocity=velocity, squared_gradient=squares, axes=axes)
