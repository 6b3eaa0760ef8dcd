"""Priors under which all weights and biases are independent (Kong and Kim, Example 1)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from dubito.common import checks
from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Tensor
from dubito.model.priors.assumptions import UNIMODAL, Assumption
from dubito.model.priors.base import LogMarginal, Prior, fan_in_factor, standard_normal
from dubito.model.priors.quantiles import SCORES, tabulate
from dubito.model.terms.network import Network, Weights


@dataclass(frozen=True)
class Elementwise(Prior):
    """A prior of i.i.d. weights. With `fan_in`, weights, but not biases, are divided by √fan-in."""

    fan_in: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        checks.flag("fan_in", self.fan_in)
        for name, value in self.arguments().items():
            if name != "fan_in":
                checks.positive(f"{type(self).__name__}'s {name}", value)

    @abstractmethod
    def _distribution(self) -> Any:
        """Return SciPy's frozen distribution of one weight."""

    @abstractmethod
    def _weight(self, z: Tensor) -> Tensor:
        """Map a sampled coordinate to its weight."""

    @abstractmethod
    def _coordinate(self, weight: Tensor) -> Tensor:
        """Map a weight to its sampled coordinate."""

    def weights(self, network: Network, position: Tensor) -> Weights:
        return network.unflatten(self._weight(position) * fan_in_factor(network, self.fan_in))

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        return self._coordinate(flat / fan_in_factor(network, self.fan_in))

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        draws = self._distribution().rvs((size, network.size), random_state=rng)
        return draws * np.asarray(fan_in_factor(network, self.fan_in))

    def log_marginal(self, weight: float) -> LogMarginal | None:
        return None if self.fan_in else LogMarginal(*map(float, self._log_marginal(weight)))

    def _log_marginal(self, weight: float) -> tuple[float, float]:
        distribution = self._distribution()
        return distribution.logpdf(weight), distribution.logsf(weight) + np.log(2)

    def _assumption(self, kappa: float) -> Assumption:
        if self.fan_in:
            return Assumption(
                False,
                "with fan_in the density at kappa shrinks as the network widens; "
                "a learned scale for each layer (Hierarchical) restores the assumption",
            )
        return Assumption(True, UNIMODAL, float(self._distribution().logpdf(kappa)))


@dataclass(frozen=True)
class Scaled(Elementwise):
    """A scale family, sampled as z = weight / scale."""

    scale: float = 1.0

    def _weight(self, z: Tensor) -> Tensor:
        return self.scale * z

    def _coordinate(self, weight: Tensor) -> Tensor:
        return weight / self.scale


@dataclass(frozen=True)
class Gaussian(Scaled):
    """The prior under which all weights and biases are independent N(0, scale²).

    Parameters
    ----------
    scale : float, default=1.0
        The standard deviation.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Gaussian(scale=0.5))
    """

    def _distribution(self) -> Any:
        return scipy.stats.norm(scale=self.scale)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size


@dataclass(frozen=True)
class Laplace(Scaled):
    """The prior under which each weight and bias has the density exp(-|w| / scale) / (2 scale).

    Parameters
    ----------
    scale : float, default=1.0
        The mean absolute weight.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Laplace(scale=0.5))
    """

    def _distribution(self) -> Any:
        return scipy.stats.laplace(scale=self.scale)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return -xp.sum(xp.abs(position))

    def _log_marginal(self, weight: float) -> tuple[float, float]:
        return -weight / self.scale - np.log(2 * self.scale), -weight / self.scale


@dataclass(frozen=True)
class HeavyTailed(Elementwise):
    """A Student's t prior, sampled as sinh(z) so that its tails in z are exponential."""

    @abstractmethod
    def _parameters(self) -> tuple[float, float]:
        """Return the degrees of freedom and the scale."""

    def _distribution(self) -> Any:
        df, scale = self._parameters()
        return scipy.stats.t(df, scale=scale)

    def _weight(self, z: Tensor) -> Tensor:
        return self._parameters()[1] * xp.sinh(z)

    def _coordinate(self, weight: Tensor) -> Tensor:
        return xp.arcsinh(weight / self._parameters()[1])

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        df, square = self._parameters()[0], xp.sinh(position) ** 2
        return 0.5 * xp.sum(xp.log1p(square) - (df + 1) * xp.log1p(square / df))


@dataclass(frozen=True)
class StudentT(HeavyTailed):
    """The prior under which each weight and bias is `scale` times a Student's t variable.

    Parameters
    ----------
    df : float, default=4.0
        The degrees of freedom.
    scale : float, default=1.0
        The scale.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.StudentT(df=3))
    """

    df: float = 4.0
    scale: float = 1.0

    def _parameters(self) -> tuple[float, float]:
        return self.df, self.scale


