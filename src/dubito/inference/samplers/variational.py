"""Gaussian variational inference optimises during the warm-up, and then draws independently."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.samplers.base import ADAM, Sampler, Target, choose
from dubito.model import methods

_STEPS = 10
_LEARNING_RATE = 0.02
_FIRST_SD = 0.01


class Approximation(NamedTuple):
    """The variational family is a Gaussian with a diagonal plus low-rank covariance.

    A draw is mean + exp(log_sd) · (ε + factor η), with ε and η standard normal.
    """

    mean: Array
    log_sd: Array
    factor: Array

    def offset(self, noise: Array) -> Array:
        """Return a draw's deviation from the mean, given ε and η in one vector."""
        diagonal_noise, factor_noise = jnp.split(noise, [self.mean.size])
        return jnp.exp(self.log_sd) * (diagonal_noise + self.factor @ factor_noise)

    def entropy(self) -> Array:
        """Return the entropy up to a constant, by the matrix determinant lemma."""
        rank = self.factor.shape[1]
        if not rank:
            return jnp.sum(self.log_sd)
        root = jnp.linalg.cholesky(jnp.eye(rank) + self.factor.T @ self.factor)
        return jnp.sum(self.log_sd) + jnp.sum(jnp.log(jnp.diag(root)))


class State(NamedTuple):
    """The state holds the latest draw, the variational parameters and the optimiser's state."""

    position: Array
    approximation: Approximation
    adam: Any


class VI(methods.VI, Sampler):
    """This method maximises the evidence lower bound by Adam, with reparameterised gradients."""

    approximates = True

    @property
    def minibatch(self) -> int | None:
        return self.batch_size

    def transitions(self, steps: int) -> int:
        return steps // _STEPS * 2

    def thinning(self, steps: int) -> int:
        return 1

    def start(self, target: Target, position: Array, key: Array) -> State:
        factor = 0.1 * jax.random.normal(key, (position.size, self.rank)) / position.size**0.5
        first = Approximation(position, jnp.full_like(position, jnp.log(_FIRST_SD)), factor)
        return State(position, first, ADAM.init(first))

    def step(
        self, target: Target, state: State, key: Array, progress: Array
    ) -> tuple[State, Array]:
        noise_key, batch_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, (_STEPS + 1, state.position.size + self.rank))
        size = self.batch_size
        batches = None if size is None else target.batches(batch_key, _STEPS, size)
        rate = _LEARNING_RATE * jnp.maximum(1 - progress, 0) ** 2

        def elbo(approximation: Approximation, noise: Array, batch: Array | None) -> Array:
            # Antithetic draws cancel most of the noise in the mean's gradient.
            pair = approximation.mean + jnp.array([[1], [-1]]) * approximation.offset(noise)
            density = target.log_density if batch is None else lambda at: target.estimate(at, batch)
            return jnp.mean(jax.lax.map(density, pair)) + approximation.entropy()

        def improve(state: State, drawn: tuple[Array, Array | None]) -> tuple[State, None]:
            value, gradient = jax.value_and_grad(elbo)(state.approximation, *drawn)
            direction, adam = ADAM.update(gradient, state.adam)
            moved = jax.tree.map(lambda a, b: a + rate * b, state.approximation, direction)
            is_finite = jnp.isfinite(value + jnp.sum(gradient.mean**2))
            return choose(is_finite, State(state.position, moved, adam), state), None

        state = jax.lax.cond(
            progress < 1,
            lambda: jax.lax.scan(improve, state, (noise[1:], batches))[0],
            lambda: state,
        )
        position = state.approximation.mean + state.approximation.offset(noise[0])
        return state._replace(position=position), jnp.bool_(False)
