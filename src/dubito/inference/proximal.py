"""Move each draw just far enough to take in new rows.

A draw pays for a change in its outputs on stand-ins for the old rows, by the Fisher information
that those rows had, and for a change in its weights, by their prior's scale. It gains by the new
rows' likelihood, under random weights of its own (Rubin's Bayesian bootstrap, 1981), which keep the
draws as far apart as the new rows leave them. For a linear model that is Bayes's rule, up to the
stand-ins and the bootstrap. Where the new rows tell nothing, no draw moves. The noise is held.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dubito.common.arrays import Cells, Floats, Mask, Scalar, Tensor
from dubito.data.inputs import OFFSET
from dubito.inference.density import Data, Density
from dubito.inference.programs import compiler_options
from dubito.inference.rows import Rows
from dubito.inference.samplers.base import choose
from dubito.model.distributions.censored import observed
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Model
from dubito.model.units import Units

MOST_STEPS = 200
_STEPS_AT_A_TIME, _SETTLED = 20, 0.5  # it stops when so many gain fewer nats than that
_PROBES = 6
_LBFGS = optax.scale_by_lbfgs(memory_size=8, scale_init_precond=True)


class _Descent(NamedTuple):
    at: Tensor
    value: Tensor
    direction: Tensor
    length: Tensor
    memory: Any


def lots(held_out: Mask, share: float, rng: np.random.Generator) -> Floats:
    """Random weights with a mean and a variance of 1, though that share of the rows gets none."""
    shape = 1 / (1 - 2 * share)
    return ~held_out * rng.gamma(shape, 1 / shape / (1 - share), held_out.shape)


def proximal_update(
    model: Model, point: Floats, scales: Floats, data: Data, rng: np.random.Generator, steps: int
) -> Floats:
    """A point is a draw with the terms' coordinates. `scales` is their prior's, and 0 holds one.

    The rows' fields give the draw's own outputs as "anchor", their "information", and the rows
    that each stand-in "stands" for. New rows have a weight instead.
    """
    rows, (advance, slope), point = data.rows, _compiled(model), point.astype(np.float32)
    anchor, information, stands = (rows.fields[k] for k in ("anchor", "information", "stands"))
    told = rows.weight.max(axis=1, keepdims=True)

    def given(weight: Tensor, hold: Tensor, anchor: Tensor) -> Data:
        fields = rows.fields | {"information": np.float32(hold), "anchor": np.float32(anchor)}
        return jax.device_put(data._replace(rows=rows._replace(weight=weight, fields=fields)))

    with jax.enable_x64(False):
        # The slopes under shaken anchors give the curvature's diagonal, which sets the units.
        hold = information * (stands + told)
        shakes = rng.normal(size=(_PROBES, *hold.shape)) / np.sqrt(hold + 1e-9)
        slopes = [slope(point, given(0 * rows.weight, hold, anchor + one)) for one in shakes]
        unit = (1 + np.nan_to_num(np.mean(np.square(slopes), axis=0)) * scales**2) ** -0.25
        is_side = (np.arange(anchor.shape[1]) >= model.network.outputs)[:, None]
        own = given(rows.weight, information * (stands + told * is_side), anchor)
        fixed = jax.device_put((point, np.float32(scales * unit), np.float32(unit)))
        zero = 0 * point
        state = _Descent(zero, np.float32(np.inf), zero, np.float32(1), _LBFGS.init(zero))
        for _ in range(-(-steps // _STEPS_AT_A_TIME)):
            before, state = float(state.value), advance(state, *fixed, own)
            if not before - float(state.value) > _SETTLED:
                break
    if not np.isfinite(state.value):
        raise ValueError(
            "Some of the new rows are impossible under the model, which stays as it was. Check "
            "their units, or fit anew on all rows."
        )
    return point + scales * unit * np.asarray(state.at)


def _gain(likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, _: Scalar) -> Cells:
    """The likelihood takes the side outputs' anchors, or a far row would pass for a noisy one."""
    anchor = block.fields["anchor"]
    moves = jnp.concatenate([outputs.values, outputs.side], axis=-2) - anchor
    cost = jnp.sum(block.fields["information"] * moves**2, axis=-2, keepdims=True) / 2
    held = outputs._replace(side=anchor[..., outputs.values.shape[-2] :, :])
    if OFFSET in block.fields:
        held = held._replace(values=held.values + block.fields[OFFSET])
    each = observed(likelihood.distribution(held, units), block.fields)
    return jnp.sum(block.weight * each.log_density(block.y), axis=-2, keepdims=True) - cost


@lru_cache(maxsize=4)
def _compiled(model: Model) -> tuple[Callable[..., _Descent], Callable[..., Array]]:
    density = Density.fastest(model)

    def loss(point: Array, data: Data) -> Scalar:
        with jax.default_matmul_precision("highest"):
            return -density.total(_gain, model.unpack(point), data)

    def advance(state: _Descent, start: Array, step: Array, unit: Array, data: Data) -> _Descent:
        """L-BFGS. A step that gains nothing is undone and shortened, so the loss never rises."""

        def whole(at: Array) -> Scalar:
            return loss(start + step * at, data) + jnp.sum((unit * at) ** 2) / 2

        def attempt(_: Any, state: _Descent) -> _Descent:
            at = state.at - state.length * state.direction
            value, gradient = jax.value_and_grad(whole)(at)
            direction, memory = _LBFGS.update(gradient, state.memory, at)
            direction *= jnp.sign(direction @ gradient)
            moved = _Descent(at, value, direction, jnp.minimum(1, 4 * state.length), memory)
            gained = (value < state.value) & jnp.isfinite(direction).all()
            return choose(gained, moved, state._replace(length=state.length / 4))

        return jax.lax.fori_loop(0, _STEPS_AT_A_TIME, attempt, state)  # type: ignore[no-any-return]

    jit = partial(jax.jit, compiler_options=compiler_options())
    return jit(advance), jit(jax.grad(loss))
