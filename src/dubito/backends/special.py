"""Special functions, for any back end."""

from functools import cache

import numpy as np
import scipy.special

from dubito.backends.arrays import constant, is_jax, xp
from dubito.common.arrays import Tensor

MILLS_SCALE = 3.0
LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))


def sigmoid(x: Tensor) -> Tensor:
    """The logistic function, free of overflow."""
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


def between(low: float, high: float, logit: Tensor) -> Tensor:
    """That share of the way from one positive number to another, on a logarithmic scale."""
    return low * (high / low) ** sigmoid(logit)


def log_of_positive(y: Tensor) -> Tensor:
    """A finite stand-in where y is not positive, for the caller to mask."""
    return xp.log(xp.where(y > 0, y, 1))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = x - constant(xp.max(x, axis=axis, keepdims=True))
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))


def log_normal_tail(z: Tensor) -> Tensor:
    """log Φ(-z), for z ≥ 0."""
    return tail_by_series(z) if is_jax(z) else scipy.special.log_ndtr(-z)


def tail_by_series(z: Tensor, degree: int = 10) -> Tensor:
    """The same, by default to the precision of float32."""
    t, series = 1 / (1 + z / MILLS_SCALE), 0.0
    for coefficient in mills_series(degree):
        series = series * (2 * t - 1) + coefficient
    return xp.log(t * series) - z**2 / 2


@cache
def mills_series(degree: int = 10) -> list[float]:
    """Φ(-z) exp(z² / 2) / t is smooth in t = 1 / (1 + z / scale) on all of (0, 1]."""

    def smooth(u: Tensor) -> Tensor:
        t = (u + 1) / 2
        return scipy.special.erfcx(MILLS_SCALE * (1 / t - 1) / 2**0.5) / 2 / t

    fitted = np.polynomial.chebyshev.chebinterpolate(smooth, degree)
    return np.polynomial.chebyshev.cheb2poly(fitted)[::-1].tolist()


def bowl(x: Tensor) -> Tensor:
    """(exp x - 1 - x) / x², which is ½ at 0. To stay finite, it grows no more beyond 50."""
    is_near = abs(x) < 0.05
    near, far = xp.where(is_near, x, 0), xp.where(is_near, 1, xp.minimum(x, 50.0))
    series = 1 / 2 + near * (1 / 6 + near * (1 / 24 + near * (1 / 120 + near / 720)))
    return xp.where(is_near, series, (xp.expm1(far) - far) / far**2)


def stirling_error(x: Tensor) -> Tensor:
    """log Γ(x) - (x - ½) log x + x - log √(2π).

    Densities written with it do not cancel large terms, which float32 could not afford
    (Loader, 2000).
    """
    if is_jax(x):
        return stirling_by_steps(x)
    small = np.minimum(x, 10.0)
    exact = scipy.special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_ROOT_TWO_PI
    return np.where(x < 10, exact, _stirling_series(np.maximum(x, 10.0)))


def stirling_by_steps(x: Tensor, steps: int = 2) -> Tensor:
    """The same by its recurrence, of which two steps reach the precision of float32."""
    total = sum((x + k + 0.5) * xp.log1p(1 / (x + k)) for k in range(steps))
    return total - steps + _stirling_series(x + steps)


def _stirling_series(x: Tensor) -> Tensor:
    square = (1 / x) ** 2
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / x
