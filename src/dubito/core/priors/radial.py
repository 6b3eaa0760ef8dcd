"""The radial-directional prior (Oh et al., 2020; Farquhar et al., 2020)."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from dubito.backends.arrays import xp
from dubito.common import checks
from dubito.common.arrays import Tensor
from dubito.core.priors.assumptions import Assumption
from dubito.core.priors.scaled import ScaledGaussian
from dubito.core.priors.scales import HalfNormal
from dubito.core.scaling import Scaling
from dubito.core.terms.network import Network, Weights


@dataclass(frozen=True)
class Radial(ScaledGaussian):
    """Each unit's incoming weights and bias point in a uniform direction, at |N(0, scale²)| from 0.

    The direction is that of a standard normal vector, whose own length is left idle.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("Radial's scale", self.scale)

    def scaling(self, network: Network) -> Scaling:
        scaling = Scaling()
        for shape in network.shapes:
            radii = scaling.add(HalfNormal(self.scale), shape[0])
            scaling.add_matrix(shape, 1.0, radii)
            scaling.add_matrix((1, shape[0]), 1.0, each=radii)
        return scaling

    def weights(self, network: Network, position: Tensor) -> Weights:
        lengths = _lengths(network.unflatten(position))
        return _divided(super().weights(network, position), lengths)

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        weights = network.unflatten(flat + 1e-4)  # a unit of zeros has no direction
        lengths = _lengths(weights)
        sizes = [n / (own[1] + 1) ** 0.5 for own, n in zip(network.shapes, lengths, strict=True)]
        radii = xp.log(xp.concatenate(lengths) / HalfNormal(self.scale).value(0.0))
        return xp.concatenate([network.flatten(_divided(weights, sizes)), radii])

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        self._refuse_sampled_width()

    def _assumption(self, kappa: float) -> Assumption:
        # The density of a unit with m parameters is least at a corner of the cube, at κ√m.
        m = np.unique(np.geomspace(2, 1e9, 400).round())
        radius = kappa * np.sqrt(m)
        log_sphere = np.log(2) + m / 2 * np.log(np.pi) - special.gammaln(m / 2)
        log_density = (
            scipy.stats.halfnorm.logpdf(radius, scale=self.scale)
            - log_sphere
            - (m - 1) * np.log(radius)
        )
        reason = "the density at a corner of the cube falls only exponentially with the width"
        return Assumption(True, reason, float(np.min(log_density / m)))


def _lengths(weights: Weights) -> list[Tensor]:
    pairs = zip(weights.matrices, weights.biases, strict=True)
    return [xp.sqrt(xp.sum(matrix**2, axis=-1) + bias**2) for matrix, bias in pairs]


def _divided(weights: Weights, sizes: list[Tensor]) -> Weights:
    matrices = (own / size[..., None] for own, size in zip(weights.matrices, sizes, strict=True))
    return Weights(tuple(matrices), tuple(map(xp.divide, weights.biases, sizes)))
