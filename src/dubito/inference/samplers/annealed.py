"""The default sampler is underdamped Langevin dynamics in a Kronecker-factored metric.

The integrator is BAOAB (Leimkuhler and Matthews, 2013), whose positions have the exact variance on
a Gaussian at any stable step size. There is no Metropolis correction. In the metric's eigenbasis,
with a velocity v of unit variance, a step size h, a friction α and noise ξ, a step is

    v ← v + h g,    v' ← (1 - α) v + √(1 - (1 - α)²) ξ,    θ ← θ + h (v + v') / 2.

The gradient g comes from one of m minibatches, which follow each other in a fixed cycle. Their
errors cancel over a cycle, so they do not inflate the variance of a direction that moves little in
that time. A direction with the Fisher information F therefore takes a step of at most about 1 / (m
√F). On a small table m is 1, and the gradient is exact.

What is left of those errors acts like a penalty on the gradients' size, and so shrinks the prior's
learned scales a little. A short run gains more from long steps than it loses by that. A long run
does not, so it takes shorter steps; see `Annealed.caution`.

The few directions that are stiff across layers, such as the overall intercept, still get too much
variance. They also relax the fastest, so a cooling phase of three cycles precedes each kept draw.
In it the steps are shorter and the stiff directions have more friction.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.common.arrays import Position, Scalar
from dubito.common.specs import hidden
from dubito.inference import metric
from dubito.inference.metric import Sides, rotated
from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS = 16  # A transition has this many steps.
_MAX_STEP_SIZE, _FRICTION = 0.07, 0.01  # These apply where only the prior constrains θ.
# Cooling multiplies all step sizes, and the assumed minibatch noise, by these factors.
_COOL_STEP, _COOL_NOISE_FACTOR = 0.7, 6.0
_HOT_DAMPING, _COOL_DAMPING = 0.05, 5.0  # This friction is added per radian of oscillation.
# The step size aims at this error for each row. A transition diverges at this multiple of the aim.
_TARGET_ERROR, _DIVERGENCE_RATIO = 0.03, 20.0
_LOG_STEP_BACKOFF = -0.7  # The log step size changes by this after a divergence.
_ADAPTATION_DECAY = (
    15  # After the warm-up, the step size adapts at this rate over the transition count.
)
_MIN_DIMENSION = 30  # This floor lets a small linear model keep long steps.
_MAX_VELOCITY = 4.5  # Velocities are clipped at this many standard deviations.
_MIN_BATCH, _MAX_BATCH = 256, 16_384
# The metric averages over about the last third of the run. Minibatch noise reveals the curvature
# wherever the chain is, so with minibatches the window may be shorter. With exact gradients, a
# short window would bias the draws. The eigenbasis is recomputed every `_REFRESH` transitions.
_MEMORY, _MIN_RATE, _REFRESH = 3, 0.04, 8


class State(NamedTuple):
    """The state holds a chain's position and velocity, and its adaptive preconditioner."""

    position: Position
    velocity: Position  # This and the next field are in the metric's eigenbasis.
    squared_gradient: Position  # This is a running mean, for the minibatch log likelihood.
    axes: Sides  # These are the eigenvectors of the Kronecker factors.
    factors: Sides
    log_step: Scalar  # Its exponential, which is at most 1, multiplies all step sizes.
    first_batch: Array
    last_sound: Position  # This is where the last transition that did not diverge began.
    has_diverged: Array  # This says whether the last transition did.


class Trajectory(NamedTuple):
    """A trajectory holds what a transition carries between steps, in the metric's eigenbasis."""

    displacement: Position  # This is measured from the transition's starting position.
    velocity: Position
    force: Position  # This is the gradient of the log density.
    squares: Position  # This sums the log likelihood's squared gradient over the steps.
    changes: Position  # This sums the squared changes of the force.


