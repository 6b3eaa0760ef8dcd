"""Minibatch samplers: SGLD, preconditioned SGLD, SGHMC, and its annealed form for large tables.

All take the step  v ← (1 - α) v + h g + √(2 α h) ξ,  θ ← θ + v,  with friction α = 1 for SGLD.
BlackJAX's kernels have no tuning and no guard, and its SGHMC reuses one batch; the tests hold
this step to its Langevin one.

Along a direction of curvature λ and gradient noise V, the step inflates the variance by about
(1 + h V / 2α) / (1 - h λ / (4 - 2α)). So h sets itself from λ and V along the stiffest direction,
which a power iteration tracks during the tuning.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core import methods
from dubito.inference.samplers.base import Sampler, Target, choose

_STEPS, CYCLE_STEPS = 20, 160
_WORK = 4  # a minibatch step is cheap, so an effort buys more of them
_INFLATION = 0.06  # of the stiffest direction's variance; more fails calibration
_HOT = 0.8  # over the curvature
_HEAT = 0.02  # the most that the hot step may inflate a variance, for each row
_MOST_LOSS = 0.005  # nats a row between draws, beyond the posterior's own swings
_MOST_HOT_LOSS = 0.05  # the same during the tuning, whose cycles end hot
_COOLING, _COOL_FRICTION = 30.0, 0.25


class State(NamedTuple):
    position: Array
    velocity: Array
    scale: Array  # the preconditioner's square root; what follows is in its coordinates
    squared_gradient: Array
    stiffest: Array
    curvature: Array
    gradient_noise: Array
    caution: Array


class Steps(NamedTuple):
    size: Array
    noise: Array
    batch: Array


class Stochastic(Sampler):
    """`step_size` fixes h."""

    friction: ClassVar[float] = 1.0
    preconditioned: ClassVar[bool] = False

    batch_size: int
    step_size: float | None

    @property
    def minibatch(self) -> int:
        return self.batch_size

    def transitions(self, steps: int) -> int:
        return max(1, _WORK * steps // self.steps)

    def start(self, target: Target, position: Array, key: Array) -> State:
        zero, one = jnp.zeros_like(position), jnp.ones_like(position)
        stiffest = one / position.size**0.5
        return State(position, zero, one, one, stiffest, *jnp.float32([0, 0, 1]))

    def step(
        self, target: Target, state: State, key: Array, progress: Array
    ) -> tuple[State, Array]:
        measure_key, noise_key, batch_key = jax.random.split(key, 3)
        state = jax.lax.cond(
            progress < 1, lambda: self._measure(target, state, measure_key, progress), lambda: state
        )
        noise = jax.random.normal(noise_key, (self.steps, state.position.size))
        batches = target.batches(batch_key, self.steps, self.batch_size)
        steps = Steps(state.caution * self._sizes(state, target.rows), noise, batches)
        position, velocity, slopes = self._travel(target, state, steps, progress)
        # A step past the limit of stability shows as gradients that explode, long before NaN.
        is_stable = slopes.max() < 1e3 * (slopes[0] + state.squared_gradient.mean())
        sound = jnp.isfinite(position).all() & is_stable
        sound &= self._kept_its_fit(target, state.position, position, batches, progress)
        caution = jnp.minimum(1, 1.1 * state.caution)
        moved = state._replace(position=position, velocity=velocity, caution=caution)
        undone = state._replace(velocity=0 * state.velocity, caution=state.caution / 2)
        return choose(sound, moved, undone), ~sound

    def _travel(
        self, target: Target, state: State, steps: Steps, progress: Array
    ) -> tuple[Array, Array, Array]:
        return glide(jax.grad(target.estimate), state, steps, self.friction)

    def _kept_its_fit(
        self, target: Target, before: Array, after: Array, batches: Array, progress: Array
    ) -> Array:
        return jnp.bool(True)

    @abstractmethod
    def _sizes(self, state: State, rows: Array) -> Array:
        """h for each step of a transition."""

    def _measure(self, target: Target, state: State, key: Array, progress: Array) -> State:
        batches = target.batches(key, 4, self.batch_size)

        def probe(direction: Array, batch: Array) -> tuple[Array, tuple[Array, Array]]:
            slope, change = target.bend(state.position, batch, state.scale * direction)
            length = jnp.linalg.norm(state.scale * change) + 1e-12
            turned = direction - state.scale * change / length
            return turned / (jnp.linalg.norm(turned) + 1e-12), (slope, length)

        stiffest, probed = jax.lax.scan(probe, state.stiffest, batches)
        slopes, curvatures = probed
        noise = jnp.var(slopes @ (state.scale * stiffest), ddof=1)
        rate = jnp.where(state.curvature == 0, 1, jnp.where(progress < 0.7, 0.2, 0.05))
        change = jnp.mean(slopes**2, 0) - state.squared_gradient
        squared = state.squared_gradient + 0.3 * rate * change
        scale = jnp.maximum(squared, 0.3) ** (-0.25 * self.preconditioned)
        measured = state._replace(
            scale=jnp.where(progress < 0.7, scale / jnp.sqrt(jnp.mean(scale**2)), state.scale),
            squared_gradient=squared,
            stiffest=stiffest,
            curvature=state.curvature + rate * (curvatures.max() - state.curvature),
            gradient_noise=state.gradient_noise + rate * (noise - state.gradient_noise),
        )
        return choose(jnp.isfinite(noise + curvatures.sum()), measured, state)


def kick(velocity: Array, gradient: Array, noise: Array, size: Array, friction: float) -> Array:
    return (1 - friction) * velocity + size * gradient + jnp.sqrt(2 * friction * size) * noise


def glide(
    gradient: Callable[[Array, Array], Array], state: State, steps: Steps, friction: float
) -> tuple[Array, Array, Array]:
    """Return the last position and velocity, and each step's mean squared gradient."""

    def advance(carry: tuple[Array, Array], given: Any) -> tuple[tuple[Array, Array], Array]:
        (position, velocity), (step, change) = carry, given
        slope = gradient(position, step.batch)
        velocity = kick(change * velocity, state.scale * slope, step.noise, step.size, friction)
        return (position + state.scale * velocity, velocity), jnp.mean(slope**2)

    # The velocity's variance is in proportion to h. If it lagged, a falling h would heat the chain.
    changes = jnp.sqrt(steps.size / jnp.append(steps.size[0], steps.size[:-1]))
    start = state.position, state.velocity
    (position, velocity), slopes = jax.lax.scan(advance, start, (steps, changes))
    return position, velocity, slopes