@dataclass(frozen=True)
class Cauchy(HeavyTailed):
    """The prior under which each weight and bias has the density scale / (π (scale² + w²)).

    Parameters
    ----------
    scale : float, default=1.0
        The median absolute weight.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Cauchy(scale=0.3))
    """

    scale: float = 1.0

    def _parameters(self) -> tuple[float, float]:
        return 1.0, self.scale


@dataclass(frozen=True)
class Uniform(Elementwise):
    """The prior under which each weight and bias is uniform on [-bound, bound].

    Parameters
    ----------
    bound : float, default=1.0
        The largest absolute weight.
    fan_in : bool, default=False
        Whether weights, but not biases, are divided by √fan-in.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Uniform(bound=2.0))
    """

    bound: float = 1.0

    def _distribution(self) -> Any:
        return scipy.stats.uniform(-self.bound, 2 * self.bound)

    def _weight(self, z: Tensor) -> Tensor:
        return self.bound * xp.tanh(z)

    def _coordinate(self, weight: Tensor) -> Tensor:
        return xp.arctanh(xp.clip(weight / self.bound, -0.999, 0.999))

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return -2 * xp.sum(xp.logaddexp(position, -position))

    def start_scales(self, network: Network) -> Tensor:
        largest = self.bound / 2 * fan_in_factor(network, self.fan_in)
        return xp.minimum(super().start_scales(network), largest)

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(
            False, f"the density is zero beyond {self.bound:g}, and it must be positive everywhere"
        )


@dataclass(frozen=True)
class Independent(Prior):
    """A custom prior, under which each weight and bias has a density that you supply.

    A weight is sampled as the density's quantile at Φ(z), with z ~ N(0, 1). So the density may be
    asymmetric, bounded or have a cusp. A model file keeps the posterior draws, but neither
    function.

    Parameters
    ----------
    log_density : callable
        The log density of one weight, up to a constant, written in `jax.numpy`. The density must
        have a finite integral.
    sample : callable, optional
        `sample(rng, shape)` draws from the density, given a NumPy generator. Only
        `prior_predictive` uses it, in place of the tabulated quantiles.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.Independent(lambda w: -(w**4)))
    """

    log_density: Callable[[Tensor], Tensor] | None
    sample: Callable[[np.random.Generator, tuple[int, ...]], Any] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (value is None or callable(value)):
                raise ValueError(f"Independent's {name} must be a function, given in Python.")

    def arguments(self) -> dict[str, Any]:
        return dict.fromkeys(super().arguments())

    def identity(self) -> object:
        assert self.log_density is not None
        return [float(self.log_density(weight)) for weight in np.linspace(-3, 3, 15)]

    def text(self) -> str:
        return self.label()

    @cached_property
    def _quantiles(self) -> Floats:
        if self.log_density is None:
            raise ValueError(
                "A model file does not keep a prior's own function. To fit again, give it anew: "
                "set_params(prior=priors.Independent(log_density))."
            )
        return tabulate(self.log_density).astype(np.float32)

    def check(self, network: Network) -> None:
        _ = self._quantiles  # The tabulation refuses a density that cannot be sampled.

    def weights(self, network: Network, position: Tensor) -> Weights:
        knots, step, middle = self._quantiles, float(SCORES[1] - SCORES[0]), len(SCORES) // 2
        steps = xp.clip(xp.floor(position / step), -middle, middle - 1)
        index = steps.astype(int) + middle
        rise = (position / step - steps) * xp.take(np.diff(knots), index)
        return network.unflatten(xp.take(knots, index) + rise)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def normal_coordinates(self, network: Network) -> int:
        return network.size

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        return xp.interp(flat, self._quantiles, SCORES)

    def warm_log_prob(self, network: Network, flat: Tensor) -> Tensor:
        """Return the log density of the coordinates, with a penalty beyond the table's ends."""
        knots = self._quantiles
        spread = float(np.ptp(np.interp([-1, 1], SCORES, knots))) / 2
        beyond = flat - xp.clip(flat, knots[0], knots[-1])
        return standard_normal(self.locate(network, flat) + beyond / spread)

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        if self.sample is None:
            return self.flat(network, self.draw_positions(network, rng, size))
        return np.reshape(self.sample(rng, (size, network.size)), (size, network.size))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(None, "it holds if the density is bounded below on bounded intervals")
