"""Compute special functions and log tail probabilities on any array back end.

JAX's incomplete gamma and beta functions underflow, and are slow or lack gradients with respect to
their shape parameters. The densities of the log of a gamma variable and of the logit of a beta
variable are log-concave. So the tail that leads away from the mode is integrated here by
Gauss-Legendre quadrature, and the other tail is its complement.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import scipy.special

from dubito.common.array_api import constant, is_jax, rsqrt, xp
from dubito.common.arrays import Tensor

MILLS_SCALE = 3.0
LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
_CUTOFF = 18.0  # A tail integral ends where the log density has fallen by this much.
_BISECTIONS = 7
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(24)
NEVER = -1e30  # This stands for log 0, since differences of -inf would be NaN.


def sigmoid(x: Tensor) -> Tensor:
    """Return the logistic function 1 / (1 + exp(-x)), computed without overflow."""
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


def between(low: float, high: float, logit: Tensor) -> Tensor:
    """Map a logit into the positive interval (low, high), as low (high / low)^sigmoid(logit)."""
    return low * (high / low) ** sigmoid(logit)


def log_of_positive(y: Tensor) -> Tensor:
    """Return log y where y is positive, and 0 elsewhere, which the caller must mask."""
    return xp.log(xp.where(y > 0, y, 1))


def log_softmax(x: Tensor, axis: int) -> Tensor:
    """Return x - log Σ exp(x) along an axis, computed without overflow."""
    shifted = x - constant(xp.max(x, axis=axis, keepdims=True))
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))


def log_normal_tail(z: Tensor) -> Tensor:
    """Return log Φ(-z) for z ≥ 0, where Φ is the standard normal distribution function."""
    return tail_by_series(z) if is_jax(z) else scipy.special.log_ndtr(-z)


def tail_by_series(z: Tensor, degree: int = 10) -> Tensor:
    """Return log Φ(-z) for z ≥ 0 from `mills_series`, by default to the precision of float32."""
    t, series = 1 / (1 + z / MILLS_SCALE), 0.0
    for coefficient in mills_series(degree):
        series = series * (2 * t - 1) + coefficient
    return xp.log(t * series) - z**2 / 2


@cache
def mills_series(degree: int = 10) -> list[float]:
    """Return the coefficients, highest power first, of a polynomial for the normal tail.

    With t = 1 / (1 + z / MILLS_SCALE), the scaled Mills ratio Φ(-z) exp(z² / 2) / t is smooth on
    all of (0, 1]. The polynomial is its Chebyshev interpolant in 2t - 1.
    """

    def smooth(u: Tensor) -> Tensor:
        t = (u + 1) / 2
        return scipy.special.erfcx(MILLS_SCALE * (1 / t - 1) / 2**0.5) / 2 / t

    fitted = np.polynomial.chebyshev.chebinterpolate(smooth, degree)
    return np.polynomial.chebyshev.cheb2poly(fitted)[::-1].tolist()


def bowl(x: Tensor) -> Tensor:
    """Return (exp x - 1 - x) / x², the scaled second-order remainder of the exponential series.

    It is ½ at 0. To keep it finite, x is capped at 50.
    """
    is_near = abs(x) < 0.05
    near, far = xp.where(is_near, x, 0), xp.where(is_near, 1, xp.minimum(x, 50.0))
    series = 1 / 2 + near * (1 / 6 + near * (1 / 24 + near * (1 / 120 + near / 720)))
    return xp.where(is_near, series, (xp.expm1(far) - far) / far**2)


def stirling_error(x: Tensor) -> Tensor:
    """Return the error of Stirling's formula, log Γ(x) - (x - ½) log x + x - log √(2π).

    Densities written with it avoid the cancellation of large terms, for which float32 lacks the
    precision (Loader, 2000).
    """
    if is_jax(x):
        return stirling_by_steps(x)
    small = np.minimum(x, 10.0)
    exact = scipy.special.gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_ROOT_TWO_PI
    return np.where(x < 10, exact, _stirling_series(np.maximum(x, 10.0)))


def stirling_by_steps(x: Tensor, steps: int = 2) -> Tensor:
    """Return `stirling_error` from its recurrence and the asymptotic series at x + steps.

    Two steps reach the precision of float32.
    """
    total = sum((x + k + 0.5) * xp.log1p(1 / (x + k)) for k in range(steps))
    return total - steps + _stirling_series(x + steps)


def _stirling_series(x: Tensor) -> Tensor:
    """Return the first four terms of the asymptotic series of `stirling_error`."""
    square = (1 / x) ** 2
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / x


class Tails(NamedTuple):
    """These are the logs of the distribution function and the survival function at a point y.

    Both are kept because neither can be recovered from the other when that one is close to 0.
    """

    lower: Tensor  # log P(Y ≤ y)
    upper: Tensor  # log P(Y > y)

    @classmethod
    def of(cls, tail: Tensor, is_upper: Tensor) -> "Tails":
        """Return both tails from the log of one, which is the upper tail where `is_upper`."""
        other = log_complement(tail)
        return cls(xp.where(is_upper, other, tail), xp.where(is_upper, tail, other))

    def mirrored(self) -> "Tails":
        """Return the two tails swapped, as for -Y at -y."""
        return Tails(self.upper, self.lower)

    def within(self, below: Tensor, above: Tensor = False) -> "Tails":
        """Return the tails made exact where y is `below` the support, or at or `above` its top."""
        lower = xp.where(below, NEVER, xp.where(above, 0, self.lower))
        return Tails(lower, xp.where(below, 0, xp.where(above, NEVER, self.upper)))


def log_complement(log_p: Tensor) -> Tensor:
    """Return log(1 - p) from log p, accurately at both ends."""
    near_one = xp.log(-xp.expm1(xp.clip(log_p, -1.0, -1e-15)))
    return xp.where(log_p > -1, near_one, xp.log1p(-xp.exp(xp.minimum(log_p, -1.0))))


def log_between(start: Tails, end: Tails) -> Tensor:
    """Return log P(start < Y ≤ end), from the smaller pair of tails to avoid cancellation."""
    is_upper = start.upper < end.lower
    near = xp.where(is_upper, start.upper, end.lower)
    far = xp.where(is_upper, end.upper, start.lower)
    return near + log_complement(far - near)


def mixed_tails(parts: Sequence[tuple[Tensor, Tails]]) -> Tails:
    """Return the tails of a mixture, from each component's weight and tails."""
    logs = [[xp.log(weight) + tail for tail in tails] for weight, tails in parts]
    return Tails(*(reduce(xp.logaddexp, side) for side in zip(*logs, strict=True)))


