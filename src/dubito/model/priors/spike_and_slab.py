"""The spike-and-slab prior of Lee and Lee's Theorem 1: exact zeros and a uniform slab."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from scipy import special

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import Sparse, standard_normal


@dataclass(frozen=True)
class SpikeAndSlab(Sparse):
    """Uniform on [-bound, bound] with probability `slab_weight`, and otherwise exactly zero.

    With `nonzero`, exactly that many weights and biases, chosen uniformly, are in the slab.

    Each has a coordinate z ~ N(0, 1), and is on when |z| passes a threshold t. Its size is then
    bound · (1 - Φ(-|z|) / Φ(-t)), which is uniform and starts from zero. So the function is
    continuous in z, and the sampler's own moves switch weights on and off. For a fixed count, t is
    the largest |z| that is left out: one weight reaches zero just as another leaves it.
    """

    slab_weight: float = 0.2
    bound: float = 2.0
    nonzero: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        checks.fraction("SpikeAndSlab's slab_weight", self.slab_weight)
        checks.positive("SpikeAndSlab's bound", self.bound)
        if self.nonzero is not None:
            checks.whole("SpikeAndSlab's nonzero", self.nonzero)

    def check(self, network: Network) -> None:
        if (self.nonzero or 0) > network.size:
            raise ValueError(
                f"SpikeAndSlab's nonzero is {self.nonzero:,}, but the network has only "
                f"{network.size:,} weights and biases. Lower it, or widen the network."
            )

    def weights(self, network: Network, position: Array) -> Weights:
        if self.nonzero is None:
            threshold = jnp.float32(-special.ndtri(self.slab_weight / 2))
        else:
            threshold = largest_left_out(position, self.nonzero)
        return network.unflatten(slab(position, threshold, self.bound))

    def log_prob(self, network: Network, position: Array) -> Array:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def locate(self, network: Network, flat: Array) -> Array:
        if self.nonzero is None:
            return locate_in_slab(flat, self.slab_weight, self.bound, 0.02 * min(self.bound, 1))
        cut = largest_left_out(flat, self.nonzero)
        return locate_in_slab(flat, self.nonzero / network.size, self.bound, cut)

    def warm_log_prob(self, network: Network, flat: Array) -> Array:
        return warm_slab(flat, self.bound, 3 / min(self.bound, 2))

    def start_scales(self, network: Network) -> Array:
        return jnp.minimum(super().start_scales(network), self.bound / 2)

    def inclusion(self, flat: Floats) -> Floats:
        return (flat != 0).astype(float)

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        return [] if self.nonzero is None else self._refuse_sampled_width()

    def _assumption(self, kappa: float) -> Assumption:
        return NO_DENSITY


NO_DENSITY = Assumption(
    False, "it has atoms at zero and a bounded slab; Lee and Lee's theorems cover it instead"
)


def slab(z: Array, threshold: Array, bound: Array | float) -> Array:
    size = bound * (1 - ndtr(-jnp.abs(z)) / ndtr(-threshold))
    return jnp.where(jnp.abs(z) > threshold, jnp.sign(z) * jnp.maximum(size, 1e-30), 0)


def largest_left_out(values: Array, kept: int) -> Array:
    if kept >= values.size:
        return jnp.float32(0)
    return jax.lax.top_k(jnp.abs(values), kept + 1)[0][-1]


def locate_in_slab(
    flat: Array, share: Array | float, bound: Array | float, cut: Array | float
) -> Array:
    """Weights up to `cut` in size are switched off, and spread over the plateau."""
    on = -ndtri(share / 2 * (1 - jnp.minimum(jnp.abs(flat) / bound, 0.995)))
    off = -ndtri(share / 2) * jnp.abs(flat) / (cut + 1e-12) * (1 - 1e-6)
    return jnp.sign(flat) * jnp.where(jnp.abs(flat) > cut, on, off)


def warm_slab(flat: Array, bound: float, pull: float) -> Array:
    """A lasso, which thins the network before it is cut, and a wall at the bound."""
    outside = jnp.maximum(jnp.abs(flat) / bound - 0.9, 0)
    return -jnp.sum(pull * jnp.abs(flat) + 1e3 * outside**2)
