"""Find the training rows whose target the fit has discounted."""

from typing import Any

import numpy as np

from dubito.common import notes
from dubito.common.arrays import Floats, Mask
from dubito.core.distributions.censored import Censored
from dubito.core.distributions.floored import Floored
from dubito.core.fitted.posterior import Posterior
from dubito.core.table.bounds import EXACT
from dubito.io.cells.text import name_rows
from dubito.training.table import Training

_DRAWS = 8
_MOST_SPREAD = 0.25  # of the variance


def stray_cells(posterior: Posterior, table: Training) -> Mask:
    """(targets, rows): the exact values that most draws take for strays."""
    if table.targets.classes is not None:
        return np.zeros(table.y.shape, bool)
    y = np.nan_to_num(table.y)

    def of_block(each: Any, rows: slice) -> Floats:
        found = np.zeros(y[:, rows].shape)
        for part, own in (each.inner if isinstance(each, Censored) else each).by_target():
            if isinstance(part, Floored):
                found[own] = part.is_stray(y[own, rows]).mean(axis=0)
        return found

    found = posterior.thinned(_DRAWS).map_rows(of_block, table.inputs(slice(None))) > 0.5
    return found & (table.weight > 0) & (table.fields.get("side", EXACT) == EXACT)


def set_the_scale(cells: Mask, table: Training) -> bool:
    """Whether they make up so much of a target's spread that its shape was chosen for them."""
    if not cells.any():
        return False
    squares = table.weight * np.nan_to_num(table.y - np.nanmedian(table.y, 1, keepdims=True)) ** 2
    return bool(np.any(np.sum(squares * cells, axis=1) > _MOST_SPREAD * squares.sum(axis=1)))


def warn_of_strays(names: tuple[str, ...], values: Floats) -> None:
    """`values` is (targets, rows), and NaN but for the strays."""
    for name, own in zip(names, values, strict=True):
        if not np.isnan(own).all():
            notes.warn(
                f"The target {name!r} is {name_rows(~np.isnan(own), None, own)}, far from all that "
                "the inputs explain, so that was discounted as an error. Correct it or, if it is "
                "real, add the column that sets it apart, or name a likelihood."
            )
