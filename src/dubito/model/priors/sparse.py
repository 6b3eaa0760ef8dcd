"""Lee and Lee's sparse priors: the spike and slab of Theorem 1, and the Gaussian mixture."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from dubito.common import checks
from dubito.common.array_api import largest, special, xp
from dubito.common.arrays import Floats, Tensor
from dubito.model.priors.assumptions import UNIMODAL, Assumption
from dubito.model.priors.base import FREE_START, LogMarginal, Sparse, standard_normal
from dubito.model.terms.network import Network, Weights

_LAST_KNOT, _KNOTS = 12.0, 4096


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
        reason = "it has atoms at zero and a bounded slab; Lee and Lee's theorems cover it instead"
        return Assumption(False, reason)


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


@dataclass(frozen=True)
class GaussianMixture(Sparse):
    """N(0, slab_scale²) with probability `slab_weight`, and otherwise N(0, spike_scale²).

    A weight is sampled as the mixture's quantile at Φ(z), with z ~ N(0, 1). The spike then becomes
    a plateau in z, with no barrier around it, however narrow it is.
    """

    early_weight = FREE_START

    slab_weight: float = 0.2
    spike_scale: float = 0.01
    slab_scale: float = 1.0

    def __post_init__(self) -> None:
        checks.fraction("GaussianMixture's slab_weight", self.slab_weight)
        checks.positive("GaussianMixture's spike_scale", self.spike_scale)
        checks.positive("GaussianMixture's slab_scale", self.slab_scale)

    def _parts(self, function: Any, weight: Any) -> tuple[Floats, Floats]:
        """The spike's and the slab's share of one of SciPy's log functions."""
        return (
            np.log1p(-self.slab_weight) + function(weight, scale=self.spike_scale),
            np.log(self.slab_weight) + function(weight, scale=self.slab_scale),
        )

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        """Even knots of z and the weight at each, found by bisection."""
        z = np.linspace(0, _LAST_KNOT, _KNOTS + 1)
        low, high = np.zeros_like(z), z * max(self.spike_scale, self.slab_scale)
        for _ in range(70):
            middle = (low + high) / 2
            tail = np.logaddexp(*self._parts(scipy.stats.norm.logsf, middle))
            short = tail > scipy.special.log_ndtr(-z)
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return z.astype(np.float32), high.astype(np.float32)

    def weights(self, network: Network, position: Tensor) -> Weights:
        knots = self._table[1]
        at = xp.abs(position) * (_KNOTS / _LAST_KNOT)
        index = xp.minimum(at, _KNOTS - 1).astype(int)
        size = xp.take(knots, index) + (at - index) * xp.take(np.diff(knots), index)
        return network.unflatten(xp.sign(position) * size)

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        z, knots = self._table
        return xp.sign(flat) * xp.interp(xp.abs(flat), knots, z, right="extrapolate")

    def warm_log_prob(self, network: Network, flat: Tensor) -> Tensor:
        """The slab alone. A pull that lasts down to zero would silence a wide network: no single
        weight of it has a gradient that can resist, and ReLU units that have died stay dead.
        """
        return standard_normal(flat / self.slab_scale)

    def inclusion(self, flat: Floats) -> Floats:
        spike, slab = self._parts(scipy.stats.norm.logpdf, flat)
        return scipy.special.expit(slab - spike)

    def log_marginal(self, weight: float) -> LogMarginal:
        density, tail = (
            float(np.logaddexp(*self._parts(function, weight)))
            for function in (scipy.stats.norm.logpdf, scipy.stats.norm.logsf)
        )
        return LogMarginal(density, tail + float(np.log(2)))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(True, UNIMODAL, self.log_marginal(kappa).density)
