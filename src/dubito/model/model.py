"""A network, a prior and a likelihood make a log density."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.architectures.ladder import Ladder
from dubito.common.arrays import Floats, Tensor
from dubito.likelihoods.base import Likelihood, Outputs, Units
from dubito.model.rows import Rows
from dubito.network.fused import passes
from dubito.network.network import Network, Weights
from dubito.priors.base import Prior

# Isokinetic dynamics needs three dimensions, so smaller models get idle N(0, 1) coordinates.
_LEAST_DIMENSION = 3


class Parameters(NamedTuple):
    """All that the likelihood depends on. Leading axes, if any, count draws."""

    weights: Weights
    noise: Tensor  # (..., outputs, the likelihood's parameter_count)
    in_use: Tensor = None  # under a ladder, how many units of each hidden layer count, as floats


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
    ladder: Ladder | None = None  # if the width is sampled
    # The activation's code, if the fused layers stand in. They have first derivatives alone.
    fused: Tensor = None

    def check(self) -> None:
        """Refuse a prior that cannot serve this network, or cannot follow its sampled width."""
        self.prior.check(self.network)
        if self.ladder:
            self.prior.unit_coordinates(self.network)

    @property
    def noise_shape(self) -> tuple[int, int]:
        return self.network.outputs, self.likelihood.parameter_count

    @property
    def heights(self) -> int:
        return self.ladder.heights if self.ladder else 0

    @property
    def draw_size(self) -> int:
        return self.network.size + math.prod(self.noise_shape) + self.heights

    def _split(self, position: Array) -> tuple[Array, Array, Array, Array]:
        """The prior's coordinates, the likelihood's, the ladder's, and any idle ones."""
        sizes = self.prior.size(self.network), math.prod(self.noise_shape), self.heights
        own, noise, climb, idle = jnp.split(position, list(accumulate(sizes)))
        return own, noise.reshape(self.noise_shape), climb, idle

    def own(self, position: Array) -> Array:
        return self._split(position)[0]

    def climb(self, position: Array) -> Array:
        return self._split(position)[2]

    def with_climb(self, position: Array, climb: Array) -> Array:
        own, noise, _, idle = self._split(position)
        return jnp.concatenate([own, noise.ravel(), climb, idle])

    def locate(self, flat_weights: Array, rest: Array) -> Array:
        """The position of flat weights, followed by the likelihood's and the ladder's part."""
        noise, climb = jnp.split(rest, [rest.size - self.heights])
        if self.ladder is None:
            own = self.prior.locate(self.network, flat_weights)
        else:
            own, climb = self.ladder.locate(self.prior, self.network, flat_weights, climb)
        position = jnp.concatenate([own, noise, climb])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def parameters(self, position: Array) -> Parameters:
        own, noise, climb, _ = self._split(position)
        if self.ladder is None:
            return Parameters(self.prior.weights(self.network, own), noise)
        weights = self.ladder.weights(self.prior, self.network, own, climb)
        return Parameters(weights, noise, 1.0 * self.ladder.in_use(climb, len(self.network.hidden)))

    def draw(self, position: Array) -> Array:
        """What is kept of a position: flat weights, the likelihood's parameters, and any rungs."""
        weights, noise, _ = self.parameters(position)
        rungs = [self.ladder.rung(self.climb(position))] if self.ladder else []
        return jnp.concatenate([self.network.flatten(weights), noise.ravel(), *rungs])

    def unpack(self, draws: Tensor) -> Parameters:
        noise = draws[..., self.network.size : self.draw_size - self.heights]
        noise = noise.reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise)

    def outputs(self, parameters: Parameters, x: Tensor, units: Units) -> Outputs:
        weights, _, in_use = parameters
        if self.fused is None:
            values, side = self.network(weights, x)
        else:
            values, side = passes.evaluate(self.network, self.fused, weights, x, in_use)
        if self.output_bound is not None:
            values = self.likelihood.clip(values, self.output_bound, units)
        return Outputs(values, side, parameters.noise)

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.likelihood.draw_parameters(rng, (size, self.network.outputs))
        noise = noise.reshape(size, -1)
        if self.ladder is None:
            return np.hstack([self.prior.draw(self.network, rng, size), noise])
        climbs = self.ladder.draw(rng, size)
        weights = self.ladder.draw_weights(self.prior, self.network, rng, climbs)
        return np.hstack(
            [self.network.flatten(weights), noise, np.round(climbs * self.ladder.speed)]
        )

    def noise_log_prior(self, noise: Array) -> Array:
        if not self.noise_prior:
            return self.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.noise_prior)
        return -0.5 * jnp.sum(((noise.ravel() - mean) / sd) ** 2)

    def log_prior(self, position: Array) -> Array:
        own, noise, climb, idle = self._split(position)
        return (
            self.prior.log_prob(self.network, own)
            + self.noise_log_prior(noise)
            + (self.ladder.log_prob(climb) if self.ladder else 0.0)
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
