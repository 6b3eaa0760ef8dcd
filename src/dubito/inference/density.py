"""A model's log posterior for JAX, and the default's packed for shared programs."""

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
from dubito.model.distributions.censored import observed
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Model, Parameters
from dubito.model.priors.auto import Auto
from dubito.model.priors.base import standard_normal
from dubito.model.priors.scales import Scaling
from dubito.model.terms.network import Network
from dubito.model.units import Units

# Isokinetic dynamics needs three dimensions, so smaller models get idle N(0, 1) coordinates.
_LEAST_DIMENSION = 3
_LEAST_POSITION, _LEAST_ORDERS, _LEAST_FIXED = 2**10, 2**13, 2**8
_LEAST_CELLS, _LEAST_SCRATCH = 2**20, 2**18
# A larger table is not padded, since memory then counts for more than compiling.
_MOST_CELLS = 2**22


class Data(NamedTuple):
    """What varies between tables of one shape. It is an argument of compiled code."""

    rows: Rows
    units: Units

    @property
    def cycle(self) -> int:
        """How many minibatches there are, if the rows have been dealt to such."""
        return len(self.rows.x)


@dataclass(frozen=True)
class Density:
    model: Model
    fused: bool = False  # whether to use the fused code, which has first derivatives alone

    @classmethod
    def fastest(cls, model: Model) -> "Density":
        return cls(model, kernel_instructions.can_fuse(model) and calls.is_ready())

    def _split(self, position: Position) -> tuple[Array, Array, Array, Array]:
        """The network's coordinates, the likelihood's, the other terms', and any idle ones."""
        model = self.model
        sizes = model.prior.size(model.network), math.prod(model.noise_shape), model.scaling.size
        own, noise, rest, idle = jnp.split(position, list(accumulate(sizes)))
        return own, noise.reshape(model.noise_shape), rest, idle

    def locate(self, flat: Array, noise: Array, rest: Array) -> Position:
        own = self.model.prior.locate(self.model.network, flat)
        position = jnp.concatenate([own, noise.ravel(), rest])
        return jnp.pad(position, (0, max(0, _LEAST_DIMENSION - position.size)))

    def draw(self, position: Position, data: Data | None = None) -> Array:
        model, (own, noise, rest, _) = self.model, self._split(position)
        flat = model.prior.flat(model.network, own)
        draw = jnp.concatenate([flat, noise.ravel(), model.scaling.values(rest)])
        return jnp.asarray(model.directed(draw))

    def total(self, of_rows: "OfRows", parameters: Parameters, data: Data, knob: Any = 0) -> Scalar:
        """The sum over all rows of a function, such as `log_likelihood`."""
        if (network := self.model.network).directions:
            flat = network.flatten(parameters.weights), parameters.noise.ravel(), parameters.rest
            parameters = self.model.unpack(self.model.directed(jnp.concatenate(flat)))
        if self.fused and (kernel := self.kernel(of_rows, data)) is not None:
            return self._fused_total(kernel, parameters, data, knob)
        model, (weights, noise, rest) = self.model, parameters

        def of_block(own: Any, block: Rows, shared: Any) -> Scalar:
            last = model.evaluate(own[0], own[1], block.x)
            return self._summed(of_rows, last, own[2], block, *shared)

        own = weights, model.prepared(model.scaling.values(rest)), noise
        return sum_over_blocks(of_block, own, data.rows, (data.units, jnp.float32(knob)))

    def _summed(self, of_rows: "OfRows", last: Cells, *rest: Any) -> Scalar:
        (noise, block, units, knob), (values, side) = rest, self.model.network.split(last)
        outputs = Outputs(self.model.bounded(values, units), side, noise, block.fields)
        return jnp.sum(of_rows(self.model.likelihood, outputs, block, units, knob))

    def kernel(self, of_rows: "OfRows", data: Data) -> int | None:
        """The number of that function's machine code, if it can have any."""
        from dubito.kernels.xla import rowwise

        tree: Any
        leaves, tree = jax.tree.flatten((data.rows[1:], data.units))
        count, model = len(jax.tree.leaves(data.rows[1:])), self.model
        lines, shapes = [a.shape[1] for a in leaves[:count]], list(map(np.shape, leaves[count:]))
        sizes = [math.prod(shape) for shape in shapes]

        def of_row(last: Array, noise: Array, given: Array, fixed: Array, knob: Array) -> Scalar:
            parts = jnp.split(given, list(accumulate(lines))[:-1])
            parts += map(jnp.reshape, jnp.split(fixed, list(accumulate(sizes))[:-1]), shapes)
            rest, units = tree.unflatten(parts)
            return self._summed(of_rows, last, noise, Rows(None, *rest), units, knob)

        arguments = (model.network.shapes[-1][0], 1), model.noise_shape, (sum(lines), 1)
        key = of_rows, model.likelihood, model.output_bound, tree, arguments, *lines, *shapes
        return rowwise.kernel(of_row, key, [*arguments, (sum(sizes),), ()])

    def _fused_total(self, kernel: int, parameters: Parameters, data: Data, knob: Any) -> Scalar:
        network, (weights, noise, others) = self.model.network, parameters
        start = network.size + noise.size
        scaling = Scaling.joined([Scaling.plain(start), self.model.scaling])
        plan = kernel_instructions.instructions_for(self.model, start, scaling, weights.in_use)
        x, rest = data.rows.x, rest_of(data.rows)
        if short := -x.shape[-1] % TILE:  # copies of a row, with no weight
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
        given = x, rest, fixed_values(network, data.units), _knob(knob)
        return calls.total(plan.scratch, calls.Operands(*fixed, *given), position)

    def slope(self, position: Position, batch: Array, data: Data, without: Any) -> Position:
        """The log density's gradient, as one minibatch estimates it."""
        one = data._replace(rows=minibatch(data.rows, batch))
        return jax.grad(self.log_density)(position, one, without)

    def noise_log_prior(self, noise: Array) -> Scalar:
        if not self.model.noise_prior:
            return self.model.likelihood.log_prior(noise)
        mean, sd = np.transpose(self.model.noise_prior)
        return standard_normal((noise.ravel() - mean) / sd)

    def log_density(self, position: Position, data: Data, without: Any = NO_FOLD) -> Scalar:
        """The unnormalised log posterior, given all rows but those of one fold.

        If its number has a fraction, the fold's rows count for that much.
        """
        model, (own, noise, rest, idle) = self.model, self._split(position)
        parameters = Parameters(model.prior.weights(model.network, own), noise, rest)
        log_prior = model.prior.log_prob(model.network, own) + self.noise_log_prior(noise)
        log_prior += standard_normal(jnp.append(rest, idle))
        return log_prior + self.total(log_likelihood, parameters, data, without)


