"""Lee and Lee's shrinkage prior: a mixture of a narrow and a wide Gaussian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import special

from dubito.backends.arrays import xp
from dubito.common import checks
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.assumptions import UNIMODAL, Assumption
from dubito.core.priors.base import FREE_START, LogMarginal, Sparse, standard_normal
from dubito.core.terms.network import Network, Weights

_LAST_KNOT, _KNOTS = 12.0, 4096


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
            short = np.logaddexp(*self._parts(scipy.stats.norm.logsf, middle)) > special.log_ndtr(
                -z
            )
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return z.astype(np.float32), high.astype(np.float32)

    def weights(self, network: Network, position: Tensor) -> Weights:
        knots = self._table[1]
        at = xp.abs(position) * (_KNOTS / _LAST_KNOT)
        index = xp.minimum(at, _KNOTS - 1).astype(int)
        size = xp.take(knots, index) + (at - index) * xp.take(np.diff(knots), index)
        return network.unflatten(xp.sign(position) * size)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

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
        return special.expit(slab - spike)

    def log_marginal(self, weight: float) -> LogMarginal:
        density, tail = (
            float(np.logaddexp(*self._parts(function, weight)))
            for function in (scipy.stats.norm.logpdf, scipy.stats.norm.logsf)
        )
        return LogMarginal(density, tail + float(np.log(2)))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(True, UNIMODAL, self.log_marginal(kappa).density)
