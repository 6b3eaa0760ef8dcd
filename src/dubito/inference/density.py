"""A model's log posterior density in JAX, and a packed form of it for the default model."""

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

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Ints, Position, Scalar, Tensor
from dubito.inference.metric import Blocks
from dubito.inference.rows import NO_FOLD, Rows, minibatch, sum_over_blocks
from dubito.kernels.llvm.instructions import SLACK, TILE
from dubito.kernels.xla import calls
from dubito.model import kernel_instructions
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.censored import observed
from dubito.model.model import Model, Parameters
from dubito.model.priors.auto import Auto
from dubito.model.priors.base import standard_normal
from dubito.model.priors.scales import Scaling
from dubito.model.terms.network import Network
from dubito.model.units import Units

# Isokinetic dynamics needs three dimensions, so smaller models get dummy N(0, 1) coordinates.
_LEAST_DIMENSION = 3
# Packed arrays are padded to at least these lengths.
_LEAST_POSITION, _LEAST_INSTRUCTIONS, _LEAST_FIXED = 2**10, 2**13, 2**8
_LEAST_CELLS, _LEAST_SCRATCH = 2**20, 2**18
# A larger table is not padded, since its memory matters more than the time to compile.
_MOST_CELLS = 2**22


class Data(NamedTuple):
    """The training data are an argument of compiled code, which tables of one shape share."""

    rows: Rows
    units: Units

    @property
    def cycle(self) -> int:
        """Return the number of minibatches, if the rows have been split into minibatches."""
        return len(self.rows.x)


