"""The stochastic-gradient samplers are SGLD, preconditioned SGLD and SGHMC.

With a minibatch gradient g, a step size h, a friction α (1 for SGLD) and normal noise ξ, a step is

    v ← (1 - α) v + h g + √(2 α h) ξ,    θ ← θ + v.

BlackJAX's kernels neither adapt nor guard against divergence, and its SGHMC reuses one minibatch.
The tests compare this step with its Langevin step.

Along a direction of curvature λ and gradient noise variance V, the step inflates the variance by
about (1 + h V / 2α) / (1 - h λ / (4 - 2α)). So h is set from λ and V along the stiffest direction,
which a power iteration tracks during the warm-up.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_STEPS, _CYCLE_STEPS = 20, 160
_BUDGET_FACTOR = 4  # A minibatch step is cheap, so an effort allows this many times more of them.
_INFLATION = 0.06  # More inflation of the stiffest direction's variance fails calibration tests.


class State(NamedTuple):
    """The state holds a chain's position and velocity, and the estimates that set its step size."""

    position: Array
    velocity: Array
    scale: Array  # This is the preconditioner's square root. Later fields use its coordinates.
    squared_gradient: Array
    stiffest: Array
    curvature: Array
    gradient_noise: Array
    step_factor: Array  # It multiplies the step size, and each divergence halves it.


class Steps(NamedTuple):
    """These are the step size, injected noise and minibatch of each step in a transition."""

    size: Array
    noise: Array
    batch: Array


class Stochastic(Sampler):
    """This base class implements the stochastic-gradient step and its adaptation.

    `step_size` fixes h. With `cyclical`, h falls from twice its value to zero between draws.
    """

    friction: ClassVar[float] = 1.0
    preconditioned: ClassVar[bool] = False

    batch_size: int
    step_size: float | None
    cyclical: bool

    @property
    def steps(self) -> int:
        return _CYCLE_STEPS if self.cyclical else _STEPS

    @property
    def minibatch(self) -> int:
        return self.batch_size

    def transitions(self, steps: int) -> int:
        return max(1, _BUDGET_FACTOR * steps // self.steps)

    def start(self, target: Target, position: Array, key: Array) -> State:
        zero, one = jnp.zeros_like(position), jnp.ones_like(position)
        stiffest = one / position.size**0.5
        return State(position, zero, one, one, stiffest, *jnp.float32([0, 0, 1]))

    def step(
        self, target: Target, state: State, key: Array, progress: Array
    ) -> tuple[State, Array]:
        measure_key, noise_key, batch_key = jax.random.split(key, 3)
        state = jax.lax.cond(
            progress < 1, lambda: self._adapt(target, state, measure_key, progress), lambda: state
        )
        noise = jax.random.normal(noise_key, (self.steps, state.position.size))
        batches = target.batches(batch_key, self.steps, self.batch_size)
        steps = Steps(state.step_factor * self._step_sizes(state), noise, batches)
        position, velocity, mean_squares = _integrate(
            jax.grad(target.estimate), state, steps, self.friction
        )
        # A step past the limit of stability shows as gradients that explode, long before NaN.
        is_stable = mean_squares.max() < 1e3 * (mean_squares[0] + state.squared_gradient.mean())
        is_valid = jnp.isfinite(position).all() & is_stable
        step_factor = jnp.minimum(1, 1.1 * state.step_factor)
        moved = state._replace(position=position, velocity=velocity, step_factor=step_factor)
        undone = state._replace(velocity=0 * state.velocity, step_factor=state.step_factor / 2)
        return choose(is_valid, moved, undone), ~is_valid

    def _step_sizes(self, state: State) -> Array:
        """Return the step size h for each step of a transition."""
        noise_term = state.gradient_noise / (2 * self.friction)
        stiffness = state.curvature / (4 - 2 * self.friction) + noise_term
        phase = (jnp.arange(self.steps) + 0.5) / self.steps
        size = self.step_size or _INFLATION / jnp.maximum(stiffness, 1)
        return size * (1 + self.cyclical * jnp.cos(jnp.pi * phase))

    def _adapt(self, target: Target, state: State, key: Array, progress: Array) -> State:
        """Update the preconditioner, and the stiffest direction with its curvature and noise."""
        batches = target.batches(key, 4, self.batch_size)

        def probe(direction: Array, batch: Array) -> tuple[Array, tuple[Array, Array]]:
            batch_gradient, change = target.bend(state.position, batch, state.scale * direction)
            length = jnp.linalg.norm(state.scale * change) + 1e-12
            turned = direction - state.scale * change / length
            return turned / (jnp.linalg.norm(turned) + 1e-12), (batch_gradient, length)

        stiffest, probed = jax.lax.scan(probe, state.stiffest, batches)
        gradients, curvatures = probed
        noise = jnp.var(gradients @ (state.scale * stiffest), ddof=1)
        rate = jnp.where(state.curvature == 0, 1, jnp.where(progress < 0.7, 0.2, 0.05))
        change = jnp.mean(gradients**2, 0) - state.squared_gradient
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
    """Return the velocity after one step, which is (1 - α) v + h g + √(2 α h) ξ."""
    return (1 - friction) * velocity + size * gradient + jnp.sqrt(2 * friction * size) * noise


def _integrate(
    gradient: Callable[[Array, Array], Array], state: State, steps: Steps, friction: float
) -> tuple[Array, Array, Array]:
    """Return the last position and velocity, and each step's mean squared gradient."""

    def advance(carry: tuple[Array, Array], given: Any) -> tuple[tuple[Array, Array], Array]:
        (position, velocity), (step, change) = carry, given
        batch_gradient = gradient(position, step.batch)
        velocity = kick(
            change * velocity, state.scale * batch_gradient, step.noise, step.size, friction
        )
        return (position + state.scale * velocity, velocity), jnp.mean(batch_gradient**2)

    # The velocity's variance is proportional to h. If it lagged, a falling h would add variance.
    changes = jnp.sqrt(steps.size / jnp.append(steps.size[0], steps.size[:-1]))
    start = state.position, state.velocity
    (position, velocity), mean_squares = jax.lax.scan(advance, start, (steps, changes))
    return position, velocity, mean_squares


class SGLD(methods.SGLD, Stochastic):
    """This is stochastic gradient Langevin dynamics (Welling and Teh, 2011)."""


class PSGLD(methods.PSGLD, Stochastic):
    """This is SGLD with a diagonal preconditioner, which is learned during the warm-up."""

    preconditioned = True


class SGHMC(methods.SGHMC, Stochastic):
    """This is stochastic gradient Hamiltonian Monte Carlo (Chen, Fox and Guestrin, 2014)."""

    friction = 0.1
