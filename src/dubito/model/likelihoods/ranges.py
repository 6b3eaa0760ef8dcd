"""Restrict a likelihood to the range that a user states or that the data suggest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dubito.model.likelihoods.clipped import PILES, Clipped
from dubito.model.likelihoods.inflated import Inflated
from dubito.model.likelihoods.rounded import Rounded


def within(family: Any, low: float, high: float, piled: Sequence[bool] = (False, False)) -> Any:
    """Return the likelihood restricted to [low, high].

    `piled` says whether the lower and the upper bound have a point mass.
    """
    support = family.support
    if support.whole:
        low, high, piled = float(np.ceil(low)), float(np.floor(high)), (True, True)
    if isinstance(family, Inflated):
        return replace(family, family=within(family.family, low, high, piled))
    bounds = [low if low > support.low else None, high if high < support.high else None]
    if bounds == [None, None]:
        return family
    piled = list(piled)
    if isinstance(family, Clipped | Rounded):  # an existing bound stays if it is tighter
        for side, bound in enumerate((family.low, family.high)):
            if bounds[side] is None:
                bounds[side], piled[side] = bound, bound in support.atoms
        if isinstance(family, Rounded):
            return replace(family, low=bounds[0], high=bounds[1])
        family = family.family
    scored = [pile and bound is not None for pile, bound in zip(piled, bounds, strict=True)]
    all_have_mass = scored == [bound is not None for bound in bounds]
    return Clipped(
        family, bounds[0], bounds[1], "both" if all_have_mass else PILES[scored[0], scored[1]]
    )