@dataclass(frozen=True)
class Density:
    """This is the log posterior density of any model, as a function of the sampler's position."""

    model: Model
    fused: bool = False  # If true, it uses the fused CPU kernel, which has no second derivatives.

    @classmethod
    def fastest(cls, model: Model) -> "Density":
        """Return the model's density, with the fused CPU kernel wherever that can be used."""
        return cls(model, kernel_instructions.can_fuse(model) and calls.is_ready())

    def _split(self, position: Position) -> tuple[Array, Array, Array, Array]:
        """Return the coordinates of the network, the likelihood, the other terms and padding."""
        model = self.model
        sizes = model.prior.size(model.network), math.prod(model.noise_shape), model.scaling.size
        of_network, noise, rest, padding = jnp.split(position, list(accumulate(sizes)))
        return of_network, noise.reshape(model.noise_shape), rest, padding

    def locate(self, flat: Array, noise: Array, rest: Array) -> Position:
        """Return the position of the given weights, likelihood parameters and other coordinates."""
        of_network = self.model.prior.locate(self.model.network, flat)
        position = jnp.concatenate([of_network, noise.ravel(), rest])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def draw(self, position: Position, data: Data | None = None) -> Array:
        """Return the parameter values at a position, as one flat draw."""
        model, (of_network, noise, rest, _) = self.model, self._split(position)
        flat = model.prior.flat(model.network, of_network)
        draw = jnp.concatenate([flat, noise.ravel(), model.scaling.values(rest)])
        return jnp.asarray(model.directed(draw))

    def total(
        self, of_rows: "OfRows", parameters: Parameters, data: Data, argument: Any = 0
    ) -> Scalar:
        """Return the sum over all rows of a function such as `log_likelihood`."""
        if (network := self.model.network).directions:
            flat = network.flatten(parameters.weights), parameters.noise.ravel(), parameters.rest
            parameters = self.model.unpack(self.model.directed(jnp.concatenate(flat)))
        if self.fused and (kernel := self.kernel(of_rows, data)) is not None:
            return self._fused_total(kernel, parameters, data, argument)
        model, (weights, noise, rest) = self.model, parameters

        def of_block(variables: Any, block: Rows, shared: Any) -> Scalar:
            last = model.evaluate(variables[0], variables[1], block.x)
            return self._summed(of_rows, last, variables[2], block, *shared)

        variables = weights, model.prepared(model.scaling.values(rest)), noise
        return sum_over_blocks(of_block, variables, data.rows, (data.units, jnp.float32(argument)))

    def _summed(self, of_rows: "OfRows", last: Cells, *rest: Any) -> Scalar:
        (noise, block, units, argument), (values, side) = rest, self.model.network.split(last)
        outputs = Outputs(self.model.bounded(values, units), side, noise, block.fields)
        return jnp.sum(of_rows(self.model.likelihood, outputs, block, units, argument))

    def kernel(self, of_rows: "OfRows", data: Data) -> int | None:
        """Return the number of the function's compiled kernel, or None if it cannot have one."""
        from dubito.kernels.xla import rowwise

        tree: Any
        leaves, tree = jax.tree.flatten((data.rows[1:], data.units))
        count, model = len(jax.tree.leaves(data.rows[1:])), self.model
        lines, shapes = [a.shape[1] for a in leaves[:count]], list(map(np.shape, leaves[count:]))
        sizes = [math.prod(shape) for shape in shapes]

        def of_row(
            last: Array, noise: Array, given: Array, fixed: Array, argument: Array
        ) -> Scalar:
            parts = jnp.split(given, list(accumulate(lines))[:-1])
            parts += map(jnp.reshape, jnp.split(fixed, list(accumulate(sizes))[:-1]), shapes)
            rest, units = tree.unflatten(parts)
            return self._summed(of_rows, last, noise, Rows(None, *rest), units, argument)

        arguments = (model.network.shapes[-1][0], 1), model.noise_shape, (sum(lines), 1)
        key = of_rows, model.likelihood, model.output_bound, tree, arguments, *lines, *shapes
        return rowwise.kernel(of_row, key, [*arguments, (sum(sizes),), ()])

    def _fused_total(
        self, kernel: int, parameters: Parameters, data: Data, argument: Any
    ) -> Scalar:
        network, (weights, noise, others) = self.model.network, parameters
        start = network.size + noise.size
        scaling = Scaling.joined([Scaling.plain(start), self.model.scaling])
        plan = kernel_instructions.instructions_for(self.model, start, scaling, weights.in_use)
        x, rest = data.rows.x, rest_of(data.rows)
        if short := -x.shape[-1] % TILE:  # The padding repeats a row, with weight zero.
            pad = partial(jnp.pad, pad_width=((0, 0), (0, 0), (0, short)))
            rows = jax.tree.map(partial(pad, mode="edge"), data.rows)
            x, rest = rows.x, rest_of(rows._replace(weight=pad(data.rows.weight)))
        place = {"blocks": len(x), "block_rows": x.shape[-1], "rest_lines": rest.shape[1]}
        flat = network.flatten(weights)
        position = jnp.concatenate([flat, noise.ravel(), others, jnp.zeros(SLACK)])
        fixed = (
            plan.array(kernel=kernel, **place),
            kernel_instructions.constants(scaling, position.size),
        )
        given = x, rest, fixed_values(network, data.units), _scalars(argument)
        return calls.total(plan.scratch, calls.Operands(*fixed, *given), position)

    def slope(self, position: Position, batch: Array, data: Data, without: Any) -> Position:
        """Return the gradient of the log density, as estimated from one minibatch."""
        one = data._replace(rows=minibatch(data.rows, batch))
        return jax.grad(self.log_density)(position, one, without)

    def noise_log_prior(self, noise: Array) -> Scalar:
        if not self.model.noise_prior:
            return self.model.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.model.noise_prior)
        return standard_normal((noise.ravel() - mean) / sd)

    def log_density(self, position: Position, data: Data, without: Any = NO_FOLD) -> Scalar:
        """Return the unnormalised log posterior, given all rows outside the fold `without`.

        A fractional part tempers that fold in: 2.25 gives the rows of fold 2 a weight of 0.25.
        """
        log_prior, fit = self.factors(position, data, without)
        return log_prior + fit

    def factors(self, position: Position, data: Data, without: Any) -> tuple[Scalar, Scalar]:
        """Return the log prior, up to a constant, and the log likelihood."""
        model, (of_network, noise, rest, padding) = self.model, self._split(position)
        parameters = Parameters(model.prior.weights(model.network, of_network), noise, rest)
        log_prior = model.prior.log_prob(model.network, of_network) + self.noise_log_prior(noise)
        log_prior += standard_normal(jnp.append(rest, padding))
        return log_prior, self.total(log_likelihood, parameters, data, without)


# A function of this type gives a value for each row. Its last argument is any scalar.
OfRows: TypeAlias = Callable[[Likelihood, Outputs, Rows, Units, Scalar], Cells]


def log_likelihood(
    likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, without: Scalar
) -> Cells:
    """Return each row's weighted log likelihood, with `without` as in `Density.log_density`."""
    each = observed(likelihood.distribution(outputs, units), block.fields)
    share = xp.where(block.fields["fold"] == xp.floor(without), without - xp.floor(without), 1)
    return block.weight * share * each.log_density(block.y)


def _scalars(value: Any, batch: Any = calls.ALL_ROWS) -> Array:
    return jnp.array([value, batch], jnp.float32)


def blocks_of(network: Network) -> Blocks:
    """Return the blocks of the Kronecker-factored metric for a network's layers."""
    return Blocks.of(*network.unflatten(np.arange(network.size))[:2])


def rest_of(rows: Rows) -> Tensor:
    """Return the targets, the weights and the fields of the rows in one array."""
    return xp.concatenate(jax.tree.leaves(rows[1:]), axis=1)


def fixed_values(network: Network, units: Units) -> Tensor:
    """Return the leaky ReLU's slope and the targets' units in one array, for the fused kernel."""
    leaves = [kernel_instructions.slope_of(network), *jax.tree.leaves(units)]
    return xp.concatenate(list(map(xp.ravel, leaves))).astype(np.float32)


