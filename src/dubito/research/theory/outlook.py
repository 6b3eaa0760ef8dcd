"""What the theory says of a table's shape and a smoothness, and of a shrinkage prior."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

from dubito.architectures import Compositional, Holder
from dubito.core.architectures.base import MOST_PARAMETERS, Size
from dubito.core.architectures.besov import Besov, log_error, log_spike_radius
from dubito.core.priors.base import Prior
from dubito.core.registries import PRIORS
from dubito.research.theory import rates

_LEAST_TAIL_CONSTANT = 4.0
_LEAST_SHARE = 0.9  # of S/T: the η of equation 44, which is near 1
CAVEAT = (
    "Rates are asymptotic, with unknown constants and a power of log n left out. They compare "
    "one table size with another, and are no guarantee of any error."
)


class Condition(NamedTuple):
    """`value` and `limit` are logarithms."""

    name: str
    holds: bool
    value: float
    limit: float
    statement: str


def check_shrinkage(prior: Prior | str, n: int, dim: int, architecture: Besov) -> list[Condition]:
    """Check a prior of independent weights at the sizes of a `Besov` with a known smoothness.

    The theorem is about sequences of priors, so each limit is read at this n with its constant at
    1. The conditions are deduced from the proof in the paper's supplement, section C.6.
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
        hardest, dimension = rates.hardest_pair(pairs)  # type: ignore[arg-type]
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
        "exponent": rates.exponent(dimension, smoothness),
        "rate": rates.rate(rows, dimension, smoothness),
        "rows_to_halve": rates.rows_to_halve(dimension, smoothness),
    }


def _size(size: Size, epsilon: float) -> dict[str, Any]:
    found = {name: value for name, value in asdict(size).items() if value and name != "inputs"}
    found |= {"parameters": size.parameters, "fits": size.parameters <= MOST_PARAMETERS}
    bound = size.bound or 1.0
    found["log_lipschitz"] = rates.log_lipschitz(size.inputs, size.depth, size.width, bound)
    if size.nonzero and size.depth >= 2 and size.width >= 3:
        found["log_covering_number"] = rates.log_covering_number(
            epsilon, size.depth + 1, size.width, size.nonzero, bound
        )
    return found
