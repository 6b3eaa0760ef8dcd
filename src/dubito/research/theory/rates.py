"""Contraction rates, and the counts and bounds for a class of networks behind them.

Rates are asymptotic, and leave out a constant. Bounds are logarithms, so nothing overflows.

With `logs`, a rate has its theorem's power of log n. Kong and Kim's hold for any greater power.
"""

import math
from collections.abc import Iterable

from dubito.common import checks
from dubito.core.architectures.base import Size
from dubito.core.architectures.besov import check_embedding
from dubito.core.architectures.holder import as_pairs


def exponent(dim: int, smoothness: float) -> float:
    checks.whole("dim", dim)
    checks.positive("smoothness", smoothness)
    return smoothness / (2 * smoothness + dim)


def rate(
    n: float, dim: int, smoothness: float, *, logs: bool = False, adaptive: bool = False
) -> float:
    """n^(-β / (2β + d)), for a β-Hölder function (Kong and Kim, Theorems 2 and 3).

    `logs` multiplies it by (log n)², or by (log n)^2.5 if the width is `adaptive` (Theorem 5).
    """
    checks.positive("n", n)
    return float(n ** -exponent(dim, smoothness)) * _log_factor(n, 2.5 if adaptive else 2, logs)


def _log_factor(n: float, power: float, logs: bool) -> float:
    if logs and n <= 1:
        raise ValueError(f"A rate with its power of log n needs n above 1, not {n!r}.")
    return float(math.log(n) ** power) if logs else 1.0


def hardest_pair(pairs: Iterable[tuple[float, int]]) -> tuple[float, int]:
    return min(as_pairs(pairs), key=lambda pair: pair[0] / pair[1])


def compositional_rate(
    n: float, pairs: Iterable[tuple[float, int]], *, logs: bool = False, adaptive: bool = False
) -> float:
    """The slowest rate among a composition's (smoothness, dimension) pairs (Theorem 4)."""
    smoothness, dim = hardest_pair(pairs)
    return rate(n, dim, smoothness, logs=logs, adaptive=adaptive)


def besov_rate(n: float, dim: int, s: float, p: float = math.inf, *, logs: bool = False) -> float:
    """n^(-s / (2s + d)) on B^s_{p,q} with s > d (1/p - 1/2) (Lee and Lee, Theorem 1).

    `logs` multiplies it by (log n)^1.5.
    """
    found = rate(n, dim, s) * _log_factor(n, 1.5, logs)
    if p != math.inf:
        checks.positive("p", p)
    check_embedding(s, p, dim)
    return found


def rows_to_halve(dim: int, smoothness: float) -> float:
    """How many times more rows halve the error: 2^((2β + d) / β). Past a float's range, inf."""
    doublings = 1 / exponent(dim, smoothness)
    return float(2**doublings) if doublings < 1024 else math.inf


def parameter_count(dim: int, depth: int, width: int) -> int:
    """The weights and biases of `depth` hidden layers of one width, with one output."""
    for name, value in (("dim", dim), ("depth", depth), ("width", width)):
        checks.whole(name, value)
    return Size(int(dim), int(depth), int(width)).parameters


def log_covering_number(
    epsilon: float, layers: int, width: int, nonzero: int, bound: float, radius: float = 0.0
) -> float:
    """Lee and Lee's Lemma 4: (S + 1) log(2 L (B ∨ 1)^L (W + 1)^(2L) / ε), in the sup norm.

    `layers` is their L, which counts the affine maps: one more than the hidden layers. With a
    `radius` a, the parameters outside the S may be as large as a (Lemma 5). The bound is the same,
    and needs ε ≥ 2 a L (B ∨ 1)^(L - 1) (W + 1)^L.
    """
    checks.positive("epsilon", epsilon)
    checks.positive("bound", bound)
    checks.whole("layers", layers, least=3)
    checks.whole("width", width, least=3)
    checks.whole("nonzero", nonzero)
    log_bound, log_width = math.log(max(bound, 1)), math.log(width + 1)
    if radius != 0:
        checks.positive("radius", radius)
        growth = math.log(2 * layers) + (layers - 1) * log_bound + layers * log_width
        if math.log(radius) + growth > math.log(epsilon):
            raise ValueError(
                f"Lemma 5 needs a radius of at most exp({math.log(epsilon) - growth:.1f}) at this "
                f"epsilon, not {radius:g}. Lower the radius, or raise epsilon."
            )
    inside = math.log(2 * layers) - math.log(epsilon) + layers * (log_bound + 2 * log_width)
    return (nonzero + 1) * inside


def log_lipschitz(dim: int, depth: int, width: int, bound: float, half_width: float = 1.0) -> float:
    """Kong and Kim's Lemma B.1: log(a (d + 1) (r + 1)^L B^L (L + 1)).

    When parameters within ±B move by δ, the function on [-a, a]^d moves by at most δ times the
    exponential of this. The proof takes a and B to be at least 1, so smaller ones count as 1.
    """
    parameter_count(dim, depth, width)
    checks.positive("bound", bound)
    checks.positive("half_width", half_width)
    growth = depth * (math.log(width + 1) + math.log(max(bound, 1)))
    return math.log(max(half_width, 1) * (dim + 1) * (depth + 1)) + growth
