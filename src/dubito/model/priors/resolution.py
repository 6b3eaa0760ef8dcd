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
_LASSO, _KEPT = 0.4, 0.1  # the warm start's pull on a weight, and the size at which one counts


@dataclass(frozen=True)
class ResolutionLadder(Ladder):
    """On each rung, exactly `nonzero` parameters of the narrower network are in the slab."""

    warm_effort = 4

    prior: SpikeAndSlab
    nonzero: tuple[int, ...]

    def _weights(self, network: Network, own: Array, climb: Array) -> Weights:
        lower, share = self.place(climb)
        rungs = jnp.minimum(lower + jnp.arange(2), len(self.widths) - 1)
        z = jnp.where(network.width_needed() <= jnp.array(self.widths)[rungs, None], own, 0)
        counts = jnp.array(self.nonzero)[rungs, None]
        thresholds = jnp.take_along_axis(self._ranked(z), counts, axis=1)
        below, above = slab(z, thresholds, self.prior.bound)
        return network.unflatten(below + share * (above - below))

    def _warm_log_prob(self, network: Network, flat: Array, progress: Scalar) -> Scalar:
        return warm_slab(flat, self.prior.bound, _LASSO)

    def locate(self, network: Network, flat: Array) -> Position:
        """The lowest rung that holds the weights that the warm start kept.

        A chain changes rung too slowly to be left to find the right region from any start.
        """
        weights = network.unflatten(flat)
        matrices, biases = list(weights.matrices), list(weights.biases)
        for layer in range(len(network.hidden)):
            order = jnp.argsort(-jnp.max(jnp.abs(matrices[layer + 1]), axis=0))
            matrices[layer], biases[layer] = matrices[layer][order], biases[layer][order]
            matrices[layer + 1] = matrices[layer + 1][:, order]
        flat = network.flatten(Weights(tuple(matrices), tuple(biases), weights.linear))
        needed, kept = network.width_needed(), jnp.abs(flat) > _KEPT
        widths, counts = jnp.array(self.widths), jnp.array(self.nonzero)
        too_small = (widths < jnp.max(needed * kept)) | (counts < kept.sum())
        rung = jnp.minimum(too_small.sum(), len(widths) - 1)
        within = needed <= widths[rung]
        flat = jnp.where(within, flat, 0)
        cut = self._ranked(flat[None])[0, counts[rung]]
        position = locate_in_slab(flat, counts[rung] / within.sum(), self.prior.bound, cut)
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
