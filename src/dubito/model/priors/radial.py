"""The radial-directional prior (Oh et al., 2020; Farquhar et al., 2020)."""

from dataclasses import dataclass
from itertools import accumulate

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from scipy import special

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.scaled import ScaledGaussian
from dubito.model.priors.scales import HalfNormal


@dataclass(frozen=True)
class Radial(ScaledGaussian):
    """Each unit's incoming weights and bias point in a uniform direction, at |N(0, scale²)| from 0.

    The direction is that of a standard normal vector, whose own length is left idle.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("Radial's scale", self.scale)

    def hyper_size(self, network: Network) -> int:
        return sum(out for out, _ in network.shapes)

    def scales(self, network: Network, hyper: Array) -> Weights:
        cuts = list(accumulate(out for out, _ in network.shapes))[:-1]
        radii = jnp.split(HalfNormal(self.scale).value(hyper), cuts)
        return Weights(tuple(r[:, None] for r in radii), tuple(radii), self.scale)

    def weights(self, network: Network, position: Array) -> Weights:
        unscaled = super().weights(network, position)
        lengths = _lengths(network.unflatten(position))
        return unscaled._replace(
            matrices=tuple(m / n[:, None] for m, n in zip(unscaled.matrices, lengths, strict=True)),
            biases=tuple(b / n for b, n in zip(unscaled.biases, lengths, strict=True)),
        )

    def hyper_log_prob(self, network: Network, hyper: Array) -> Array:
        return jnp.sum(HalfNormal().log_prob(hyper))

    def draw_hyper(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return HalfNormal().draw(rng, (size, self.hyper_size(network)))

    def locate(self, network: Network, flat: Array) -> Array:
        weights = network.unflatten(flat + 1e-4)  # a unit of zeros has no direction
        lengths = _lengths(weights)
        gains = [
            (fan_in + 1) ** 0.5 / n for (_, fan_in), n in zip(network.shapes, lengths, strict=True)
        ]
        directions = weights._replace(
            matrices=tuple(m * g[:, None] for m, g in zip(weights.matrices, gains, strict=True)),
            biases=tuple(b * g for b, g in zip(weights.biases, gains, strict=True)),
        )
        radii = jnp.log(jnp.concatenate(lengths) / HalfNormal(self.scale).value(jnp.zeros(())))
        return jnp.concatenate([network.flatten(directions), radii])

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


def _lengths(weights: Weights) -> list[Array]:
    pairs = zip(weights.matrices, weights.biases, strict=True)
    return [jnp.sqrt(jnp.sum(matrix**2, axis=1) + bias**2) for matrix, bias in pairs]
