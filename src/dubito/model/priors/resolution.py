"""The ladder of Lee and Lee's Theorem 2: a wider network with more nonzero weights on each rung."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.ladder import Ladder
from dubito.model.priors.spike_and_slab import SpikeAndSlab, locate_in_slab, slab, warm_slab
from dubito.model.shapes import Position, Scalar

LEAST_RESOLUTION = 2  # Lemma 6's τ(N) divides by log N
_STEEP = 3.0  # the first layer's start. From gentle slopes an optimiser takes steps for noise
_OFF = 0.1  # the size below which the warm start switches a weight off
_PRICES = 0.02, 0.7  # of a weight, before and after the first third of the warm start
_KNEE = 0.5  # the size beyond which a weight's price grows as its logarithm
_TRACE = 1e-3  # of a weight that is off, by which it still ranks among the others


def _thinned(weights: Array, share: Scalar | float) -> Array:
    return jnp.sign(weights) * jnp.maximum(jnp.abs(weights) - share * _OFF, 0)


@dataclass(frozen=True)
class ResolutionLadder(Ladder):
    """On each rung, exactly `nonzero` parameters of the narrower network are in the slab, which
    reaches to that rung's bound.
    """

    warm_effort = 25

    prior: SpikeAndSlab
    nonzero: tuple[int, ...]
    bounds: tuple[float, ...]

    def _weights(self, network: Network, own: Array, climb: Array) -> Weights:
        lower, share = self.place(climb)
        rungs = jnp.minimum(lower + jnp.arange(2), len(self.widths) - 1)
        z = jnp.where(network.width_needed() <= jnp.array(self.widths)[rungs, None], own, 0)
        counts = jnp.array(self.nonzero)[rungs, None]
        thresholds = jnp.take_along_axis(self._ranked(z), counts, axis=1)
        below, above = slab(z, thresholds, jnp.array(self.bounds)[rungs, None])
        return network.unflatten(below + share * (above - below))

    def start_scales(self, network: Network) -> Array:
        scales = network.unflatten(_STEEP * network.fan_in_scales(jnp.zeros(())))
        first, *later, last = scales.matrices
        matrices = first, *map(jnp.ones_like, later), last
        biases = scales.biases[0], *(bias / 2 for bias in scales.biases[1:])
        flat = network.flatten(Weights(matrices, biases, scales.linear))
        return jnp.minimum(flat, self.bounds[self.starts[0]] / 2)

    def warm(self, network: Network, flat: Array, progress: Scalar) -> tuple[Weights, Scalar]:
        """Small weights go to zero by degrees, so that the others learn to do without them."""
        weights, climb = self.split(flat)
        thinned = jnp.append(_thinned(weights, jnp.clip(3 * progress - 1, 0, 1)), climb)
        gated, _ = super().warm(network, thinned, progress)
        return gated, self._warm_log_prob(network, weights, progress)

    def _warm_log_prob(self, network: Network, flat: Array, progress: Scalar) -> Scalar:
        price = jnp.where(progress < 1 / 3, *_PRICES)
        wall = warm_slab(flat, self.bounds[self.starts[0]], 0.0)
        return wall - price * _KNEE * jnp.sum(jnp.log1p(jnp.abs(flat) / _KNEE))

    def locate(self, network: Network, flat: Array) -> Position:
        """The lowest rung that holds the weights that the warm start kept.

        A chain changes rung too slowly to be left to find the right region from any start.
        """
        flat, _ = self.split(flat)
        weights = network.unflatten(_thinned(flat, 1.0) + _TRACE * flat)
        matrices, biases = list(weights.matrices), list(weights.biases)
        for layer in range(len(network.hidden)):
            order = jnp.argsort(-jnp.max(jnp.abs(matrices[layer + 1]), axis=0))
            matrices[layer], biases[layer] = matrices[layer][order], biases[layer][order]
            matrices[layer + 1] = matrices[layer + 1][:, order]
        flat = network.flatten(Weights(tuple(matrices), tuple(biases), weights.linear))
        needed, kept = network.width_needed(), jnp.abs(flat) > _TRACE * _OFF
        widths, counts, bounds = map(jnp.array, (self.widths, self.nonzero, self.bounds))
        too_small = (widths < jnp.max(needed * kept)) | (counts < kept.sum())
        too_small |= bounds < jnp.max(jnp.abs(flat))
        rung = jnp.minimum(too_small.sum(), len(widths) - 1)
        within = needed <= widths[rung]
        flat = jnp.where(within, flat, 0)
        cut = self._ranked(flat[None])[0, counts[rung]]
        position = locate_in_slab(flat, counts[rung] / within.sum(), bounds[rung], cut)
        return jnp.append(position, rung / self.speed)

    def _ranked(self, values: Array) -> Array:
        """The largest sizes in each row, in order: one more of them than are ever nonzero."""
        return jax.lax.top_k(jnp.pad(jnp.abs(values), ((0, 0), (0, 1))), self.nonzero[-1] + 1)[0]

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        climbs = self._draw_climbs(rng, size)
        return np.hstack([self.prior.draw_positions(network, rng, size), climbs])

    @property
    def resolutions(self) -> tuple[int, ...]:
        return tuple(range(LEAST_RESOLUTION, LEAST_RESOLUTION + len(self.widths)))
