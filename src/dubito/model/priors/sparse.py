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
_LONG_WARM_START, _MOST_WEIGHTS_FOR_LONG = 8, 10_000


@dataclass(frozen=True)
class SpikeAndSlab(Sparse):
    """A prior under which each weight is either exactly zero or uniform on [-bound, bound].

    Each weight or bias has a coordinate z ~ N(0, 1), and is nonzero when |z| passes a threshold t.
    Its size is then bound · (1 - Φ(-|z|) / Φ(-t)), which is uniform and starts from zero. So the
    function is continuous in z, and the sampler's gradient moves switch weights on and off. For a
    fixed count, t is the largest |z| that is left out: one weight reaches zero just as another
    leaves it.

    Parameters
    ----------
    slab_weight : float, default=0.2
        The prior probability that a weight is nonzero.
    bound : float, default=2.0
        The half-width of the uniform slab.
    nonzero : int, optional
        If given, exactly this many weights and biases, chosen uniformly, are in the slab.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.SpikeAndSlab(nonzero=40))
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
        """Whether the count is fixed, so that a weight can enter only when a useful one leaves."""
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
    """Map standard normal coordinates to weights, which are zero where |z| ≤ `threshold`."""
    size = bound * (1 - special.ndtr(-xp.abs(z)) / special.ndtr(-threshold))
    return xp.where(xp.abs(z) > threshold, xp.sign(z) * xp.maximum(size, 1e-30), 0)


def largest_left_out(values: Tensor, kept: int) -> Tensor:
    """Return the largest absolute value that is not among the `kept` largest."""
    if kept >= values.size:
        return 0.0
    return largest(xp.abs(values), kept + 1)[-1]


def locate_in_slab(
    flat: Tensor, share: Tensor | float, bound: Tensor | float, cut: Tensor | float
) -> Tensor:
    """Invert `slab`. Weights up to `cut` in size are spread over the z that map to zero."""
    on = -special.ndtri(share / 2 * (1 - xp.minimum(xp.abs(flat) / bound, 0.995)))
    off = -special.ndtri(share / 2) * xp.abs(flat) / (cut + 1e-12) * (1 - 1e-6)
    return xp.sign(flat) * xp.where(xp.abs(flat) > cut, on, off)


def warm_slab(flat: Tensor, bound: float, pull: float) -> Tensor:
    """Return the warm start's log prior: a lasso penalty, and a steep penalty near the bound."""
    outside = xp.maximum(xp.abs(flat) / bound - 0.9, 0)
    return -xp.sum(pull * xp.abs(flat) + 1e3 * outside**2)


@dataclass(frozen=True)
class GaussianMixture(Sparse):
    """A continuous spike-and-slab prior: each weight follows a mixture of two normals.

    A weight is sampled as the mixture's quantile at Φ(z), with z ~ N(0, 1). The spike then becomes
    a plateau in z, with no barrier around it, however narrow it is.

    Parameters
    ----------
    slab_weight : float, default=0.2
        The probability of the slab, N(0, slab_scale²).
    spike_scale : float, default=0.01
        The standard deviation of the spike, N(0, spike_scale²).
    slab_scale : float, default=1.0
        The standard deviation of the slab.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.GaussianMixture(slab_weight=0.1))
    """

    early_weight = FREE_START

    slab_weight: float = 0.2
    spike_scale: float = 0.01
    slab_scale: float = 1.0

    def __post_init__(self) -> None:
        checks.fraction("GaussianMixture's slab_weight", self.slab_weight)
        checks.positive("GaussianMixture's spike_scale", self.spike_scale)
        checks.positive("GaussianMixture's slab_scale", self.slab_scale)

    def _log_components(self, function: Any, weight: Any) -> tuple[Floats, Floats]:
        """Return the spike's and the slab's weighted terms of a SciPy log density or log tail."""
        return (
            np.log1p(-self.slab_weight) + function(weight, scale=self.spike_scale),
            np.log(self.slab_weight) + function(weight, scale=self.slab_scale),
        )

    @cached_property
    def _quantile_table(self) -> tuple[Floats, Floats]:
        """Evenly spaced knots z and the mixture's quantile at each Φ(z), by bisection."""
        z = np.linspace(0, _LAST_KNOT, _KNOTS + 1)
        low, high = np.zeros_like(z), z * max(self.spike_scale, self.slab_scale)
        for _ in range(70):
            middle = (low + high) / 2
            tail = np.logaddexp(*self._log_components(scipy.stats.norm.logsf, middle))
            short = tail > scipy.special.log_ndtr(-z)
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return z.astype(np.float32), high.astype(np.float32)

    def weights(self, network: Network, position: Tensor) -> Weights:
        knots = self._quantile_table[1]
        at = xp.abs(position) * (_KNOTS / _LAST_KNOT)
        index = xp.minimum(at, _KNOTS - 1).astype(int)
        size = xp.take(knots, index) + (at - index) * xp.take(np.diff(knots), index)
        return network.unflatten(xp.sign(position) * size)

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        z, knots = self._quantile_table
        return xp.sign(flat) * xp.interp(xp.abs(flat), knots, z, right="extrapolate")

    def warm_log_prob(self, network: Network, flat: Tensor) -> Tensor:
        """Return the log density of the slab alone.

        A penalty that acts down to zero would switch off a wide network: no single weight has a
        gradient that can resist it, and ReLU units that have died stay dead.
        """
        return standard_normal(flat / self.slab_scale)

    def warm_multiple(self, network: Network) -> int:
        """Lengthen a small network's warm start: its chains seldom add a feature that it missed."""
        return _LONG_WARM_START if network.size <= _MOST_WEIGHTS_FOR_LONG else 1

    def start_scales(self, network: Network) -> Tensor:
        """Steepen the first layer as far as the slab allows, or jumps would be taken for noise."""
        scales = network.unflatten(np.array(super().start_scales(network)))
        for first in (scales.matrices[0], scales.biases[0]):
            first[...] = np.clip(2 * self.slab_scale, first, 3 * first)
        return network.flatten(scales)

    def inclusion(self, flat: Floats) -> Floats:
        spike, slab = self._log_components(scipy.stats.norm.logpdf, flat)
        return scipy.special.expit(slab - spike)

    def log_marginal(self, weight: float) -> LogMarginal:
        density, tail = (
            float(np.logaddexp(*self._log_components(function, weight)))
            for function in (scipy.stats.norm.logpdf, scipy.stats.norm.logsf)
        )
        return LogMarginal(density, tail + float(np.log(2)))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(True, UNIMODAL, self.log_marginal(kappa).density)
