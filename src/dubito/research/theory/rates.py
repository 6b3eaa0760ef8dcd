"""Contraction rates. They are asymptotic, and leave out a constant.

With `logs`, a rate has its theorem's power of log n. Kong and Kim's hold for any greater power.
"""

import math
from collections.abc import Iterable

from dubito.common import checks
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
