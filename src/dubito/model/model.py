"""A network, a prior and a likelihood make a log density."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats, Tensor
from dubito.likelihoods.base import Likelihood, Outputs, Units
from dubito.model.rows import Rows
from dubito.network.network import Network, Weights
from dubito.priors.base import Prior

# Isokinetic dynamics needs three dimensions, so smaller models get idle N(0, 1) coordinates.
_LEAST_DIMENSION = 3


class Parameters(NamedTuple):
    """All that the likelihood depends on. Leading axes, if any, count draws."""

    weights: Weights
    noise: Tensor  # (..., outputs, the likelihood's parameter_count)


class Data(NamedTuple):
    """What varies between tables of one shape. It is an argument of compiled code."""

    rows: Rows
    units: Units


@dataclass(frozen=True)
class Model:
    """Hashable, and free of data, so that it keys compiled code."""

    network: Network
    prior: Prior
    likelihood: Likelihood
    output_bound: float | None = None
    # A mean and sd for each of the likelihood's parameters, in place of their own prior.
    noise_prior: tuple[tuple[float, float], ...] = ()

    @property
    def noise_shape(self) -> tuple[int, int]:
        return self.network.outputs, self.likelihood.parameter_count

    @property
    def draw_size(self) -> int:
        return self.network.size + self.noise_shape[0] * self.noise_shape[1]

    def _split(self, position: Array) -> tuple[Array, Array, Array]:
        """A position holds the prior's coordinates, the likelihood's, and any idle ones."""
        end = self.prior.size(self.network)
        own, noise, idle = jnp.split(position, [end, end + self.draw_size - self.network.size])
        return own, noise.reshape(self.noise_shape), idle

    def locate(self, flat_weights: Array, noise: Array) -> Array:
        position = jnp.concatenate([self.prior.locate(self.network, flat_weights), noise.ravel()])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def parameters(self, position: Array) -> Parameters:
        own, noise, _ = self._split(position)
        return Parameters(self.prior.weights(self.network, own), noise)

    def draw(self, position: Array) -> Array:
        """What is kept of a position: the flat weights, then the likelihood's parameters."""
        weights, noise = self.parameters(position)
        return jnp.concatenate([self.network.flatten(weights), noise.ravel()])

    def unpack(self, draws: Tensor) -> Parameters:
        noise = draws[..., self.network.size :].reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise)

    def outputs(self, parameters: Parameters, x: Tensor, units: Units) -> Outputs:
        values, side = self.network(parameters.weights, x)
        if self.output_bound is not None:
            values = self.likelihood.clip(values, self.output_bound, units)
        return Outputs(values, side, parameters.noise)

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.likelihood.draw_parameters(rng, (size, self.network.outputs))
        return np.hstack([self.prior.draw(self.network, rng, size), noise.reshape(size, -1)])

    def noise_log_prior(self, noise: Array) -> Array:
        if not self.noise_prior:
            return self.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.noise_prior)
        return -0.5 * jnp.sum(((noise.ravel() - mean) / sd) ** 2)

    def log_prior(self, position: Array) -> Array:
        own, noise, idle = self._split(position)
        return (
            self.prior.log_prob(self.network, own)
            + self.noise_log_prior(noise)
            - 0.5 * jnp.sum(idle**2)
        )

    def log_likelihood(self, parameters: Parameters, data: Data) -> Array:
        def of_block(parameters: Parameters, block: Rows, units: Units) -> Array:
            outputs = self.outputs(parameters, block.x, units)
            return jnp.sum(block.weight * self.likelihood.log_prob(outputs, block.y, units))

        return sum_over_blocks(of_block, parameters, data)

    def log_density(self, position: Array, data: Data) -> Array:
        """The unnormalised log posterior."""
        return self.log_prior(position) + self.log_likelihood(self.parameters(position), data)


def sum_over_blocks(
    of_block: Callable[[Parameters, Rows, Units], Array], parameters: Parameters, data: Data
) -> Array:
    """Sum a function over the blocks of rows.

    Its gradient is taken block by block, so memory does not grow with the rows. The blocks'
    values are summed at the end, not in a running total, to stay accurate in float32.
    """
    if len(data.rows.x) == 1:
        return of_block(parameters, Rows(*(part[0] for part in data.rows)), data.units)

    @jax.custom_vjp
    def total(parameters: Parameters, data: Data) -> Array:
        return jnp.sum(jax.lax.map(lambda b: of_block(parameters, b, data.units), data.rows))

    def forward(parameters: Parameters, data: Data) -> tuple[Array, Parameters]:
        def add(gradient: Parameters, block: Rows) -> tuple[Parameters, Array]:
            value, more = jax.value_and_grad(of_block)(parameters, block, data.units)
            return jax.tree.map(operator.add, gradient, more), value

        gradient, values = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, parameters), data.rows)
        return jnp.sum(values), gradient

    def backward(gradient: Parameters, cotangent: Array) -> tuple[Any, None]:
        return jax.tree.map(lambda part: cotangent * part, gradient), None

    total.defvjp(forward, backward)
    return total(parameters, data)
