"""Update each posterior draw for new rows by a proximal step.

Each draw maximises the new rows' log likelihood minus two quadratic penalties. One is on the change
in its outputs at pseudo-inputs that represent the old rows, weighted by those rows' Fisher
information. The other is on the change in its weights, in units of their prior's scale.

Each draw gives the new rows different random weights (the Bayesian bootstrap of Rubin, 1981), which
preserves the posterior's spread. For a linear model this is Bayes's rule, up to the pseudo-inputs
and the bootstrap. If the new rows are uninformative, no draw moves. The noise is held fixed.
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
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.censored import observed
from dubito.model.model import Model
from dubito.model.units import Units

MOST_STEPS = 200
# The descent stops when this many steps gain fewer nats than this.
_STEPS_AT_A_TIME, _LEAST_GAIN = 20, 0.5
_PROBES = 6
_LBFGS = optax.scale_by_lbfgs(memory_size=8, scale_init_precond=True)


class _Descent(NamedTuple):
    """This is the state of L-BFGS, with the length of its next step."""

    at: Tensor
    value: Tensor
    direction: Tensor
    length: Tensor
    memory: Any


def lots(held_out: Mask, share: float, rng: np.random.Generator) -> Floats:
    """Return bootstrap weights with mean and variance 1, which are 0 on the held-out `share`."""
    shape = 1 / (1 - 2 * share)
    return ~held_out * rng.gamma(shape, 1 / shape / (1 - share), held_out.shape)


def proximal_update(
    model: Model, point: Floats, scales: Floats, data: Data, rng: np.random.Generator, steps: int
) -> Floats:
    """Return one draw, updated for the new rows by at most about `steps` steps of L-BFGS.

    `point` is the draw, with the other terms in their standardised coordinates. `scales` has the
    prior's scales, where 0 holds a coordinate fixed.

    Among the rows' fields, "anchor" is the draw's outputs before the update, "information" is the
    Fisher information in them, and "stands" is the number of old rows that each pseudo-input
    represents. New rows have a weight instead.
    """
    rows, (advance, gradient), point = data.rows, _compiled(model), point.astype(np.float32)
    anchor, information, stands = (rows.fields[k] for k in ("anchor", "information", "stands"))
    new_weight = rows.weight.max(axis=1, keepdims=True)

    def given(weight: Tensor, precision: Tensor, anchor: Tensor) -> Data:
        fields = rows.fields | {"information": np.float32(precision), "anchor": np.float32(anchor)}
        return jax.device_put(data._replace(rows=rows._replace(weight=weight, fields=fields)))

    with jax.enable_x64(False):
        # Gradients at perturbed anchors estimate the Hessian's diagonal, for preconditioning.
        precision = information * (stands + new_weight)
        perturbations = rng.normal(size=(_PROBES, *precision.shape)) / np.sqrt(precision + 1e-9)
        gradients = [
            gradient(point, given(0 * rows.weight, precision, anchor + one))
            for one in perturbations
        ]
        unit = (1 + np.nan_to_num(np.mean(np.square(gradients), axis=0)) * scales**2) ** -0.25
        is_side = (np.arange(anchor.shape[1]) >= model.network.outputs)[:, None]
        penalised = given(rows.weight, information * (stands + new_weight * is_side), anchor)
        fixed = jax.device_put((point, np.float32(scales * unit), np.float32(unit)))
        zero = 0 * point
        state = _Descent(zero, np.float32(np.inf), zero, np.float32(1), _LBFGS.init(zero))
        for _ in range(-(-steps // _STEPS_AT_A_TIME)):
            before, state = float(state.value), advance(state, *fixed, penalised)
            if not before - float(state.value) > _LEAST_GAIN:
                break
    if not np.isfinite(state.value):
        raise ValueError(
            "Some of the new rows are impossible under the model, which stays as it was. Check "
            "their units, or fit anew on all rows."
        )
    return point + scales * unit * np.asarray(state.at)


def _objective(
    likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, _: Scalar
) -> Cells:
    """Return each row's log likelihood, minus the penalty on the change in its outputs.

    The likelihood takes the side outputs at their anchors, or a distant row would pass for a noisy
    one.
    """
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
            return -density.total(_objective, model.unpack(point), data)

    def advance(state: _Descent, start: Array, step: Array, unit: Array, data: Data) -> _Descent:
        """Take steps of L-BFGS. A step that does not lower the loss is undone and shortened."""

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
