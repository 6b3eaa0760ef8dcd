"""Posterior contraction rates, parameter counts and bounds from the two papers.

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
_LEAST_SHARE = 0.9  # This is equation 44's η, a factor of S/T that is near 1.
CAVEAT = (
    "Rates are asymptotic, with unknown constants and a power of log n left out. They compare "
    "one table size with another, and are no guarantee of any error."
)


def exponent(dim: int, smoothness: float) -> float:
    """Return β / (2β + d), the exponent of the minimax rate."""
    checks.whole("dim", dim)
    checks.positive("smoothness", smoothness)
    return smoothness / (2 * smoothness + dim)


def rate(
    n: float, dim: int, smoothness: float, *, logs: bool = False, adaptive: bool = False
) -> float:
    """Return the contraction rate n^(-β / (2β + d)) (Kong and Kim, Theorems 2 and 3).

    Parameters
    ----------
    n : float
        The number of rows.
    dim : int
        The number of inputs d.
    smoothness : float
        The Hölder smoothness β of the true function.
    logs : bool, default=False
        Whether to multiply the rate by (log n)².
    adaptive : bool, default=False
        Whether the width is sampled, which makes that factor (log n)^2.5 (Theorem 5).

    Returns
    -------
    float
        The rate, without its unknown constant.

    Examples
    --------
    >>> from dubito import theory
    >>> round(theory.rate(1000, dim=1, smoothness=1), 3)
    0.1
    """
    checks.positive("n", n)
    return float(n ** -exponent(dim, smoothness)) * _log_factor(n, 2.5 if adaptive else 2, logs)


def _log_factor(n: float, power: float, logs: bool) -> float:
    if logs and n <= 1:
        raise ValueError(f"A rate with its power of log n needs n above 1, not {n!r}.")
    return float(math.log(n) ** power) if logs else 1.0


def hardest_pair(pairs: Iterable[tuple[float, int]]) -> tuple[float, int]:
    """Return the (smoothness, dimension) pair that has the slowest rate."""
    return min(as_pairs(pairs), key=lambda pair: pair[0] / pair[1])


def compositional_rate(
    n: float, pairs: Iterable[tuple[float, int]], *, logs: bool = False, adaptive: bool = False
) -> float:
    """Return the slowest rate among a composition's components (Kong and Kim, Theorem 4).

    Parameters
    ----------
    n : float
        The number of rows.
    pairs : iterable of (float, int)
        The smoothness and the number of inputs of each component.
    logs, adaptive : bool, default=False
        These set the power of log n, as in `rate`.

    Returns
    -------
    float
        The rate, without its unknown constant.

    Examples
    --------
    >>> from dubito import theory
    >>> round(theory.compositional_rate(1000, [(1, 1), (4, 2)]), 3)
    0.1
    """
    smoothness, dim = hardest_pair(pairs)
    return rate(n, dim, smoothness, logs=logs, adaptive=adaptive)


def besov_rate(n: float, dim: int, s: float, p: float = math.inf, *, logs: bool = False) -> float:
    """Return the rate n^(-s / (2s + d)) on the Besov class B^s_{p,q} (Lee and Lee, Theorem 1).

    Parameters
    ----------
    n : float
        The number of rows.
    dim : int
        The number of inputs d.
    s, p : float
        The smoothness and the integrability (inf by default), with s > d (1/p - 1/2).
    logs : bool, default=False
        Whether to multiply the rate by (log n)^1.5.

    Returns
    -------
    float
        The rate, without its unknown constant.

    Examples
    --------
    >>> from dubito import theory
    >>> round(theory.besov_rate(1000, dim=1, s=1), 3)
    0.1
    """
    epsilon = rate(n, dim, s) * _log_factor(n, 1.5, logs)
    if p != math.inf:
        checks.positive("p", p)
    check_embedding(s, p, dim)
    return epsilon


def rows_to_halve(dim: int, smoothness: float) -> float:
    """Return the factor 2^((2β + d) / β) by which the rows must grow to halve the error.

    Parameters
    ----------
    dim : int
        The number of inputs d.
    smoothness : float
        The smoothness β.

    Returns
    -------
    float
        The factor, or inf if it is beyond the range of a float.

    Examples
    --------
    >>> from dubito import theory
    >>> theory.rows_to_halve(dim=2, smoothness=1)
    16.0
    """
    doublings = 1 / exponent(dim, smoothness)
    return float(2**doublings) if doublings < 1024 else math.inf


def parameter_count(dim: int, depth: int, width: int) -> int:
    """Count the weights and biases of a fully connected network with one output.

    Parameters
    ----------
    dim, depth, width : int
        The number of inputs, of hidden layers, and of units in each.

    Returns
    -------
    int
        The number of parameters.

    Examples
    --------
    >>> from dubito import theory
    >>> theory.parameter_count(dim=2, depth=1, width=4)
    17
    """
    for name, value in (("dim", dim), ("depth", depth), ("width", width)):
        checks.whole(name, value)
    return Size(int(dim), int(depth), int(width)).parameters


def log_covering_number(
    epsilon: float, layers: int, width: int, nonzero: int, bound: float, radius: float = 0.0
) -> float:
    """Bound the log covering number of sparse networks in the sup norm (Lee and Lee, Lemma 4).

    Parameters
    ----------
    epsilon : float
        The radius ε of the covering balls.
    layers : int
        The number L of affine maps, which is one more than the hidden layers.
    width, nonzero : int
        The width W, and the number S of nonzero parameters.
    bound : float
        The bound B on the parameters.
    radius : float, default=0.0
        The size a that parameters outside the S may reach (Lemma 5). The bound is the same, and
        needs ε ≥ 2 a L (B ∨ 1)^(L - 1) (W + 1)^L.

    Returns
    -------
    float
        The bound (S + 1) log(2 L (B ∨ 1)^L (W + 1)^(2L) / ε).

    Examples
    --------
    >>> from dubito import theory
    >>> round(theory.log_covering_number(0.1, layers=3, width=3, nonzero=9, bound=1))
    124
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
    """Bound the log Lipschitz constant of a network in its parameters (Kong and Kim, Lemma B.1).

    When parameters within ±B move by δ, the function on [-a, a]^d moves by at most δ times the
    exponential of this. The proof takes a and B to be at least 1, so smaller ones count as 1.

    Parameters
    ----------
    dim, depth, width : int
        The number of inputs d, of hidden layers L, and of units r in each.
    bound : float
        The bound B on the parameters.
    half_width : float, default=1.0
        The bound a on the inputs.

    Returns
    -------
    float
        The bound log(a (d + 1) (r + 1)^L B^L (L + 1)).

    Examples
    --------
    >>> from dubito import theory
    >>> round(theory.log_lipschitz(dim=1, depth=1, width=4, bound=1), 2)
    3.0
    """
    parameter_count(dim, depth, width)
    checks.positive("bound", bound)
    checks.positive("half_width", half_width)
    growth = depth * (math.log(width + 1) + math.log(max(bound, 1)))
    return math.log(max(half_width, 1) * (dim + 1) * (depth + 1)) + growth


