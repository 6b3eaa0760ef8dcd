"""What the theory gives: contraction rates, counts and bounds, and their outlook for a table.

Rates are asymptotic, and leave out a constant. Bounds are logarithms, so nothing overflows.
With `logs`, a rate has its theorem's power of log n. Kong and Kim's hold for any greater power.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, NamedTuple

from dubito.architectures import Compositional, Holder
from dubito.common import checks
from dubito.model.architectures.base import MOST_PARAMETERS, Size
from dubito.model.architectures.besov import Besov, check_embedding, log_error, log_spike_radius
from dubito.model.architectures.holder import as_pairs
from dubito.model.priors.base import Prior
from dubito.model.registries import PRIORS

_LEAST_TAIL_CONSTANT = 4.0
_LEAST_SHARE = 0.9  # of S/T: the η of equation 44, which is near 1
CAVEAT = (
    "Rates are asymptotic, with unknown constants and a power of log n left out. They compare "
    "one table size with another, and are no guarantee of any error."
)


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


class Condition(NamedTuple):
    """`value` and `limit` are logarithms."""

    name: str
    holds: bool
    value: float
    limit: float
    statement: str


def check_shrinkage(prior: Prior | str, n: int, dim: int, architecture: Besov) -> list[Condition]:
    """Check a prior of independent weights at the sizes of a `Besov` with a known smoothness.

    Lee and Lee's Theorem 3 is about sequences of priors, so each limit is read at this n with its
    constant at 1. The conditions are deduced from the proof in the paper's supplement, section C.6.
    """
    prior = PRIORS.resolve(prior)
    if not isinstance(architecture, Besov) or architecture.s is None:
        raise ValueError("Theorem 3 is for a known smoothness. Give an architectures.Besov(s).")
    size = architecture.size(n, dim)
    assert size.nonzero is not None
    assert size.bound is not None
    log_epsilon = log_error(n, dim, architecture.s)
    spike, edge = map(
        prior.log_marginal, (math.exp(log_spike_radius(size, log_epsilon)), size.bound)
    )
    if spike is None or edge is None:
        raise ValueError(
            f"Theorem 3 is for weights that are independent, with one density, and {prior.text()} "
            "is not of that kind. Try 'gaussian_mixture' or 'laplace'."
        )
    log_share = min(0.0, math.log(size.nonzero) - math.log(size.parameters))
    tail, height = -_LEAST_TAIL_CONSTANT * n * math.exp(2 * log_epsilon), -(math.log(n) ** 2)
    low, high = log_share + math.log(_LEAST_SHARE), log_share + tail / size.nonzero
    between = f"P(|θ| > a) lies between {_LEAST_SHARE} S/T and (S/T) exp(-4 n ε² / S)"
    at_edge = "the density at B is above exp(-(log n)²)"
    return [
        Condition("spike", low <= spike.tail <= high, spike.tail, high, between),
        Condition("tail", edge.tail < tail, edge.tail, tail, "P(|θ| > B) is below exp(-4 n ε²)"),
        Condition("support", edge.density >= height, edge.density, height, at_edge),
    ]


def outlook(
    rows: int, features: int, smoothness: float, prior: str | None, pairs: str | None, p: float
) -> dict[str, Any]:
    """What the theory says of a table's shape and a smoothness, as plain data."""
    besov = Besov(smoothness, p)
    architectures = {
        "holder": Holder(smoothness),
        "holder, constants of 1": Holder(smoothness, depth_constant=1, width_constant=1),
        "besov": besov,
        "besov, literal": Besov(smoothness, p, literal=True),
    }
    found: dict[str, Any] = {"rows": rows, "features": features, "smoothness": smoothness}
    found |= _rate(rows, features, smoothness)
    if pairs is not None:
        architectures["compositional"] = Compositional(pairs)  # type: ignore[arg-type]
        hardest, dimension = hardest_pair(pairs)  # type: ignore[arg-type]
        found["compositional"] = _rate(rows, dimension, hardest)
    epsilon = math.exp(log_error(rows, features, smoothness))
    found["sizes"] = {
        name: _size(each.size(rows, features), epsilon) for name, each in architectures.items()
    }
    if prior is not None:
        chosen = PRIORS.resolve(prior)
        found["prior"] = {"name": chosen.text(), "assumption_1": str(chosen.assumption())}
        if chosen.log_marginal(1.0) is not None:
            conditions = check_shrinkage(chosen, rows, features, besov)
            found["prior"]["shrinkage"] = [condition._asdict() for condition in conditions]
    return found | {"note": CAVEAT}


def _rate(rows: int, dimension: int, smoothness: float) -> dict[str, float]:
    return {
        "exponent": exponent(dimension, smoothness),
        "rate": rate(rows, dimension, smoothness),
        "rows_to_halve": rows_to_halve(dimension, smoothness),
    }


def _size(size: Size, epsilon: float) -> dict[str, Any]:
    found = {name: value for name, value in asdict(size).items() if value and name != "inputs"}
    found |= {"parameters": size.parameters, "fits": size.parameters <= MOST_PARAMETERS}
    bound = size.bound or 1.0
    found["log_lipschitz"] = log_lipschitz(size.inputs, size.depth, size.width, bound)
    if size.nonzero and size.depth >= 2 and size.width >= 3:
        found["log_covering_number"] = log_covering_number(
            epsilon, size.depth + 1, size.width, size.nonzero, bound
        )
    return found
