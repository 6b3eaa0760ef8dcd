"""Special functions for any back end, and both tails of a distribution as logarithms.

JAX's incomplete gamma and beta functions underflow, and are slow or lack gradients in their shapes.
Both densities are log-concave on a logarithmic scale, so here the tail that leads away from the
mode is integrated by Gauss-Legendre quadrature, and the other is its complement.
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
_DROP = 18.0  # nats, at which the integral is cut off
_HALVINGS = 7
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(24)
NEVER = -1e30  # stands for log 0, whose differences would be NaN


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


class Tails(NamedTuple):
    lower: Tensor  # log P(Y ≤ y)
    upper: Tensor  # log P(Y > y)

    @classmethod
    def of(cls, tail: Tensor, is_upper: Tensor) -> "Tails":
        other = log_complement(tail)
        return cls(xp.where(is_upper, other, tail), xp.where(is_upper, tail, other))

    def mirrored(self) -> "Tails":
        return Tails(self.upper, self.lower)

    def within(self, below: Tensor, above: Tensor = False) -> "Tails":
        """Given where y lies below all of the support, and where at its top or above."""
        lower = xp.where(below, NEVER, xp.where(above, 0, self.lower))
        return Tails(lower, xp.where(below, 0, xp.where(above, NEVER, self.upper)))


def log_complement(log_p: Tensor) -> Tensor:
    """log(1 - p)."""
    near_one = xp.log(-xp.expm1(xp.clip(log_p, -1.0, -1e-15)))
    return xp.where(log_p > -1, near_one, xp.log1p(-xp.exp(xp.minimum(log_p, -1.0))))


def log_between(start: Tails, end: Tails) -> Tensor:
    """log P(start < Y ≤ end), from whichever tails are the smaller."""
    is_upper = start.upper < end.lower
    near = xp.where(is_upper, start.upper, end.lower)
    far = xp.where(is_upper, end.upper, start.lower)
    return near + log_complement(far - near)


def mixed_tails(parts: Sequence[tuple[Tensor, Tails]]) -> Tails:
    """Of a mixture, from each part's share and tails."""
    logs = [[xp.log(share) + tail for tail in tails] for share, tails in parts]
    return Tails(*(reduce(xp.logaddexp, side) for side in zip(*logs, strict=True)))


def normal_tails(z: Tensor) -> Tails:
    return Tails.of(log_normal_tail(xp.where(z > 0, z, -z)), z > 0)


def log_gamma_density(w: Tensor, q: Tensor) -> Tensor:
    """Of w = log(q² G) / q, for G ~ Gamma(1/q²). It tends to N(0, 1) with q (Prentice, 1974)."""
    return -(w**2) * bowl(q * w) - LOG_ROOT_TWO_PI - stirling_error(1 / (q**2 + 1e-12))


def log_gamma_tails(w: Tensor, q: Tensor) -> Tails:
    sign, turned = xp.where(w > 0, 1, -1), xp.minimum(q * w, 40.0)
    slope, curvature = sign * w * (1 + turned * bowl(turned)), xp.exp(turned)
    tail = _outwards(lambda s: slope * s + curvature * s**2 * bowl(sign * q * s), slope, curvature)
    return Tails.of(log_gamma_density(w, q) + tail, w > 0)


def gamma_tails(log_ratio: Tensor, shape: Tensor) -> Tails:
    """At exp(log_ratio) times the mean."""
    return log_gamma_tails(log_ratio * xp.sqrt(shape), rsqrt(shape))


def logit_beta_density(logit: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Of the logit of a Beta(a, b) variable."""
    total = a + b
    gaps = (xp.log(total / own) - xp.logaddexp(0, at) for own, at in ((a, -logit), (b, logit)))
    of_a, of_b = (gap**2 * bowl(gap) for gap in gaps)
    errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
    return 0.5 * xp.log(a * b / total) - LOG_ROOT_TWO_PI + errors - a * of_a - b * of_b


def beta_tails(logit: Tensor, a: Tensor, b: Tensor) -> Tails:
    is_upper = logit > xp.log(a / b)  # that tail is the lower one of the mirror image
    at, own, total = xp.where(is_upper, -logit, logit), xp.where(is_upper, b, a), a + b
    log_share, log_rest = -xp.logaddexp(0, -at), -xp.logaddexp(0, at)

    def drop(s: Tensor) -> Tensor:
        near = xp.log1p(xp.exp(log_share) * xp.expm1(-xp.minimum(s, 1.0)))
        return own * s + total * xp.where(s < 1, near, xp.logaddexp(log_rest, log_share - s))

    tail = _outwards(drop, own - total * xp.exp(log_share), total * xp.exp(log_share + log_rest))
    return Tails.of(logit_beta_density(logit, a, b) + tail, is_upper)


def _outwards(drop: Callable[[Tensor], Tensor], slope: Tensor, curvature: Tensor) -> Tensor:
    """log ∫ exp(-drop(s)) ds over s > 0, for a convex drop that starts at 0 as given."""
    reach = constant(_DROP / (xp.abs(slope) + xp.sqrt(_DROP / 2 * curvature) + 1e-6))
    for step in range(_HALVINGS):
        factor = 2.0 ** (4 / 2**step)
        reach = reach * xp.where(constant(drop(reach)) > _DROP, 1 / factor, factor)
    # Squaring crowds the nodes at the start, where a slowly falling tail has its only bend.
    nodes = (1 + _ROOTS.reshape(-1, *[1] * reach.ndim)) / 2
    heights = xp.exp(-xp.maximum(drop(reach * nodes**2), 0))
    return xp.log(reach * xp.sum(_WEIGHTS.reshape(nodes.shape) * nodes * heights, axis=0))
