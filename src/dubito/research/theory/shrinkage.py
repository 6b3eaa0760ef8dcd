"""The conditions of Lee and Lee's Theorem 3 on a shrinkage prior, evaluated at one n.

The theorem is about sequences of priors, so each limit is read at this n with its constant at 1.
The conditions are deduced from the proof in the paper's supplement, section C.6.
"""

import math
from typing import NamedTuple

from dubito.core.architectures.besov import Besov, log_error, log_spike_radius
from dubito.core.priors.base import Prior
from dubito.core.registries import PRIORS

_LEAST_TAIL_CONSTANT = 4.0
_LEAST_SHARE = 0.9  # of S/T: the η of equation 44, which is near 1


class Condition(NamedTuple):
    """`value` and `limit` are logarithms."""

    name: str
    holds: bool
    value: float
    limit: float
    statement: str


def check_shrinkage(prior: Prior | str, n: int, dim: int, architecture: Besov) -> list[Condition]:
    """Check a prior of independent weights at the sizes of a `Besov` with a known smoothness."""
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
    return [
        Condition("spike", low <= spike.tail <= high, spike.tail, high, between),
        Condition("tail", edge.tail < tail, edge.tail, tail, "P(|θ| > B) is below exp(-4 n ε²)"),
        Condition(
            "support",
            edge.density >= height,
            edge.density,
            height,
            "the density at B is above exp(-(log n)²)",
        ),
    ]