@dataclass(frozen=True)
class Annealed(methods.Annealed, Sampler):
    """This is preconditioned Langevin dynamics with a cooling phase before each draw."""

    caution: int = hidden(1)  # The steps allow for this multiple of the minibatches' noise.

    steps = _STEPS
    pads = checks = in_rounds = True

    @property
    def may_be_coarse(self) -> bool:
        return self.step_size is not None

    def batches(self, rows: int) -> int:
        """Return the number of minibatches in a cycle. Their default size grows as rows^(2/3)."""
        if self.batch_size:
            return -(-rows // self.batch_size)
        usual = round(min(rows / _MIN_BATCH, (rows / 8) ** (1 / 3)))
        return max(usual, -(-rows // _MAX_BATCH))

    def transitions(self, steps: int) -> int:
        return max(1, steps // _STEPS)

    def start(self, target: Target, position: Position, key: Array) -> State:
        """Return a state with tiny steps, since the curvature has yet to be estimated."""
        zero, axes = jnp.zeros_like(position), Sides.identity(target.blocks)
        first = jax.random.randint(key, (), 0, target.cycle)
        factors = jax.tree.map(jnp.zeros_like, axes)
        log_step, has_diverged = jnp.float32(-5), jnp.zeros((), bool)
        return State(position, zero, zero, axes, factors, log_step, first, position, has_diverged)

    def step(
        self, target: Target, state: State, key: Array, progress: Scalar
    ) -> tuple[State, Array]:
        is_cooling = target.until_draw * _STEPS < 3 * target.cycle
        sizes, frictions = self._step_sizes_and_frictions(target, state, is_cooling)
        path = _integrate(target, state, key, sizes, frictions)
        # The change of h g from step to step measures the integration error and the minibatch
        # noise. Only directions that the data constrain add to it.
        dimension = state.position.size if target.dimension is None else target.dimension
        allowed = _TARGET_ERROR * jnp.minimum(target.rows, jnp.maximum(dimension, _MIN_DIMENSION))
        error_ratio = jnp.sum(sizes**2 * path.changes) / (_STEPS - 1) / allowed
        is_valid = (error_ratio < _DIVERGENCE_RATIO) & jnp.isfinite(
            path.squares.sum()
        )  # NaN fails too.
        change = _step_change(error_ratio * jnp.where(is_cooling, _COOL_STEP**-4, 1))
        # A step size that tracked the position would oversample regions of high curvature, so
        # the adaptation diminishes after the warm-up.
        rate = jnp.where(
            progress < 1, 1, _ADAPTATION_DECAY / jnp.maximum(target.count, 3 * _ADAPTATION_DECAY)
        )
        change = rate * jnp.where(is_valid, change, _LOG_STEP_BACKOFF)
        after = choose(is_valid, _adapted(target, state, path), _turned_back(state))
        log_step = jnp.minimum(0, state.log_step + change)
        after = after._replace(log_step=log_step, has_diverged=~is_valid)
        is_due = ((target.count + 1) % _REFRESH == 0) | (target.count + 1 == _REFRESH // 2)
        return jax.lax.cond(
            is_due, lambda: _with_new_eigenbasis(target, after), lambda: after
        ), ~is_valid

    def _step_sizes_and_frictions(
        self, target: Target, state: State, is_cooling: Array
    ) -> tuple[Position, Position]:
        """Return the step size and the friction along each eigenvector of the metric.

        Steps fall as F^(-1/4), where a Gaussian would call for F^(-1/2). A network's posterior has
        curved ridges, and longer steps along the flat directions would leave them.
        """
        cycle = 1.0 * target.cycle
        information = state.squared_gradient / cycle
        longest = self.step_size**0.5 if self.step_size else _MAX_STEP_SIZE
        curvature_term = jnp.sqrt(information + 1) / longest**2
        assumed = information * (1 + (self.caution - 1) * (1 - 1 / cycle) ** 2)
        gradient_noise = jnp.where(is_cooling, _COOL_NOISE_FACTOR * (information + 1), assumed)
        noise_term = gradient_noise * cycle**2 / (1 + _FRICTION * cycle)
        sizes = jnp.exp(state.log_step) * jax.lax.rsqrt(curvature_term + noise_term)
        sizes *= jnp.where(is_cooling, _COOL_STEP, 1)
        turn = sizes * jnp.sqrt(jnp.maximum(information - 1, 0))
        damping = jnp.where(is_cooling, _COOL_DAMPING, _HOT_DAMPING)
        return sizes, _FRICTION + jnp.minimum(damping * turn, 0.5)


def _integrate(
    target: Target, state: State, key: Array, sizes: Position, frictions: Position
) -> Trajectory:
    """Integrate the dynamics for one transition, with the metric held fixed."""
    blocks, inverse_rotation = target.blocks, state.axes.transposed
    noise_sd, seeds = jnp.sqrt(frictions * (2 - frictions)), jax.random.bits(key, (_STEPS,))
    start = rotated(blocks, state.axes, state.position)

    def advance(index: Array, path: Trajectory) -> Trajectory:
        batch = (state.first_batch + target.count * _STEPS + index) % target.cycle
        position = state.position + rotated(blocks, inverse_rotation, path.displacement)
        force = rotated(blocks, state.axes, target.slope(position, batch))
        kicked = jnp.clip(path.velocity + sizes * force, -_MAX_VELOCITY, _MAX_VELOCITY)
        velocity = (1 - frictions) * kicked + noise_sd * noise(seeds[index], force.size)
        return Trajectory(
            path.displacement + sizes * (kicked + velocity) / 2,
            velocity,
            force,
            # The prior's gradient, -θ, is left out, or a step size would depend on its coordinate.
            path.squares + (force + start + path.displacement) ** 2,
            path.changes + (index > 0) * (force - path.force) ** 2,
        )

    zero = jnp.zeros_like(start)
    first = Trajectory(zero, state.velocity, zero, zero, zero)
    return jax.lax.fori_loop(0, _STEPS, advance, first)  # type: ignore[no-any-return]


def noise(seed: Array, size: int) -> Array:
    """Return independent values of mean 0 and variance 1, by MurmurHash3's mixing of a counter.

    Their distribution is triangular, which serves as well as the normal since a velocity sums many
    of them. JAX's normal generator would take longer than a minibatch's gradient.
    """
    bits = seed + jnp.arange(size, dtype=jnp.uint32) * jnp.uint32(0x9E3779B9)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ (bits >> shift)) * jnp.uint32(factor)
    return ((bits >> 16).astype(jnp.int32) - (bits & 0xFFFF).astype(jnp.int32)) * (6**0.5 / 2**16)


def _turned_back(state: State) -> State:
    """Return the state after a divergence, which reverses the velocity.

    No gradient is taken where a transition ends, so its last step can cross a cliff unnoticed, as
    between separable classes. Every transition from there diverges, so a second one undoes it.
    """
    position = jnp.where(state.has_diverged, state.last_sound, state.position)
    return state._replace(position=position, velocity=-state.velocity)


def _step_change(error_ratio: Scalar) -> Scalar:
    """Return a Robbins-Monro update of the log step size towards a mean error ratio of 1.

    The update is larger while the ratio is far below 1.
    """
    return jnp.where(error_ratio < 0.05, 0.4, jnp.clip((1 - error_ratio) / 10, -0.4, 0.1))


def _adapted(target: Target, state: State, path: Trajectory) -> State:
    """Return the state at the trajectory's end, with updated estimates of the curvature."""
    min_rate = _MIN_RATE * (1 - 1 / target.cycle) ** 2
    rate = jnp.maximum(min_rate, _MEMORY / (target.count + _MEMORY + 1))
    squares = state.squared_gradient + rate * (path.squares / _STEPS - state.squared_gradient)
    inverse_rotation = state.axes.transposed
    position = state.position + rotated(target.blocks, inverse_rotation, path.displacement)
    likelihood_gradient = rotated(target.blocks, inverse_rotation, path.force) + position
    factors = metric.observed(
        target.blocks, state.factors, likelihood_gradient, jnp.minimum(2 * rate, 0.3)
    )
    return state._replace(
        position=position,
        last_sound=state.position,
        velocity=path.velocity,
        squared_gradient=squares,
        factors=factors,
    )


def _with_new_eigenbasis(target: Target, state: State) -> State:
    """Recompute the metric's eigenbasis, and express the state in it."""
    axes = metric.eigenvectors(target.blocks, state.factors)
    turn = jax.tree.map(jnp.matmul, state.axes.transposed, axes)
    squares = rotated(target.blocks, jax.tree.map(jnp.square, turn), state.squared_gradient)
    velocity = rotated(target.blocks, turn, state.velocity)
    return state._replace(velocity=velocity, squared_gradient=squares, axes=axes)
