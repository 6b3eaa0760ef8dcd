"""Minibatch samplers: SGLD, preconditioned SGLD and SGHMC.

All take the step  v ← (1 - α) v + h g + √(2 α h) ξ,  θ ← θ + v,  with friction α = 1 for SGLD.
BlackJAX's kernels have no tuning and no guard, and its SGHMC reuses one batch; the tests hold
this step to its Langevin one.

Along a direction of curvature λ and gradient noise V, the step inflates the variance by about
(1 + h V / 2α) / (1 - h λ / (4 - 2α)). So h sets itself from λ and V along the stiffest direction,
which a power iteration tracks during the tuning.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS, CYCLE_STEPS = 20, 160
_WORK = 4  # a minibatch step is cheap, so an effort buys more of them
_INFLATION = 0.06  # of the stiffest direction's variance; more fails calibration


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
    """`step_size` fixes h. With `cyclical`, h falls from twice its value to zero between draws."""

    friction: ClassVar[float] = 1.0
    preconditioned: ClassVar[bool] = False

    batch_size: int
    step_size: float | None
    cyclical: bool

    @property
    def steps(self) -> int:
        return CYCLE_STEPS if self.cyclical else _STEPS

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
        steps = Steps(state.caution * self._sizes(state), noise, batches)
        position, velocity, slopes = glide(jax.grad(target.estimate), state, steps, self.friction)
        # A step past the limit of stability shows as gradients that explode, long before NaN.
        is_stable = slopes.max() < 1e3 * (slopes[0] + state.squared_gradient.mean())
        sound = jnp.isfinite(position).all() & is_stable
        caution = jnp.minimum(1, 1.1 * state.caution)
        moved = state._replace(position=position, velocity=velocity, caution=caution)
        undone = state._replace(velocity=0 * state.velocity, caution=state.caution / 2)
        return choose(sound, moved, undone), ~sound

    def _sizes(self, state: State) -> Array:
        """h for each step of a transition."""
        of_noise = state.gradient_noise / (2 * self.friction)
        stiffness = state.curvature / (4 - 2 * self.friction) + of_noise
        phase = (jnp.arange(self.steps) + 0.5) / self.steps
        size = self.step_size or _INFLATION / jnp.maximum(stiffness, 1)
        return size * (1 + self.cyclical * jnp.cos(jnp.pi * phase))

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


class SGLD(methods.SGLD, Stochastic):
    pass


class PSGLD(methods.PSGLD, Stochastic):
    preconditioned = True


class SGHMC(methods.SGHMC, Stochastic):
    friction = 0.1
