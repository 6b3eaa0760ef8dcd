"""The ladder of Lee and Lee's Theorem 2: a wider network with more nonzero weights on each rung."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.architectures.ladder import Ladder
from dubito.common.arrays import Floats
from dubito.network.network import Network, Weights
from dubito.priors.base import Prior
from dubito.priors.spike_and_slab import SpikeAndSlab, slab

LEAST_RESOLUTION = 2  # Lemma 6's τ(N) divides by log N


@dataclass(frozen=True)
class ResolutionLadder(Ladder):
    """On each rung, exactly `nonzero` parameters of the narrower network are in the slab."""

    nonzero: tuple[int, ...]

    def weights(self, prior: Prior, network: Network, position: Array, climb: Array) -> Weights:
        assert isinstance(prior, SpikeAndSlab)
        lower, share = self.place(climb)
        rungs = jnp.minimum(lower + jnp.arange(2), len(self.widths) - 1)
        z = jnp.where(network.width_needed() <= jnp.array(self.widths)[rungs, None], position, 0)
        ranked = jax.lax.top_k(jnp.pad(jnp.abs(z), ((0, 0), (0, 1))), self.nonzero[-1] + 1)[0]
        thresholds = jnp.take_along_axis(ranked, jnp.array(self.nonzero)[rungs, None], axis=1)
        below, above = slab(z, thresholds, prior.bound)
        return network.unflatten(below + share * (above - below))

    def draw_weights(
        self, prior: Prior, network: Network, rng: np.random.Generator, climbs: Floats
    ) -> Weights:
        positions = prior.draw_positions(network, rng, len(climbs))
        return jax.vmap(partial(self.weights, prior, network))(
            *map(jnp.asarray, (positions, climbs))
        )

    @property
    def resolutions(self) -> tuple[int, ...]:
        return tuple(range(LEAST_RESOLUTION, LEAST_RESOLUTION + len(self.widths)))
