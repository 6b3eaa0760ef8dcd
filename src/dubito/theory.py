"""The two papers' rates and bounds, and the network that Kong and Kim's proof constructs.

Rates are asymptotic, with unknown constants. They promise nothing for a given table.
"""

from dubito.papers.theory.construction.approximation import (
    Part,
    approximate,
    approximate_composition,
)
from dubito.papers.theory.rates import (
    besov_rate,
    check_shrinkage,
    compositional_rate,
    log_covering_number,
    log_lipschitz,
    parameter_count,
    rate,
    rows_to_halve,
)

__all__ = [
    "Part",
    "approximate",
    "approximate_composition",
    "besov_rate",
    "check_shrinkage",
    "compositional_rate",
    "log_covering_number",
    "log_lipschitz",
    "parameter_count",
    "rate",
    "rows_to_halve",
]
