"""A user's own prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dubito.backends.arrays import xp
from dubito.common.arrays import Floats, Tensor
from dubito.core.priors.assumptions import Assumption
from dubito.core.priors.base import Prior
from dubito.core.terms.network import Network, Weights


@dataclass(frozen=True)
class Independent(Prior):
    """Each weight and bias has the density exp(log_density(w)), up to a constant.

    `log_density` takes one weight and is written in `jax.numpy`. `sample(rng, shape)`, given a
    NumPy generator, draws from it; only `prior_predictive` needs that. A model file keeps the
    posterior's draws but neither function.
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

    def check(self, network: Network) -> None:
        if self.log_density is None:
            raise ValueError(
                "A model file does not keep a prior's own function. To fit again, give it anew: "
                "set_params(prior=priors.Independent(log_density))."
            )

    def weights(self, network: Network, position: Tensor) -> Weights:
        return network.unflatten(position)

    def log_prob(self, network: Network, position: Tensor) -> Tensor:
        assert self.log_density is not None
        return xp.sum(position.__array_namespace__().vectorize(self.log_density)(position))

    def locate(self, network: Network, flat: Tensor) -> Tensor:
        return flat

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        if self.sample is None:
            raise ValueError("To draw from this prior, give Independent a sample(rng, shape) too.")
        return np.reshape(self.sample(rng, (size, network.size)), (size, network.size))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(None, "it holds if the density is bounded below on bounded intervals")
