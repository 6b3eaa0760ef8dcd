"""Functions for formulas that serve both libraries: JAX in float32, and NumPy in float64."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from dubito.common.arrays import Tensor

LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))


def namespace(*arrays: Tensor) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise `numpy`."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def special(*arrays: Tensor) -> Any:
    """The same for `scipy.special`."""
    return jax.scipy.special if namespace(*arrays) is jnp else scipy.special


def rsqrt(x: Tensor) -> Tensor:
    return jax.lax.rsqrt(x) if isinstance(x, jax.Array) else 1 / np.sqrt(x)


def sigmoid(x: Tensor) -> Tensor:
    """The logistic function, free of overflow."""
    return 0.5 + 0.5 * namespace(x).tanh(0.5 * x)


def log_of_positive(y: Tensor) -> Tensor:
    """A finite stand-in where y is not positive, for the caller to mask."""
    xp = namespace(y)
    return xp.log(xp.where(y > 0, y, 1))


def stirling_error(x: Tensor) -> Tensor:
    """log Γ(x) - (x - ½) log x + x - log √(2π).

    Densities written with it do not cancel large terms, which float32 could not afford
    (Loader, 2000).
    """
    xp = namespace(x)
    small, inverse = xp.minimum(x, 10.0), 1 / xp.maximum(x, 10.0)
    exact = special(x).gammaln(small) - (small - 0.5) * xp.log(small) + small - LOG_ROOT_TWO_PI
    square = inverse**2
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return xp.where(x < 10, exact, series)