class Condition(NamedTuple):
    """One condition of Lee and Lee's Theorem 3, whose `value` and `limit` are logarithms."""

    name: str
    holds: bool
    value: float
    limit: float
    statement: str


def check_shrinkage(prior: Prior | str, n: int, dim: int, architecture: Besov) -> list[Condition]:
    """Check a prior against the three conditions of Lee and Lee's Theorem 3.

    Lee and Lee's Theorem 3 is about sequences of priors, so each limit is read at this n with its
    constant at 1. The conditions are deduced from the proof in the paper's supplement, section C.6.

    Parameters
    ----------
    prior : Prior or str
        A prior under which the weights are i.i.d.
    n, dim : int
        The number of rows and of inputs.
    architecture : Besov
        An architecture with a known smoothness, which gives the network's sizes.

    Returns
    -------
    list of Condition
        Each has a `name`, the verdict `holds`, a log `value` and `limit`, and a `statement`.

    Examples
    --------
    >>> from dubito import architectures, theory
    >>> conditions = theory.check_shrinkage("laplace", 1000, 1, architectures.Besov(2))
    >>> [condition.name for condition in conditions]
    ['spike', 'tail', 'support']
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
    """Return the rates, network sizes and checks of a prior for a table's shape, as plain data."""
    besov = Besov(smoothness, p)
    architectures = {
        "holder": Holder(smoothness),
        "holder, constants of 1": Holder(smoothness, depth_constant=1, width_constant=1),
        "besov": besov,
        "besov, literal": Besov(smoothness, p, literal=True),
    }
    report: dict[str, Any] = {"rows": rows, "features": features, "smoothness": smoothness}
    report |= _rate(rows, features, smoothness)
    if pairs is not None:
        architectures["compositional"] = Compositional(pairs)  # type: ignore[arg-type]
        hardest, dimension = hardest_pair(pairs)  # type: ignore[arg-type]
        report["compositional"] = _rate(rows, dimension, hardest)
    epsilon = math.exp(log_error(rows, features, smoothness))
    report["sizes"] = {
        name: _size(each.size(rows, features), epsilon) for name, each in architectures.items()
    }
    if prior is not None:
        chosen = PRIORS.resolve(prior)
        report["prior"] = {"name": chosen.text(), "assumption_1": str(chosen.assumption())}
        if chosen.log_marginal(1.0) is not None:
            conditions = check_shrinkage(chosen, rows, features, besov)
            report["prior"]["shrinkage"] = [condition._asdict() for condition in conditions]
    return report | {"note": CAVEAT}


def _rate(rows: int, dimension: int, smoothness: float) -> dict[str, float]:
    return {
        "exponent": exponent(dimension, smoothness),
        "rate": rate(rows, dimension, smoothness),
        "rows_to_halve": rows_to_halve(dimension, smoothness),
    }


def _size(size: Size, epsilon: float) -> dict[str, Any]:
    record = {name: value for name, value in asdict(size).items() if value and name != "inputs"}
    record |= {"parameters": size.parameters, "fits": size.parameters <= MOST_PARAMETERS}
    bound = size.bound or 1.0
    record["log_lipschitz"] = log_lipschitz(size.inputs, size.depth, size.width, bound)
    if size.nonzero and size.depth >= 2 and size.width >= 3:
        record["log_covering_number"] = log_covering_number(
            epsilon, size.depth + 1, size.width, size.nonzero, bound
        )
    return record
