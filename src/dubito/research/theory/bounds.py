"""Counts and bounds for a class of networks. The bounds are logarithms, so nothing overflows."""

import math

from dubito.common import checks
from dubito.core.architectures.base import Size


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
