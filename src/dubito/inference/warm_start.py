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
from dubito.likelihoods.base import Outputs, Units
from dubito.model.batches import Batches
from dubito.model.model import Data, Model, Parameters, sum_over_blocks
from dubito.model.rows import Rows

_LEARNING_RATE = 0.03
_BATCH_LEARNING_RATE = 0.015
_LEAST_BATCH = 1024
_HELD_OUT_EVERY = 8
_ADAM = optax.scale_by_adam(b2=0.99)


class WarmState(NamedTuple):
    point: Tensor  # the weights in units of the prior's start scales, then as in a position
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
    if model.ladder:
        point[-model.heights :] = model.ladder.start(chain)
    adam = optax.ScaleByAdamState(np.int32(0), np.zeros_like(point), np.zeros_like(point))
    return WarmState(point, adam, rng.integers(_HELD_OUT_EVERY, dtype=np.int32))


def position(model: Model, point: Array) -> Array:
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
    scaled, rest = jnp.split(point, [model.network.size])
    prior, network = model.prior, model.network
    return prior.start_center(network) + scaled * prior.start_scales(network), rest


def _objective(model: Model, point: Array, held_out: Array, data: Data, progress: Array) -> Array:
    def of_block(parameters: Parameters, block: Rows, units: Units) -> Array:
        values, side, noise = model.outputs(parameters, block.x, units)

        def total(values: Array, noise: Array, rows: Array | float) -> Array:
            log_prob = model.likelihood.warm_log_prob(Outputs(values, side, noise), block.y, units)
            return jnp.sum(rows * block.weight * log_prob)

        if not noise.size:
            return total(values, noise, 1.0)
        held = jnp.arange(block.y.shape[-1]) % _HELD_OUT_EVERY == held_out
        fixed = jax.lax.stop_gradient
        return total(values, fixed(noise), ~held) + total(fixed(values), noise, held)

    flat, rest = _split(model, point)
    noise, climb = jnp.split(rest, [rest.size - model.heights])
    noise = noise.reshape(model.noise_shape)
    parameters = Parameters(model.network.unflatten(flat), noise)
    if model.ladder:  # it stays on the rung that it starts on
        climb, depth = jax.lax.stop_gradient(climb), len(model.network.hidden)
        gated = model.ladder.gated(model.prior, parameters.weights, climb)
        parameters = Parameters(gated, noise, 1.0 * model.ladder.in_use(climb, depth))
        log_prior = model.ladder.warm_log_prob(model.prior, model.network, flat, progress)
    else:
        weight = jnp.where(progress < 0.5, model.prior.early_weight, 1)
        log_prior = weight * model.prior.warm_log_prob(model.network, flat)
    return log_prior + model.noise_log_prior(noise) + sum_over_blocks(of_block, parameters, data)
