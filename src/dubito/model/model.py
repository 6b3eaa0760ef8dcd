"""A network, a prior and a likelihood make a log density."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from dubito.common.arrays import Floats, Tensor
from dubito.model.distributions.censored import observed
from dubito.model.fused import calls, orders
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.network import Network, Weights
from dubito.model.priors.base import Prior, standard_normal
from dubito.model.rows import NO_FOLD, Rows, sum_over_blocks
from dubito.model.scaling import Scaling
from dubito.model.shapes import Cells, Draws, Features, Position, Scalar
from dubito.model.special import namespace
from dubito.model.stage import Stage
from dubito.model.units import Units

# Isokinetic dynamics needs three dimensions, so smaller models get idle N(0, 1) coordinates.
_LEAST_DIMENSION = 3


class Parameters(NamedTuple):
    """All that the likelihood depends on."""

    weights: Weights
    noise: Float[Tensor, "*draws outputs parameter_count"]
    stage: Float[Tensor, "*draws size"]  # in sampling its coordinates, and in a draw its values


class Data(NamedTuple):
    """What varies between tables of one shape. It is an argument of compiled code."""

    rows: Rows
    units: Units


@dataclass(frozen=True)
class Model:
    """Hashable, and free of data, so that it keys compiled code.

    A draw is flat: the weights, the prior's extras, the likelihood's parameters, and the
    stage's values.
    """

    network: Network
    prior: Prior
    likelihood: Likelihood
    output_bound: float | None = None
    # A mean and sd for each of the likelihood's parameters, in place of their own prior.
    noise_prior: tuple[tuple[float, float], ...] = ()
    stage: Stage = Stage()
    fused: bool = False  # whether to use the fused code, which has first derivatives alone

    @property
    def noise_shape(self) -> tuple[int, int]:
        return self.network.outputs // self.likelihood.main_outputs, self.likelihood.parameter_count

    @property
    def draw_size(self) -> int:
        return sum(self._sizes) + self.stage.size

    @property
    def _sizes(self) -> tuple[int, int]:
        return self.network.size + self.prior.extras, math.prod(self.noise_shape)

    @property
    def has_normal_noise(self) -> bool:
        """Whether the likelihood's parameters are standard normal under their prior."""
        return not self.noise_prior and self.likelihood.has_normal_parameters

    def _split(self, position: Position) -> tuple[Array, Array, Array, Array]:
        """The prior's coordinates, the likelihood's, the stage's, and any idle ones."""
        sizes = self.prior.size(self.network), math.prod(self.noise_shape), self.stage.size
        own, noise, stage, idle = jnp.split(position, list(accumulate(sizes)))
        return own, noise.reshape(self.noise_shape), stage, idle

    def locate(self, flat: Array, noise: Array, stage: Array) -> Position:
        position = jnp.concatenate([self.prior.locate(self.network, flat), noise.ravel(), stage])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def draw(self, position: Position, data: Data | None = None) -> Array:
        own, noise, stage, _ = self._split(position)
        stage = self.stage.scaling.values(stage)
        return jnp.concatenate([self.prior.flat(self.network, own), noise.ravel(), stage])

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.likelihood.draw_parameters(rng, (size, self.noise_shape[0])).reshape(size, -1)
        weights = self.prior.draw(self.network, rng, size)
        stage = self.stage.scaling.values(rng.normal(size=(size, self.stage.size)))
        return np.hstack([weights, noise, stage])

    def unpack(self, draws: Tensor) -> Parameters:
        start, end = accumulate(self._sizes)
        noise = draws[..., start:end].reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise, draws[..., end:])

    def evaluate(self, weights: Weights, stage: Tensor, x: Features) -> tuple[Cells, Cells]:
        """The outputs and the side outputs, from the stage's values."""
        fed, added = self.stage(stage, x)
        values, side = self.network(weights, x[..., : self.network.inputs, :], fed)
        return values + added, side

    def bounded(self, values: Cells, units: Units) -> Cells:
        if self.output_bound is None:
            return values
        return self.likelihood.clip(values, self.output_bound, units)

    def total(self, of_rows: "OfRows", parameters: Parameters, data: Data, knob: Any = 0) -> Scalar:
        """The sum over all rows of a function, such as `log_likelihood`."""
        if self.fused and (kernel := self.kernel(of_rows, data)) is not None:
            return self._fused_total(kernel, parameters, data, knob)

        def of_block(parameters: Parameters, block: Rows, shared: Any) -> Scalar:
            found = self.evaluate(parameters.weights, parameters.stage, block.x)
            return self._summed(of_rows, *found, parameters.noise, block, *shared)

        parameters = parameters._replace(stage=self.stage.scaling.values(parameters.stage))
        return sum_over_blocks(of_block, parameters, data.rows, (data.units, jnp.float32(knob)))

    def _summed(self, of_rows: "OfRows", values: Cells, side: Cells, *rest: Any) -> Scalar:
        noise, block, units, knob = rest
        outputs = Outputs(self.bounded(values, units), side, noise, block.fields)
        return jnp.sum(of_rows(self.likelihood, outputs, block, units, knob))

    def kernel(self, of_rows: "OfRows", data: Data) -> int | None:
        """The number of that function's machine code, if it can have any."""
        from dubito.model.fused import rowwise

        tree: Any
        leaves, tree = jax.tree.flatten((data.rows[1:], data.units))
        count = len(jax.tree.leaves(data.rows[1:]))
        lines, shapes = [a.shape[1] for a in leaves[:count]], list(map(np.shape, leaves[count:]))
        sizes = [math.prod(shape) for shape in shapes]

        def of_row(last: Array, noise: Array, given: Array, fixed: Array, knob: Array) -> Scalar:
            parts = jnp.split(given, list(accumulate(lines))[:-1])
            parts += map(jnp.reshape, jnp.split(fixed, list(accumulate(sizes))[:-1]), shapes)
            rest, units = tree.unflatten(parts)
            outputs = self.network.split(last)
            return self._summed(of_rows, *outputs, noise, Rows(None, *rest), units, knob)

        arguments = (self.network.shapes[-1][0], 1), self.noise_shape, (sum(lines), 1)
        key = of_rows, self.likelihood, self.output_bound, tree, arguments, *lines, *shapes
        return rowwise.kernel(of_row, key, [*arguments, (sum(sizes),), ()])

    def _fused_total(self, kernel: int, parameters: Parameters, data: Data, knob: Any) -> Scalar:
        network, (weights, noise, stage) = self.network, parameters
        scaling = Scaling.joined([Scaling.plain(network.size + noise.size), self.stage.scaling])
        plan = orders.Orders.of(network, self.stage, noise.size, scaling, weights.in_use)
        x, rest = data.rows.x, rest_of(data.rows)
        if short := -x.shape[-1] % orders.TILE:  # copies of a row, with no weight
            pad = partial(jnp.pad, pad_width=((0, 0), (0, 0), (0, short)))
            rows = jax.tree.map(partial(pad, mode="edge"), data.rows)
            x, rest = rows.x, rest_of(rows._replace(weight=pad(data.rows.weight)))
        place = {"blocks": len(x), "block_rows": x.shape[-1], "rest_lines": rest.shape[1]}
        position = jnp.concatenate(
            [network.flatten(weights), noise.ravel(), stage, jnp.zeros(orders.SLACK)]
        )
        fixed = plan.array(kernel=kernel, **place), orders.constants(scaling, position.size)
        given = x, rest, fixed_values(network, data.units), jnp.float32(knob)
        return calls.total(plan.scratch, calls.Operands(*fixed, *given), position)

    def noise_log_prior(self, noise: Array) -> Scalar:
        if not self.noise_prior:
            return self.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.noise_prior)
        return -0.5 * jnp.sum(((noise.ravel() - mean) / sd) ** 2)

    def log_density(self, position: Position, data: Data, without: Any = NO_FOLD) -> Scalar:
        """The unnormalised log posterior, given all rows but those of one fold.

        If its number has a fraction, the fold's rows count for that much.
        """
        own, noise, stage, idle = self._split(position)
        parameters = Parameters(self.prior.weights(self.network, own), noise, stage)
        log_prior = self.prior.log_prob(self.network, own) + self.noise_log_prior(noise)
        log_prior += standard_normal(jnp.append(stage, idle))
        return log_prior + self.total(log_likelihood, parameters, data, without)


# The last argument is a number of the caller's own.
OfRows: TypeAlias = Callable[[Likelihood, Outputs, Rows, Units, Scalar], Cells]


def log_likelihood(
    likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, without: Scalar
) -> Cells:
    each = observed(likelihood.distribution(outputs, units), block.fields)
    xp = namespace(block.y, without)
    share = xp.where(block.fields["fold"] == xp.floor(without), without - xp.floor(without), 1)
    return block.weight * share * each.log_density(block.y)


def rest_of(rows: Rows) -> Tensor:
    """All but the features, in one array."""
    return namespace(rows.y).concatenate(jax.tree.leaves(rows[1:]), axis=1)


def fixed_values(network: Network, units: Units) -> Tensor:
    leaves = [orders.slope_of(network), *jax.tree.leaves(units)]
    xp = namespace(*leaves)
    return xp.concatenate(list(map(xp.ravel, leaves))).astype(np.float32)


class Member(NamedTuple):
    """One model of the ensemble, with its draws in float32."""

    model: Model
    draws: Draws
