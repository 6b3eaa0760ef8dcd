"""The sampler for large tables: SGHMC in cycles that run hot, and cool before a draw is kept.

A step that is safe against gradient noise shrinks with the batch's share of the rows, and would
hardly move. But the noise heats only the stiff directions, and those are the quickest to cool. So
half of a cycle takes steps as long as the curvature allows. The other half removes the noise with a
control variate, from one full gradient at the halfway point, while the steps shrink.
"""

import jax
import jax.numpy as jnp
from jax import Array

from dubito.core import methods
from dubito.inference.samplers.base import Target
from dubito.inference.samplers.stochastic import CYCLE_STEPS, SGHMC, State, Steps, Stochastic, glide

_HOT = 0.8  # over the curvature
_HEAT = 0.02  # the most that the hot step may inflate a variance, for each row
_MOST_LOSS = 0.005  # nats a row between draws, beyond the posterior's own swings
_MOST_HOT_LOSS = 0.05  # the same during the tuning, whose cycles end hot
_COOLING, _COOL_FRICTION = 30.0, 0.25


class Annealed(methods.Annealed, Stochastic):
    friction = SGHMC.friction
    preconditioned = checks = True

    @property
    def steps(self) -> int:
        return CYCLE_STEPS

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
        hot, cool = (
            Steps(*half) for half in zip(*(jnp.split(part, 2) for part in steps), strict=True)
        )
        gradient = jax.grad(target.estimate)
        anchor, velocity, slopes = glide(gradient, state, hot, self.friction)

        def cooled() -> tuple[Array, Array, Array]:
            exact = jax.grad(target.log_density)(anchor)

            def corrected(position: Array, batch: Array) -> Array:
                here, there = jax.lax.map(
                    lambda at: gradient(at, batch), jnp.stack([position, anchor])
                )
                return exact + here - there

            halfway = state._replace(position=anchor, velocity=velocity)
            return glide(corrected, halfway, cool, _COOL_FRICTION)

        # No draw is kept during the tuning, so it stays hot.
        position, velocity, later = jax.lax.cond(
            progress < 1, lambda: (anchor, velocity, slopes), cooled
        )
        return position, velocity, jnp.concatenate([slopes, later])
