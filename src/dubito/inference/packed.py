"""The default model as data alone, so that tables of any shape share a few compiled programs.

The fused code does all that depends on the shape. XLA sees flat arrays, each padded to one of a few
sizes. A position's padding is idle: standard normal, and no part of a draw.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.backends.llvm import orders
from dubito.backends.xla import calls
from dubito.common.arrays import Ints, Tensor
from dubito.core import fusing
from dubito.core.priors.auto import Auto
from dubito.core.priors.base import standard_normal
from dubito.core.scaling import Scaling
from dubito.core.shapes import Position, Scalar
from dubito.inference.density import Data, Density, OfRows, fixed_values, log_likelihood, rest_of
from dubito.inference.rows import NO_FOLD

_LEAST_POSITION, _LEAST_ORDERS, _LEAST_FIXED = 2**10, 2**13, 2**8
_LEAST_CELLS, _LEAST_SCRATCH = 2**20, 2**18


class PackedData(NamedTuple):
    orders: tuple[Tensor, Tensor, Tensor]  # for sampling, for the warm start, and for a draw
    constants: Tensor
    cells: Tensor
    fixed: Tensor
    rows: Tensor
    dimension: Tensor  # without the padding
    early_weight: Tensor  # of each coordinate's prior, in the first half of the warm start
    free: Tensor  # 0 for the coordinates that the warm start holds


@dataclass(frozen=True)
class Packed:
    size: int  # of a position
    scratch: int

    def _operands(self, data: PackedData, which: int, knob: Array | float) -> calls.Operands:
        given = data.constants, data.cells, data.cells, data.fixed
        return calls.Operands(data.orders[which], *given, jnp.float32(knob))

    def log_density(
        self, position: Position, data: PackedData, without: Tensor = NO_FOLD
    ) -> Scalar:
        own = calls.total(self.scratch, self._operands(data, 0, without), position)
        return own + standard_normal(position)

    def warm_gradient(self, point: Array, data: PackedData, fold: Array, progress: Scalar) -> Array:
        fit = calls.run(self.scratch, self._operands(data, 1, fold), point)[1]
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
    plan = fusing.orders_of(model, model.rest_start, scaling)
    size, first_scale = _room(scaling.size + orders.SLACK, _LEAST_POSITION), plan.header.first_scale

    x, rest = (np.hstack(list(part)) for part in (data.rows.x, rest_of(data.rows)))
    rows = int(np.any(data.rows.weight > 0, axis=1).sum())  # the padding comes after them
    used = -(-rows // orders.TILE) * orders.TILE
    place: dict[str, int] = {
        "block_rows": used,
        "rest_start": len(x) * used,
        "rest_lines": len(rest),
    }
    each = [plan.array(blocks=1, kernel=k or 0, **place) for k in kernels] + [plan.array()]
    at = np.arange(size)
    early_weight = np.where(at < network.size, model.prior.early_weight, 1)
    for term, (values, _, _) in zip(model.others, model.places, strict=True):
        early_weight[model.rest_start :][values] = term.early_weight
    arrays = PackedData(
        tuple(_padded(part, _LEAST_ORDERS, 4) for part in each),  # type: ignore[arg-type]
        fusing.constants(scaling, size),
        _padded(np.vstack([x, rest])[:, :used].ravel(), _LEAST_CELLS, 4),
        _padded(fixed_values(network, data.units), _LEAST_FIXED, 4),
        np.int32(rows),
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
