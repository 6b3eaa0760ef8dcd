"""The spike-and-slab prior of Lee and Lee's Theorem 1: exact zeros and a uniform slab."""

from dataclasses import dataclass, field

from dubito.backends.arrays import largest, special, xp
from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.assumptions import Assumption
from dubito.core.priors.base import Sparse, standard_normal
from dubito.core.terms.network import Network, Weights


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

    @property
    def needs_redraws(self) -> bool:
        """With a fixed count, a weight can come on only once a useful one has gone."""
        return self.nonzero is not None

    def check(self, network: Network) -> None:
        if (self.nonzero or 0) > network.size:
            raise ValueError(
                f"SpikeAndSlab's nonzero is {self.nonzero:,}, but the network has only "
                f"{network.size:,} weights and biases. Lower it, or widen the network."
            )

    def weights(self, network: Network, position: Tensor) -> Weights:
        if self.nonzero is None:
            threshold = -special.ndtri(self.slab_weight / 2)
        else:
            threshold = largest_left_out(position, self.nonzero)
        return network.unflatten(slab(position, threshold, self.bound))

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        if self.nonzero is None:
            return locate_in_slab(flat, self.slab_weight, self.bound, 0.02 * min(self.bound, 1))
        cut = largest_left_out(flat, self.nonzero)
        return locate_in_slab(flat, self.nonzero / network.size, self.bound, cut)

    def warm_log_prob(self, network: Network, flat: Tensor) -> Tensor:
        return warm_slab(flat, self.bound, 3 / min(self.bound, 2))

    def start_scales(self, network: Network) -> Tensor:
        return xp.minimum(super().start_scales(network), self.bound / 2)

    def inclusion(self, flat: Floats) -> Floats:
        return (flat != 0).astype(float)

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        return [] if self.nonzero is None else self._refuse_sampled_width()

    def _assumption(self, kappa: float) -> Assumption:
        return NO_DENSITY


NO_DENSITY = Assumption(
    False, "it has atoms at zero and a bounded slab; Lee and Lee's theorems cover it instead"
)


def slab(z: Tensor, threshold: Tensor, bound: Tensor | float) -> Tensor:
    size = bound * (1 - special.ndtr(-xp.abs(z)) / special.ndtr(-threshold))
    return xp.where(xp.abs(z) > threshold, xp.sign(z) * xp.maximum(size, 1e-30), 0)


def largest_left_out(values: Tensor, kept: int) -> Tensor:
    if kept >= values.size:
        return 0.0
    return largest(xp.abs(values), kept + 1)[-1]


def locate_in_slab(
    flat: Tensor, share: Tensor | float, bound: Tensor | float, cut: Tensor | float
) -> Tensor:
    """Weights up to `cut` in size are switched off, and spread over the plateau."""
    on = -special.ndtri(share / 2 * (1 - xp.minimum(xp.abs(flat) / bound, 0.995)))
    off = -special.ndtri(share / 2) * xp.abs(flat) / (cut + 1e-12) * (1 - 1e-6)
    return xp.sign(flat) * xp.where(xp.abs(flat) > cut, on, off)


def warm_slab(flat: Tensor, bound: float, pull: float) -> Tensor:
    """A lasso, which thins the network before it is cut, and a wall at the bound."""
    outside = xp.maximum(xp.abs(flat) / bound - 0.9, 0)
    return -xp.sum(pull * xp.abs(flat) + 1e3 * outside**2)
