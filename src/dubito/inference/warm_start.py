"""The warm start: Adam brings each chain near a mode before sampling starts.

A network with more weights than rows can interpolate them. The most probable noise is then zero,
and a sampler leaves that state only slowly. So a fifth of the rows is held out, and the noise is
fitted to those rows alone. As the network overfits, the noise grows, and with it the shrinkage by
the prior. The hyperparameters and the side outputs stay fixed. The draws that are kept use all
rows.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dubito.common.arrays import Cells, Position, Scalar, Tensor
from dubito.inference.density import Data, Density, Packed
from dubito.inference.rows import Batches, Rows, minibatch
from dubito.inference.samplers.base import ADAM, Sampler
from dubito.kernels.xla.calls import ALL_ROWS
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.censored import observed
from dubito.model.model import Model, Parameters
from dubito.model.priors.base import standard_normal
from dubito.model.units import Units

_LEARNING_RATE = 0.03
_BATCH_LEARNING_RATE = 0.015
_LEAST_BATCH = 1024
_MOST_HANDED_ROWS = 40_000


class WarmState(NamedTuple):
    """This is the optimiser's state for one chain."""

    # It is laid out as a draw, with the weights in units of the prior's initial scales.
    point: Tensor
    adam: Any
    held_out: Tensor  # This is the number of the held-out fold.


def begin(model: Model, rng: np.random.Generator, chain: int, fold: int) -> WarmState:
    """Return a chain's random initial state."""
    network = model.network
    point = np.zeros(model.draw_size, np.float32)
    weights = network.unflatten(point)
    for part in (*weights.matrices[:-1], *weights.biases[:-1]):
        part[...] = 0.5 * rng.normal(size=part.shape)
    if network.hidden:
        last = weights.matrices[-1][: network.outputs]
        last[...] = 0.5 * rng.normal(size=last.shape)
    point[network.size :][: model.prior.extras] = model.prior.start_extras(chain)
    for term, (_, scales, _) in zip(model.others, model.places, strict=True):
        point[model.rest_start :][scales] = term.first_scale
    adam = optax.ScaleByAdamState(np.int32(0), np.zeros_like(point), np.zeros_like(point))
    return WarmState(point, adam, np.int32(fold))


def handed_over(model: Model, points: Tensor, splits: bool, rows: int) -> Tensor:
    """Return the points at which sampling starts, with the likelihood that the optimiser used.

    On very many rows that setting of the likelihood is shrunk towards zero, since a chain would
    take too long to leave it. If `splits` is true, the likelihood's modes are also set apart,
    because a sampler seldom separates modes that start alike.
    """
    points, network = np.array(points), model.network
    weights, noise, _ = model.unpack(points)
    for target, likelihood in enumerate(model.likelihood.by_target(model.noise_shape[0])):
        start = likelihood.warm_parameters() * min(1, _MOST_HANDED_ROWS / rows)
        noise[..., target, : len(start)] += start
    if not splits:
        return points
    sides, parameters = model.likelihood.split_start()
    scales = network.unflatten(model.prior.start_scales(network)).biases[-1]
    sides = np.repeat(sides, model.noise_shape[0])
    weights.biases[-1][..., network.outputs :] = sides / scales[network.outputs :]
    noise += parameters
    return points


def position(model: Density | Packed, point: Array) -> Position:
    """Return the sampler's position at a point of the optimiser."""
    return point if isinstance(model, Packed) else model.locate(*_split(model.model, point))


def advance(
    model: Density | Packed,
    sampler: Sampler,
    state: WarmState,
    data: Any,
    first: Array,
    last: Array,
    total: Array,
) -> WarmState:
    """Take steps `first` to `last` of `total`. The learning rate falls to 0 in the second half.

    The minibatches are those of the sampler, or larger ones.
    """
    size = max(sampler.minibatch or 0, _LEAST_BATCH)
    is_large = sampler.minibatch is not None and data.rows.x[:, 0].size > 8 * size
    batches = Batches(data.rows) if is_large else None
    first_rate = _BATCH_LEARNING_RATE if is_large else _LEARNING_RATE

    def step(index: Array, state: WarmState) -> WarmState:
        step_data, given = data, (state.held_out, index / total)
        batch = index % data.cycle if sampler.in_rounds else ALL_ROWS
        if isinstance(model, Packed):
            gradient = model.warm_gradient(state.point, data, *given, batch)
        else:
            if sampler.in_rounds:
                step_data = data._replace(rows=minibatch(data.rows, batch))
            elif batches:
                key = jax.random.fold_in(jax.random.key(state.held_out), index)
                step_data = data._replace(rows=batches.take(batches.pick(key, 1, size)[0]))
            gradient = jax.grad(_objective, argnums=1)(model, state.point, step_data, *given)
        direction, adam = ADAM.update(jnp.nan_to_num(gradient, posinf=0, neginf=0), state.adam)
        rate = first_rate * jnp.minimum(1, 2 * (1 - index / total))
        return WarmState(state.point + rate * direction, adam, state.held_out)

    return jax.lax.fori_loop(first, last, step, state)


def _split(model: Model, point: Array) -> tuple[Array, Array, Array]:
    """Return the prior's flat form, the likelihood's parameters and the other coordinates."""
    prior, network = model.prior, model.network
    cuts = [network.size, network.size + prior.extras, model.rest_start]
    scaled, extras, noise, rest = jnp.split(point, cuts)
    weights = prior.start_center(network) + scaled * prior.start_scales(network)
    return jnp.concatenate([weights, extras]), noise.reshape(model.noise_shape), rest


def _objective(density: Density, point: Array, data: Data, fold: Array, progress: Scalar) -> Scalar:
    flat, noise, rest = _split(model := density.model, point)
    weights, log_prior = model.prior.warm(model.network, flat, progress)
    entries, scales = jnp.split(rest, [model.scaling.lengths.sum()])
    counts = [values.stop - values.start for values, _, _ in model.places]
    early = np.repeat([term.early_weight for term in model.others], counts)
    log_prior += standard_normal(entries * jnp.where(progress < 0.5, early**0.5, 1))
    parameters = Parameters(weights, noise, jnp.append(entries, jax.lax.stop_gradient(scales)))
    fit = density.total(fit_of_rows, parameters, data, fold)
    return log_prior + density.noise_log_prior(noise) + fit


def fit_of_rows(
    likelihood: Likelihood, outputs: Outputs, block: Rows, units: Units, fold: Scalar
) -> Cells:
    """Return each row's log likelihood for the warm start.

    The rows of `fold` give no gradient to the predicted values, and the other rows give none to the
    likelihood's parameters.
    """

    def log_density(**fixed: Any) -> Cells:
        given = outputs._replace(**jax.lax.stop_gradient(fixed))
        each = observed(likelihood.warm_distribution(given, units), block.fields)
        return block.weight * each.log_density(block.y)

    if not outputs.parameters.size:
        return log_density()
    of_weights = log_density(parameters=outputs.parameters)
    return jnp.where(block.fields["fold"] == fold, log_density(values=outputs.values), of_weights)
