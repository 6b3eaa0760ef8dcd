"""Priors that are Gaussian given some learned scales."""

from abc import abstractmethod
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import scipy
from scipy import special

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Tensor
from dubito.model.priors import scales
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import Prior
from dubito.model.priors.scales import HalfNormal, LogNormal, ScalePrior, Scaling
from dubito.model.terms.network import Network, Weights


@dataclass(frozen=True)
class ScaledGaussian(Prior):
    """A prior in non-centred form: weight = sd(hyperparameters) · z, with z ~ N(0, 1)."""

    @abstractmethod
    def scaling(self, network: Network) -> Scaling:
        """Return the scales, and their runs: each layer's matrix, and then its biases."""

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(
            True,
            "the scales have enough prior mass on a range where the weights meet it (Example 2)",
        )

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def size(self, network: Network) -> int:
        return self.scaling(network).size

    def weights(self, network: Network, position: Tensor) -> Weights:
        return network.unflatten(self.scaling(network).values(position))

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return self.scaling(network).log_prob(position)

    def draw_positions(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return self.scaling(network).draw(rng, size)

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        return self.flat(network, self.draw_positions(network, rng, size))

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        return xp.pad(flat / self.typical_scales(network), (0, self.size(network) - network.size))

    def typical_scales(self, network: Network) -> Floats:
        """Return each weight's sd when every learned scale is at its typical value."""
        scaling = self.scaling(network)
        return scaling.steps(np.zeros(len(scaling.scales)))


@dataclass(frozen=True)
class Hierarchical(ScaledGaussian):
    """A Gaussian prior with learned scales for layers and inputs (Kong and Kim, Example 2).

    Parameters
    ----------
    scale_prior : ScalePrior or str, default=LogNormal(0.5, 1.0)
        The prior on σ_l, where the weights and biases of layer l are N(0, σ_l²).
    per_input : bool, default=True
        Whether the weights that leave input j are multiplied by λ_j, where log λ_j ~ N(0, 0.7²).
        This is automatic relevance determination.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Hierarchical(priors.HalfNormal(1.0)))
    """

    scale_prior: ScalePrior = LogNormal(0.5, 1.0)
    per_input: bool = True
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale_prior", scales.SCALE_PRIORS.resolve(self.scale_prior))
        checks.flag("per_input", self.per_input)
        checks.flag("fan_in", self.fan_in)

    def scaling(self, network: Network) -> Scaling:
        scaling = Scaling()
        layers = scaling.add(self.scale_prior, len(network.shapes))
        inputs = scaling.add(scales.INPUT_SCALE, network.inputs * self.per_input)
        for layer, shape in zip(layers, network.shapes, strict=True):
            each = () if layer else inputs
            scaling.add_matrix(shape, shape[1] ** (-0.5 * self.fan_in), layer, each=each)
            scaling.add_matrix((1, shape[0]), 1.0, layer)
        return scaling

    def _assumption(self, kappa: float) -> Assumption:
        if self.fan_in and self.scale_prior.bounded:
            return Assumption(False, "a bounded scale cannot make up for fan_in in a wide network")
        return super()._assumption(kappa)


@dataclass(frozen=True)
class Horseshoe(ScaledGaussian):
    """The group horseshoe prior (Louizos et al., 2017; Ghosh et al., 2019).

    A weight of layer l that leaves input or unit j is N(0, τ_l² λ_j²), and a bias is N(0, τ_l²).
    The local scale λ_j is standard half-Cauchy. A small λ_j switches a whole input or unit off.

    Parameters
    ----------
    scale : float, default=1.0
        The scale of the half-Cauchy prior on τ_l.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Horseshoe(scale=0.5))
    """

    scale: float = 1.0
    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.positive("Horseshoe's scale", self.scale)
        checks.flag("fan_in", self.fan_in)

    def scaling(self, network: Network) -> Scaling:
        scaling = Scaling()
        for shape in network.shapes:
            layer, each = scaling.add(_HalfCauchy(self.scale)), scaling.add(_HalfCauchy(), shape[1])
            scaling.add_matrix(shape, shape[1] ** (-0.5 * self.fan_in), layer, each=each)
            scaling.add_matrix((1, shape[0]), 1.0, layer)
        return scaling

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        ends = accumulate((1 + fan_in for _, fan_in in network.shapes[:-1]), initial=network.size)
        return [(layer, end + 1) for layer, end in enumerate(list(ends)[1:])]


@dataclass(frozen=True)
class _HalfCauchy(ScalePrior):
    """The prior σ ~ |Cauchy(0, scale)|, sampled as u = log(σ / scale)."""

    scale: float = 1.0

    def value(self, u: Tensor) -> Tensor:
        return self.scale * xp.exp(u)

    def log_prob(self, u: Tensor) -> Tensor:
        return -xp.logaddexp(u, -u)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return np.log(np.abs(rng.standard_cauchy(shape)))


@dataclass(frozen=True)
class Radial(ScaledGaussian):
    """The radial-directional prior (Oh et al., 2020; Farquhar et al., 2020).

    The vector of a unit's incoming weights and bias has a uniform direction and a half-normal
    length. The direction is that of a standard normal vector, whose length has no effect.

    Parameters
    ----------
    scale : float, default=1.0
        The length is |N(0, scale²)|.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Radial(scale=2.0))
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
        weights = network.unflatten(flat + 1e-4)  # A zero vector would have no direction.
        lengths = _lengths(weights)
        sizes = [
            n / (shape[1] + 1) ** 0.5 for shape, n in zip(network.shapes, lengths, strict=True)
        ]
        radii = xp.log(xp.concatenate(lengths) / HalfNormal(self.scale).value(0.0))
        return xp.concatenate([network.flatten(_divided(weights, sizes)), radii])

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        self._refuse_sampled_width()

    def _assumption(self, kappa: float) -> Assumption:
        # The density of a unit with m parameters is least at a corner of the cube, at κ√m.
        m = np.unique(np.geomspace(2, 1e9, 400).round())
        radius = kappa * np.sqrt(m)
        log_sphere = np.log(2) + m / 2 * np.log(np.pi) - special.gammaln(m / 2)
        of_radius = scipy.stats.halfnorm.logpdf(radius, scale=self.scale)
        log_density = of_radius - log_sphere - (m - 1) * np.log(radius)
        reason = "the density at a corner of the cube falls only exponentially with the width"
        return Assumption(True, reason, float(np.min(log_density / m)))


def _lengths(weights: Weights) -> list[Tensor]:
    pairs = zip(weights.matrices, weights.biases, strict=True)
    return [xp.sqrt(xp.sum(matrix**2, axis=-1) + bias**2) for matrix, bias in pairs]


def _divided(weights: Weights, sizes: list[Tensor]) -> Weights:
    matrices = (
        matrix / size[..., None] for matrix, size in zip(weights.matrices, sizes, strict=True)
    )
    return Weights(tuple(matrices), tuple(map(xp.divide, weights.biases, sizes)))
