"""Monotonic constraints: from the user's columns to the signs of a network's weights."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.model.likelihoods.base import Likelihood
from dubito.model.likelihoods.classes import Categorical
from dubito.model.priors.sizes import SizePrior
from dubito.model.terms.network import Network
from dubito.preprocessing.table import TrainingTable


def constrained(
    network: Network, numbers: tuple[int, ...], likelihood: Likelihood, table: TrainingTable
) -> Network:
    """Return the network with sign constraints. `numbers` has 1, -1 or 0 for its last inputs."""
    if not any(numbers):
        return network
    if len(table.y) > 1:
        raise ValueError("A direction (monotonic_cst) is for one target. Fit a model for each.")
    if isinstance(likelihood, Categorical):
        raise ValueError(
            "A direction (monotonic_cst) needs two classes or ordered ones. Give the order "
            "(--order, or an ordered pandas Categorical), and leave the likelihood at 'auto'."
        )
    if isinstance(network.prior, SizePrior):
        raise ValueError("A direction (monotonic_cst) needs fixed widths. Give them in hidden.")
    if min(network.hidden, default=2) < 2:
        raise ValueError("A direction (monotonic_cst) needs two units or more in each layer.")
    if table.time_index and table.time_index.feature in table.schema.directions:
        raise ValueError("The time cannot have a direction. Drop its role, or its direction.")
    sides = (None if k < likelihood.noise_outputs else 0 for k in range(network.side_outputs))
    return replace(
        network,
        directions=(0,) * (network.inputs - len(numbers)) + numbers,
        follows=(*likelihood.rises, *sides),
    )


def check_directions(given: Any) -> Any:
    """Validate `monotonic_cst`. Return it, or None if it constrains no column."""
    if given is None:
        return None
    if isinstance(given, pd.Series):
        given = given.to_dict()
    if not (isinstance(given, Mapping) or np.ndim(given) == 1):
        raise ValueError(
            "monotonic_cst must map columns to 1, -1 or 0, as {'age': 1}, or list one of those "
            f"for each column; not {given!r}."
        )
    values = list(given.values() if isinstance(given, Mapping) else given)
    if wrong := [sign for sign in values if not (checks.is_number(sign) and sign in (-1, 0, 1))]:
        raise ValueError(f"A direction in monotonic_cst must be 1, -1 or 0, not {wrong[0]!r}.")
    return given if any(values) else None
