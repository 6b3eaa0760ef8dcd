"""Adam brings each chain near a mode before sampling starts.

A network with more weights than rows can interpolate them, and the most probable noise is then
zero: a trap that a sampler leaves only slowly. So every eighth row is held out, and the noise is
fitted to those rows alone. As the network overfits, the noise and with it the pull of the prior
grow. The hyperparameters and the side outputs stay fixed. Sampling then uses all rows.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dubito.common.arrays import Tensor
from dubito.model.batches import Batches
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.model import Data, Model, Parameters
from dubito.model.rows import Rows
from dubito.model.shapes import Cells, Position, Scalar
from dubito.model.units import Units

_LEARNING_RATE = 0.03
_BATCH_LEARNING_RATE = 0.015
_LEAST_BATCH = 1024
_HELD_OUT_EVERY = 8
_ADAM = optax.scale_by_adam(b2=0.99)


class WarmState(NamedTuple):
    point: Tensor  # the weights in units of the prior's start scales, then as in a draw
    adam: Any
    held_out: Tensor  # which of every eight rows


def begin(model: Model, rng: np.random.Generator, chain: int) -> WarmState:
    network = model.network
    point = np.zeros(model.draw_size, np.float32)
    weights = network.unflatten(point)
    for part in (*weights.matrices[:-1], *weights.biases[:-1]):
        part[...] = 0.5 * rng.normal(size=part.shape)
    if network.hidden:
        last = weights.matrices[-1][: network.outputs]
        last[...] = 0.5 * rng.normal(size=last.shape)
    point[network.size :][: model.prior.extras] = model.prior.start_extras(chain)
    adam = optax.ScaleByAdamState(np.int32(0), np.zeros_like(point), np.zeros_like(point))
    return WarmState(point, adam, rng.integers(_HELD_OUT_EVERY, dtype=np.int32))


def position(model: Model, point: Array) -> Position:
    """The sampler's position at a point of the optimiser."""
    return model.locate(*_split(model, point))


def advance(
    model: Model,
    batch_size: int | None,
    state: WarmState,
    data: Data,
    first: Array,
    last: Array,
    total: Array,
) -> WarmState:
    """Take steps `first` to `last` of `total`. The rate falls to zero over the second half.

    With a `batch_size`, a large table is taken in minibatches.
    """
    batches = Batches(data.rows)
    size = max(batch_size or 0, _LEAST_BATCH)
    in_batches = batch_size is not None and batches.blocks * batches.block_rows > 8 * size

    def step(index: Array, state: WarmState) -> WarmState:
        rows = data.rows
        if in_batches:
            key = jax.random.fold_in(jax.random.key(state.held_out), index)
            rows = batches.take(batches.pick(key, 1, size)[0])
        gradient = jax.grad(_objective, argnums=1)(
            model, state.point, state.held_out, data._replace(rows=rows), index / total
        )
        direction, adam = _ADAM.update(jnp.nan_to_num(gradient, posinf=0, neginf=0), state.adam)
        rate = (_BATCH_LEARNING_RATE if in_batches else _LEARNING_RATE) * jnp.minimum(
            1, 2 * (1 - index / total)
        )
        return WarmState(state.point + rate * direction, adam, state.held_out)

    advanced: WarmState = jax.lax.fori_loop(first, last, step, state)
    return advanced


def _split(model: Model, point: Array) -> tuple[Array, Array]:
    """The prior's flat form, and the likelihood's parameters."""
    prior, network = model.prior, model.network
    scaled, extras, noise = jnp.split(point, [network.size, network.size + prior.extras])
    weights = prior.start_center(network) + scaled * prior.start_scales(network)
    return jnp.concatenate([weights, extras]), noise.reshape(model.noise_shape)


def _objective(model: Model, point: Array, held_out: Array, data: Data, progress: Scalar) -> Scalar:
    flat, noise = _split(model, point)
    weights, log_prior = model.prior.warm(model.network, flat, progress)
    rows = data.rows
    held = jnp.arange(rows.x.shape[-1]) % _HELD_OUT_EVERY == held_out
    rows = rows._replace(
        fields=rows.fields | {"held": 1.0 * jnp.broadcast_to(held, rows.x[:, :1].shape)}
    )
    fit = model.total(_fit_of_rows, Parameters(weights, noise), data._replace(rows=rows))
    return log_prior + model.noise_log_prior(noise) + fit


def _fit_of_rows(likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units) -> Cells:
    def log_density(**fixed: Any) -> Cells:
        given = outputs._replace(**jax.lax.stop_gradient(fixed))
        return block.weight * likelihood.warm_distribution(given, units).log_density(block.y)

    if not outputs.parameters.size:
        return log_density()
    of_weights, of_noise = (
        log_density(parameters=outputs.parameters),
        log_density(values=outputs.values),
    )
    return jnp.where(block.fields["held"] > 0, of_noise, of_weights)