class Steady(Stochastic):
    """With `cyclical`, h falls from twice its value to zero between draws."""

    cyclical: bool

    @property
    def steps(self) -> int:
        return CYCLE_STEPS if self.cyclical else _STEPS

    def _safe_size(self, state: State) -> Array | float:
        of_noise = state.gradient_noise / (2 * self.friction)
        stiffness = state.curvature / (4 - 2 * self.friction) + of_noise
        return self.step_size or _INFLATION / jnp.maximum(stiffness, 1)

    def _sizes(self, state: State, rows: Array) -> Array:
        phase = (jnp.arange(self.steps) + 0.5) / self.steps
        return self._safe_size(state) * (1 + self.cyclical * jnp.cos(jnp.pi * phase))


class SGLD(methods.SGLD, Steady):
    pass


class PSGLD(methods.PSGLD, Steady):
    preconditioned = True


class SGHMC(methods.SGHMC, Steady):
    friction = 0.1


class Annealed(methods.Annealed, Stochastic):
    """The sampler for large tables: SGHMC in cycles that run hot, and cool before a draw is kept.

    A step that is safe against gradient noise shrinks with the batch's share of the rows, and would
    hardly move. But the noise heats only the stiff directions, and those are the quickest to cool.
    So half of a cycle takes steps as long as the curvature allows. The other half removes the noise
    with a control variate, from one full gradient at the halfway point, while the steps shrink.
    """

    friction = SGHMC.friction
    preconditioned = checks = True
    steps = CYCLE_STEPS

    def moved_to(self, target: Target, state: State, position: Array) -> State:
        return state._replace(position=position)

    def _sizes(self, state: State, rows: Array) -> Array:
        stable = _HOT / jnp.maximum(state.curvature, 1)
        tolerable = 2 * self.friction * _HEAT * rows / jnp.maximum(state.gradient_noise, 1)
        hot = self.step_size or jnp.minimum(stable, tolerable)
        return hot * _COOLING ** -jnp.maximum(jnp.linspace(-1, 1, self.steps), 0)

    def _kept_its_fit(
        self, target: Target, before: Array, after: Array, batches: Array, progress: Array
    ) -> Array:
        """A hot step can throw a chain far off, and under heavy tails no gradient shows it."""
        pairs = jnp.repeat(jnp.stack([before, after]), 4, axis=0), jnp.tile(batches[:4], (2, 1))
        was, now = jax.lax.map(lambda pair: target.estimate(*pair), pairs).reshape(2, 4)
        most = jnp.where(progress < 1, _MOST_HOT_LOSS, _MOST_LOSS)
        return jnp.min(was - now) < 10 * before.size**0.5 + most * target.rows

    def _travel(
        self, target: Target, state: State, steps: Steps, progress: Array
    ) -> tuple[Array, Array, Array]:
        hot, cool = map(Steps, *(jnp.split(part, 2) for part in steps))
        gradient = jax.grad(target.estimate)
        anchor, velocity, slopes = glide(gradient, state, hot, self.friction)

        def cooled() -> tuple[Array, Array, Array]:
            exact = jax.grad(target.log_density)(anchor)

            def corrected(position: Array, batch: Array) -> Array:
                both = jnp.stack([position, anchor])
                here, there = jax.lax.map(lambda at: gradient(at, batch), both)
                return exact + here - there

            halfway = state._replace(position=anchor, velocity=velocity)
            return glide(corrected, halfway, cool, _COOL_FRICTION)

        # No draw is kept during the tuning, so it stays hot.
        position, velocity, later = jax.lax.cond(
            progress < 1, lambda: (anchor, velocity, slopes), cooled
        )
        return position, velocity, jnp.concatenate([slopes, later])
