"""What the theory says of a table's shape and a smoothness, as plain data."""

import math
from dataclasses import asdict
from typing import Any

from dubito.architectures import Besov, Compositional, Holder
from dubito.core.architectures.base import MOST_PARAMETERS, Size
from dubito.core.architectures.besov import log_error
from dubito.core.registries import PRIORS
from dubito.research.theory import bounds, rates
from dubito.research.theory.shrinkage import check_shrinkage

CAVEAT = (
    "Rates are asymptotic, with unknown constants and a power of log n left out. They compare "
    "one table size with another, and are no guarantee of any error."
)


def outlook(
    rows: int, features: int, smoothness: float, prior: str | None, pairs: str | None, p: float
) -> dict[str, Any]:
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
    found["log_lipschitz"] = bounds.log_lipschitz(size.inputs, size.depth, size.width, bound)
    if size.nonzero and size.depth >= 2 and size.width >= 3:
        found["log_covering_number"] = bounds.log_covering_number(
            epsilon, size.depth + 1, size.width, size.nonzero, bound
        )
    return found
