"""A user's own prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Floats
from dubito.model.network import Network, Weights
from dubito.model.priors.assumptions import Assumption
from dubito.model.priors.base import Prior


@dataclass(frozen=True)
class Independent(Prior):
    """Each weight and bias has the density exp(log_density(w)), up to a constant.

    `log_density` takes one weight and is written in `jax.numpy`. `sample(rng, shape)`, given a
    NumPy generator, draws from it; only `prior_predictive` needs that. A model file keeps the
    posterior's draws but neither function.
    """

    log_density: Callable[[Array], Array] | None
    sample: Callable[[np.random.Generator, tuple[int, ...]], Any] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (value is None or callable(value)):
                raise ValueError(f"Independent's {name} must be a function, given in Python.")

    def arguments(self) -> dict[str, Any]:
        return dict.fromkeys(super().arguments())

    def identity(self) -> object:
        assert self.log_density is not None
        return np.asarray(jax.vmap(self.log_density)(jnp.linspace(-3, 3, 15)))

    def text(self) -> str:
        return self.label()

    def check(self, network: Network) -> None:
        if self.log_density is None:
            raise ValueError(
                "A model file does not keep a prior's own function. To fit again, give it anew: "
                "set_params(prior=priors.Independent(log_density))."
            )
        try:
            value = jax.jit(self.log_density)(jnp.float32(0.01))
        except TypeError as error:
            raise ValueError(
                "The prior's log_density must take one weight and be written in jax.numpy. "
                f"It raised {type(error).__name__}."
            ) from error
        if not np.isfinite(value).all():
            raise ValueError("The prior's log_density must be finite near 0, where chains start.")

    def weights(self, network: Network, position: Array) -> Weights:
        return network.unflatten(position)

    def log_prob(self, network: Network, position: Array) -> Array:
        assert self.log_density is not None
        return jnp.sum(jax.vmap(self.log_density)(position))

    def locate(self, network: Network, flat: Array) -> Array:
        return flat

    def draw(self, network: Network, rng: np.random.Generator, size: int) -> Floats:
        if self.sample is None:
            raise ValueError("To draw from this prior, give Independent a sample(rng, shape) too.")
        return np.reshape(self.sample(rng, (size, network.size)), (size, network.size))

    def _assumption(self, kappa: float) -> Assumption:
        return Assumption(None, "it holds if the density is bounded below on bounded intervals")
