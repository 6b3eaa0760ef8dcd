"""A network, a prior and a likelihood make a log density."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from dubito.common.arrays import Floats, Tensor
from dubito.model.fused import passes
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.network import Network, Weights
from dubito.model.priors.base import Prior
from dubito.model.rows import Rows, sum_over_blocks
from dubito.model.shapes import Cells, Draws, Position, Scalar
from dubito.model.units import Units

# Isokinetic dynamics needs three dimensions, so smaller models get idle N(0, 1) coordinates.
_LEAST_DIMENSION = 3


class Parameters(NamedTuple):
    """All that the likelihood depends on."""

    weights: Weights
    noise: Float[Tensor, "*draws outputs parameter_count"]


class Data(NamedTuple):
    """What varies between tables of one shape. It is an argument of compiled code."""

    rows: Rows
    units: Units


@dataclass(frozen=True)
class Model:
    """Hashable, and free of data, so that it keys compiled code.

    A draw is flat: the weights, the prior's extras, and the likelihood's parameters.
    """

    network: Network
    prior: Prior
    likelihood: Likelihood
    output_bound: float | None = None
    # A mean and sd for each of the likelihood's parameters, in place of their own prior.
    noise_prior: tuple[tuple[float, float], ...] = ()
    # The activation's code, if the fused layers stand in. They have first derivatives alone.
    fused: Tensor = None

    @property
    def noise_shape(self) -> tuple[int, int]:
        return self.network.outputs // self.likelihood.main_outputs, self.likelihood.parameter_count

    @property
    def draw_size(self) -> int:
        return self.network.size + self.prior.extras + math.prod(self.noise_shape)

    def _split(self, position: Position) -> tuple[Array, Array, Array]:
        """The prior's coordinates, the likelihood's, and any idle ones."""
        sizes = self.prior.size(self.network), math.prod(self.noise_shape)
        own, noise, idle = jnp.split(position, list(accumulate(sizes)))
        return own, noise.reshape(self.noise_shape), idle

    def locate(self, flat: Array, noise: Array) -> Position:
        position = jnp.concatenate([self.prior.locate(self.network, flat), noise.ravel()])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def draw(self, position: Position) -> Array:
        own, noise, _ = self._split(position)
        return jnp.concatenate([self.prior.flat(self.network, own), noise.ravel()])

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.likelihood.draw_parameters(rng, (size, self.noise_shape[0]))
        return np.hstack([self.prior.draw(self.network, rng, size), noise.reshape(size, -1)])

    def unpack(self, draws: Tensor) -> Parameters:
        noise = draws[..., self.network.size + self.prior.extras :]
        noise = noise.reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise)

    def outputs(
        self, paths: tuple[Cells, ...], noise: Tensor, fields: Mapping[str, Tensor], units: Units
    ) -> Outputs:
        values, side = self.network.join(paths)
        if self.output_bound is not None:
            values = self.likelihood.clip(values, self.output_bound, units)
        return Outputs(values, side, noise, fields)

    def total(self, of_rows: "OfRows", parameters: Parameters, data: Data) -> Scalar:
        """The sum over all rows of a function, such as `log_likelihood`."""

        def summed(given: Any) -> Scalar:
            paths, noise, block, units = given
            outputs = self.outputs(paths, noise, block.fields, units)
            return jnp.sum(of_rows(self.likelihood, outputs, block, units))

        def of_block(parameters: Parameters, block: Rows, units: Units) -> Scalar:
            rest = parameters.noise, block._replace(x=None), units
            if self.fused is None:
                return summed((self.network.paths(parameters.weights, block.x), *rest))
            from dubito.model.fused import rowwise

            paths = passes.evaluate(self.network, self.fused, parameters.weights, block.x)
            key = of_rows, self.likelihood, self.output_bound, self.network.outputs
            return rowwise.summed(summed, key, rowwise.Operands(paths, *rest))

        return sum_over_blocks(of_block, parameters, *data)

    def noise_log_prior(self, noise: Array) -> Scalar:
        if not self.noise_prior:
            return self.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.noise_prior)
        return -0.5 * jnp.sum(((noise.ravel() - mean) / sd) ** 2)

    def log_density(self, position: Position, data: Data) -> Scalar:
        """The unnormalised log posterior."""
        own, noise, idle = self._split(position)
        parameters = Parameters(self.prior.weights(self.network, own), noise)
        log_prior = self.prior.log_prob(self.network, own) + self.noise_log_prior(noise)
        return log_prior - 0.5 * jnp.sum(idle**2) + self.total(log_likelihood, parameters, data)


OfRows: TypeAlias = Callable[[Likelihood, Outputs, Rows, Units], Cells]


def log_likelihood(likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units) -> Cells:
    return block.weight * likelihood.distribution(outputs, units).log_density(block.y)


class Member(NamedTuple):
    """One model of the ensemble, with its draws in float32."""

    model: Model
    draws: Draws