# The last argument is a number of the caller's own.
OfRows: TypeAlias = Callable[[Likelihood, Outputs, Rows, Units, Scalar], Cells]


def log_likelihood(
    likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, without: Scalar
) -> Cells:
    each = observed(likelihood.distribution(outputs, units), block.fields)
    share = xp.where(block.fields["fold"] == xp.floor(without), without - xp.floor(without), 1)
    return block.weight * share * each.log_density(block.y)


def _knob(value: Any, batch: Any = calls.ALL_ROWS) -> Array:
    return jnp.array([value, batch], jnp.float32)


def blocks_of(network: Network) -> Blocks:
    return Blocks.of(*network.unflatten(np.arange(network.size))[:2])


def rest_of(rows: Rows) -> Tensor:
    """All but the features, in one array."""
    return xp.concatenate(jax.tree.leaves(rows[1:]), axis=1)


def fixed_values(network: Network, units: Units) -> Tensor:
    leaves = [kernel_instructions.slope_of(network), *jax.tree.leaves(units)]
    return xp.concatenate(list(map(xp.ravel, leaves))).astype(np.float32)


class PackedData(NamedTuple):
    orders: tuple[Tensor, Tensor, Tensor]  # for sampling, for the warm start, and for a draw
    constants: Tensor
    x: Tensor
    rest: Tensor
    fixed: Tensor
    rows: Tensor
    cycle: Tensor
    blocks: Blocks
    dimension: Tensor  # without the padding
    early_weight: Tensor  # of each coordinate's prior, in the first half of the warm start
    free: Tensor  # 0 for the coordinates that the warm start holds


@dataclass(frozen=True)
class Packed:
    """The default model as data alone, so that tables of any shape share a few compiled programs.

    The fused code does all that depends on the shape. XLA sees flat arrays, each padded to one of a
    few sizes. A position's padding is idle: standard normal, and no part of a draw.
    """

    size: int  # of a position
    scratch: int

    def _operands(self, data: PackedData, which: int, *knob: Any) -> calls.Operands:
        given = data.constants, data.x, data.rest, data.fixed
        return calls.Operands(data.orders[which], *given, _knob(*knob))

    def log_density(
        self, position: Position, data: PackedData, without: Tensor = NO_FOLD
    ) -> Scalar:
        own = calls.total(self.scratch, self._operands(data, 0, without), position)
        return own + standard_normal(position)

    def _estimate(self, point: Array, data: PackedData, which: int, knob: Any, batch: Any) -> Array:
        gradient = calls.run(self.scratch, self._operands(data, which, knob, batch), point)[1]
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
    """Also where a draw's values lie in a position. None for a model that cannot be packed."""
    model, network = density.model, density.model.network
    is_normal = not model.noise_prior and model.likelihood.has_normal_parameters
    if type(model.prior) is not Auto or not is_normal or network.directions:
        return None
    kernels = [density.kernel(of_rows, data) for of_rows in (log_likelihood, warm)]
    if None in kernels:
        return None
    own = model.prior.scaling(network)
    scaling = Scaling.joined([own, Scaling.plain(model.rest_start - network.size), model.scaling])
    plan = kernel_instructions.instructions_for(model, model.rest_start, scaling)
    size, first_scale = _room(scaling.size + SLACK, _LEAST_POSITION), plan.header.first_scale

    x, rest = data.rows.x, rest_of(data.rows)
    place = {"blocks": len(x), "block_rows": x.shape[-1], "rest_lines": rest.shape[1]}
    each = [plan.array(kernel=k or 0, **place) for k in kernels] + [plan.array()]
    if (room := _room(max(x.size, rest.size), _LEAST_CELLS, 4)) <= _MOST_CELLS:
        x, rest = (_padded(cells.ravel(), room, 4) for cells in (x, rest))
    at = np.arange(size)
    early_weight = np.where(at < network.size, model.prior.early_weight, 1)
    for term, (values, _, _) in zip(model.others, model.places, strict=True):
        early_weight[model.rest_start :][values] = term.early_weight
    arrays = PackedData(
        tuple(_padded(part, _LEAST_ORDERS, 4) for part in each),  # type: ignore[arg-type]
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
    kept = np.delete(at[: scaling.size], first_scale + np.arange(len(own.scales)))
    return Packed(size, _room(plan.scratch, _LEAST_SCRATCH, 4)), arrays, kept


def _room(size: int, least: int, factor: int = 2) -> int:
    while least < size:
        least *= factor
    return least


def _padded(values: Tensor, least: int, factor: int) -> Tensor:
    return np.pad(values, (0, _room(len(values), least, factor) - len(values)))