def normal_tails(z: Tensor) -> Tails:
    """Return the tails of the standard normal distribution at z."""
    return Tails.of(log_normal_tail(xp.where(z > 0, z, -z)), z > 0)


def log_gamma_density(w: Tensor, q: Tensor) -> Tensor:
    """Return the log density of W = log(q² G) / q at w, where G ~ Gamma(1 / q², 1).

    W tends to a standard normal variable as q tends to 0 (Prentice, 1974).
    """
    return -(w**2) * bowl(q * w) - LOG_ROOT_TWO_PI - stirling_error(1 / (q**2 + 1e-12))


def log_gamma_tails(w: Tensor, q: Tensor) -> Tails:
    """Return the tails at w of the log-gamma variable W that `log_gamma_density` defines."""
    sign, exponent = xp.where(w > 0, 1, -1), xp.minimum(q * w, 40.0)
    slope, curvature = sign * w * (1 + exponent * bowl(exponent)), xp.exp(exponent)
    tail = _log_tail_integral(
        lambda s: slope * s + curvature * s**2 * bowl(sign * q * s), slope, curvature
    )
    return Tails.of(log_gamma_density(w, q) + tail, w > 0)


def gamma_tails(log_ratio: Tensor, shape: Tensor) -> Tails:
    """Return the tails of a gamma distribution at exp(log_ratio) times its mean."""
    return log_gamma_tails(log_ratio * xp.sqrt(shape), rsqrt(shape))


def logit_beta_density(logit: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return the log density of logit(Y) at `logit`, where Y ~ Beta(a, b)."""
    total = a + b
    # These are log(y / E[Y]) and log((1 - y) / E[1 - Y]).
    ratios = (xp.log(total / shape) - xp.logaddexp(0, x) for shape, x in ((a, -logit), (b, logit)))
    term_a, term_b = (ratio**2 * bowl(ratio) for ratio in ratios)
    errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
    return 0.5 * xp.log(a * b / total) - LOG_ROOT_TWO_PI + errors - a * term_a - b * term_b


def beta_tails(logit: Tensor, a: Tensor, b: Tensor) -> Tails:
    """Return the tails of Beta(a, b) at the point that has the given logit."""
    is_upper = logit > xp.log(a / b)  # The upper tail of Y is the lower tail of 1 - Y.
    point, shape, total = xp.where(is_upper, -logit, logit), xp.where(is_upper, b, a), a + b
    log_p, log_q = -xp.logaddexp(0, -point), -xp.logaddexp(0, point)

    def drop(s: Tensor) -> Tensor:
        near = xp.log1p(xp.exp(log_p) * xp.expm1(-xp.minimum(s, 1.0)))
        return shape * s + total * xp.where(s < 1, near, xp.logaddexp(log_q, log_p - s))

    tail = _log_tail_integral(drop, shape - total * xp.exp(log_p), total * xp.exp(log_p + log_q))
    return Tails.of(logit_beta_density(logit, a, b) + tail, is_upper)


def _log_tail_integral(
    drop: Callable[[Tensor], Tensor], slope: Tensor, curvature: Tensor
) -> Tensor:
    """Return log ∫ exp(-drop(s)) ds over s > 0, for a convex function with drop(0) = 0.

    `slope` and `curvature` are its first two derivatives at 0. They give a first guess of where
    `drop` reaches `_CUTOFF`. Bisection on a log scale refines that limit of integration.
    """
    limit = constant(_CUTOFF / (xp.abs(slope) + xp.sqrt(_CUTOFF / 2 * curvature) + 1e-6))
    for step in range(_BISECTIONS):
        factor = 2.0 ** (4 / 2**step)
        limit = limit * xp.where(constant(drop(limit)) > _CUTOFF, 1 / factor, factor)
    # Squaring crowds the nodes at the start, where a slowly falling tail has its curvature.
    nodes = (1 + _ROOTS.reshape(-1, *[1] * limit.ndim)) / 2
    heights = xp.exp(-xp.maximum(drop(limit * nodes**2), 0))
    return xp.log(limit * xp.sum(_WEIGHTS.reshape(nodes.shape) * nodes * heights, axis=0))
