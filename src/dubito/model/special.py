"""Functions for formulas that serve both libraries: JAX in float32, and NumPy in float64."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from dubito.common.arrays import Tensor

MILLS_SCALE = 3.0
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


def constant(x: Tensor) -> Tensor:
    """It passes no gradient."""
    return jax.lax.stop_gradient(x) if isinstance(x, jax.Array) else x


def log_normal_tail(z: Tensor) -> Tensor:
    """log Φ(-z), for z ≥ 0."""
    if not isinstance(z, jax.Array):
        return scipy.special.log_ndtr(-z)
    t, series = 1 / (1 + z / MILLS_SCALE), jnp.zeros(())
    for coefficient in mills_series():
        series = series * (2 * t - 1) + coefficient
    return jnp.log(t * series) - z**2 / 2


@cache
def mills_series() -> list[float]:
    """Φ(-z) exp(z² / 2) / t is smooth in t = 1 / (1 + z / scale) on all of (0, 1]."""

    def smooth(u: Tensor) -> Tensor:
        t = (u + 1) / 2
        return scipy.special.erfcx(MILLS_SCALE * (1 / t - 1) / 2**0.5) / 2 / t

    fitted = np.polynomial.chebyshev.chebinterpolate(smooth, 10)
    return np.polynomial.chebyshev.cheb2poly(fitted)[::-1].tolist()


def bowl(x: Tensor) -> Tensor:
    """(exp x - 1 - x) / x², which is ½ at 0. To stay finite, it grows no more beyond 50."""
    xp, is_near = namespace(x), abs(x) < 0.05
    near, far = xp.where(is_near, x, 0), xp.where(is_near, 1, xp.minimum(x, 50.0))
    series = 1 / 2 + near * (1 / 6 + near * (1 / 24 + near * (1 / 120 + near / 720)))
    return xp.where(is_near, series, (xp.expm1(far) - far) / far**2)


def stirling_error(x: Tensor) -> Tensor:
    """log Γ(x) - (x - ½) log x + x - log √(2π).

    Densities written with it do not cancel large terms, which float32 could not afford
    (Loader, 2000).
    """
    if isinstance(x, jax.Array):  # two steps of its recurrence reach the precision of float32
        steps = (x + 0.5) * jnp.log1p(1 / x) + (x + 1.5) * jnp.log1p(1 / (x + 1)) - 2
        return steps + _stirling_series(x + 2)
    small = np.minimum(x, 10.0)
    exact = scipy.special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_ROOT_TWO_PI
    return np.where(x < 10, exact, _stirling_series(np.maximum(x, 10.0)))


def _stirling_series(x: Tensor) -> Tensor:
    square = (1 / x) ** 2
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / x
