"""The multivariate Gaussian prior (Kong and Kim, Example 3)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Tensor
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import Prior, standard_normal
from dubito.model.terms.network import Network, Weights


@dataclass(frozen=True, eq=False)
class MultivariateGaussian(Prior):
    """The prior N(mean, diag(diagonal) + factor factorᵀ) on the vector of all weights.

    The vector runs layer by layer: the (out, in) matrix by rows, and then the biases.

    Parameters
    ----------
    mean : float or array of shape (parameters,), default=0.0
        The prior mean.
    diagonal : float or array of shape (parameters,), default=1.0
        The variances of the independent part.
    factor : array of shape (parameters, rank), optional
        The loadings of the correlated part. For a full covariance, give its Cholesky factor and a
        diagonal of 0.

    Examples
    --------
    >>> from dubito import BNNRegressor, priors
    >>> model = BNNRegressor(prior=priors.MultivariateGaussian(diagonal=0.25))
    """

    mean: Any = 0.0
    diagonal: Any = 1.0
    factor: Any = None

    def __post_init__(self) -> None:
        for name, most in (("mean", 1), ("diagonal", 1), ("factor", 2)):
            value = getattr(self, name)
            if value is None and name != "mean":
                continue
            array = np.array(value, float)
            if array.ndim not in ((2,) if most == 2 else (0, 1)) or not np.isfinite(array).all():
                shape = "a matrix" if most == 2 else "a number or a vector"
                raise ValueError(f"MultivariateGaussian's {name} must be finite, and {shape}.")
            array.flags.writeable = False
            object.__setattr__(self, name, array if array.ndim else float(array))
        if self.diagonal is None:
            object.__setattr__(self, "diagonal", 0.0)
        least = np.min(self.diagonal)
        if least < 0 or (least == 0 and not self._has_full_factor()):
            raise ValueError(
                "MultivariateGaussian's diagonal must be positive, or 0 with a full-rank factor."
            )

    def _has_full_factor(self) -> bool:
        return self.factor is not None and np.linalg.matrix_rank(self.factor) == len(self.factor)

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        parts = (self.mean, self.diagonal, () if self.factor is None else self.factor)
        return tuple((np.shape(part), np.asarray(part).tobytes()) for part in parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MultivariateGaussian) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def text(self) -> str:
        plain = self.factor is None and np.ndim(self.mean) == np.ndim(self.diagonal) == 0
        return super().text() if plain else self.label()

    def check(self, network: Network) -> None:
        for name, value in self.arguments().items():
            if np.ndim(value) and len(value) != network.size:
                raise ValueError(
                    f"MultivariateGaussian's {name} has length {len(value):,}, and the network "
                    f"has {network.size:,} weights and biases (its layers are {network.shapes}, "
                    "as (out, in)). Give one entry for each."
                )

    def _sd_and_factor(self, size: int) -> tuple[Floats, Floats]:
        """Return the sd of the diagonal part and the factor, as used in sampling.

        A factor of full rank takes the diagonal in, which keeps the position free of redundancy.
        """
        variances = np.broadcast_to(self.diagonal, size)
        if self.factor is None:
            return np.sqrt(variances), np.zeros((size, 0))
        if self.factor.shape[1] < size:
            return np.sqrt(variances), self.factor
        return np.zeros(0), np.linalg.cholesky(np.diag(variances) + self.factor @ self.factor.T)

    def size(self, network: Network) -> int:
        sd, factor = self._sd_and_factor(network.size)
        return len(sd) + factor.shape[1]

    def weights(self, network: Network, position: Tensor) -> Weights:
        sd, factor = self._sd_and_factor(network.size)
        independent, shared = xp.split(position, [len(sd)])
        return network.unflatten(self.mean + (independent * sd if len(sd) else 0) + factor @ shared)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        return standard_normal(position)

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        """Return the position of least norm with these weights, by the Woodbury identity."""
        sd, factor = self._sd_and_factor(network.size)
        offset = flat - self.mean
        if not len(sd):
            return np.linalg.inv(factor) @ offset
        scaled = factor.T / sd**2
        shared = np.linalg.solve(np.eye(len(scaled)) + scaled @ factor, scaled) @ offset
        return xp.concatenate([(offset - factor @ shared) / sd, shared])

    def start_center(self, network: Network) -> Tensor | float:
        return self.mean

    def start_scales(self, network: Network) -> Tensor:
        shared = 0 if self.factor is None else np.sum(self.factor**2, axis=1)
        return xp.minimum(super().start_scales(network), np.sqrt(self.diagonal + shared))

    def unit_coordinates(self, network: Network) -> list[tuple[int, int]]:
        self._refuse_sampled_width()

    def _assumption(self, kappa: float) -> Assumption:
        singular = np.zeros(1) if self.factor is None else np.linalg.svd(self.factor)[1]
        least = np.min(self.diagonal) + (singular.min() ** 2 if self._has_full_factor() else 0)
        largest = np.max(self.diagonal) + singular.max() ** 2
        distance = kappa + np.max(np.abs(self.mean))
        log_delta = float(-0.5 * np.log(2 * np.pi * largest) - distance**2 / (2 * least))
        return Assumption(True, "the mean and the eigenvalues are bounded (Example 3)", log_delta)