class PackedData(NamedTuple):
    """These flat, padded arrays describe both the default model and its training data."""

    # The three serve sampling, the warm start and the conversion to a draw.
    instructions: tuple[Tensor, Tensor, Tensor]
    constants: Tensor
    x: Tensor
    rest: Tensor
    fixed: Tensor
    rows: Tensor
    cycle: Tensor
    blocks: Blocks
    dimension: Tensor  # The padding is not counted.
    early_weight: Tensor  # It weights each coordinate's prior in the warm start's first half.
    free: Tensor  # It is 0 for the coordinates that the warm start holds fixed.


@dataclass(frozen=True)
class Packed:
    """The default model is expressed as data, so that all tables share a few compiled programs.

    The fused kernel does all that depends on the table's shape. XLA sees flat arrays, each padded
    to one of a few sizes. The padding of a position is standard normal, and is no part of a draw.
    """

    size: int  # This is the padded length of a position.
    scratch: int

    def _operands(self, data: PackedData, which: int, *argument: Any) -> calls.Operands:
        given = data.constants, data.x, data.rest, data.fixed
        return calls.Operands(data.instructions[which], *given, _scalars(*argument))

    def log_density(
        self, position: Position, data: PackedData, without: Tensor = NO_FOLD
    ) -> Scalar:
        likelihood = calls.total(self.scratch, self._operands(data, 0, without), position)
        return likelihood + standard_normal(position)

    def _estimate(
        self, point: Array, data: PackedData, which: int, argument: Any, batch: Any
    ) -> Array:
        gradient = calls.run(self.scratch, self._operands(data, which, argument, batch), point)[1]
        return gradient * jnp.where(batch == calls.ALL_ROWS, 1, data.cycle)

    def slope(self, position: Position, batch: Array, data: PackedData, without: Any) -> Position:
        return self._estimate(position, data, 0, without, batch) - position

    def warm_gradient(
        self, point: Array, data: PackedData, fold: Array, progress: Scalar, batch: Any
    ) -> Array:
        fit = self._estimate(point, data, 1, fold, batch)
        return data.free * (fit - jnp.where(progress < 0.5, data.early_weight, 1) * point)

    def draw(self, position: Position, data: PackedData) -> Array:
        return calls.run(self.scratch, self._operands(data, 2, 0), position)[2]


def packed(density: Density, data: Data, warm: OfRows) -> tuple[Packed, PackedData, Ints] | None:
    """Return the packed density, its data, and the indices of a draw's values in a position.

    Return None if the model cannot be packed. `warm` is the warm start's objective for each row.
    """
    model, network = density.model, density.model.network
    is_normal = not model.noise_prior and model.likelihood.has_normal_parameters
    if type(model.prior) is not Auto or not is_normal or network.directions:
        return None
    kernels = [density.kernel(of_rows, data) for of_rows in (log_likelihood, warm)]
    if None in kernels:
        return None
    of_network = model.prior.scaling(network)
    scaling = Scaling.joined(
        [of_network, Scaling.plain(model.rest_start - network.size), model.scaling]
    )
    plan = kernel_instructions.instructions_for(model, model.rest_start, scaling)
    size, first_scale = _rounded_up(scaling.size + SLACK, _LEAST_POSITION), plan.header.first_scale

    x, rest = data.rows.x, rest_of(data.rows)
    place = {"blocks": len(x), "block_rows": x.shape[-1], "rest_lines": rest.shape[1]}
    each = [plan.array(kernel=k or 0, **place) for k in kernels] + [plan.array()]
    if (room := _rounded_up(max(x.size, rest.size), _LEAST_CELLS, 4)) <= _MOST_CELLS:
        x, rest = (_padded(cells.ravel(), room, 4) for cells in (x, rest))
    at = np.arange(size)
    early_weight = np.where(at < network.size, model.prior.early_weight, 1)
    for term, (values, _, _) in zip(model.others, model.places, strict=True):
        early_weight[model.rest_start :][values] = term.early_weight
    arrays = PackedData(
        tuple(_padded(part, _LEAST_INSTRUCTIONS, 4) for part in each),  # type: ignore[arg-type]
        kernel_instructions.constants(scaling, size),
        x,
        rest,
        _padded(fixed_values(network, data.units), _LEAST_FIXED, 4),
        np.int32(np.any(data.rows.weight > 0, axis=1).sum()),
        np.int32(data.cycle),
        blocks_of(network),
        np.int32(scaling.size),
        early_weight.astype(np.float32),
        (at < first_scale).astype(np.float32),
    )
    kept = np.delete(at[: scaling.size], first_scale + np.arange(len(of_network.scales)))
    return Packed(size, _rounded_up(plan.scratch, _LEAST_SCRATCH, 4)), arrays, kept


def _rounded_up(size: int, least: int, factor: int = 2) -> int:
    while least < size:
        least *= factor
    return least


def _padded(values: Tensor, least: int, factor: int) -> Tensor:
    return np.pad(values, (0, _rounded_up(len(values), least, factor) - len(values)))
