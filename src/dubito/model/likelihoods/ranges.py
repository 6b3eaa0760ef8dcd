"""Restrict a likelihood to the range that a user states or that the data suggest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dubito.model.likelihoods.clipped import PILES, Clipped
from dubito.model.likelihoods.inflated import Inflated
from dubito.model.likelihoods.rounded import Rounded


def within(family: Any, low: float, high: float, piled: Sequence[bool] = (False, False)) -> Any:
    """The same likelihood, with no value beyond those ends. Rows lie on those that are `piled`."""
    own = family.support
    if own.whole:
        low, high, piled = float(np.ceil(low)), float(np.floor(high)), (True, True)
    if isinstance(family, Inflated):
        return replace(family, family=within(family.family, low, high, piled))
    ends = [low if low > own.low else None, high if high < own.high else None]
    if ends == [None, None]:
        return family
    piled = list(piled)
    if isinstance(family, Clipped | Rounded):  # it keeps an end of its own that is the tighter
        for side, end in enumerate((family.low, family.high)):
            if ends[side] is None:
                ends[side], piled[side] = end, end in own.atoms
        if isinstance(family, Rounded):
            return replace(family, low=ends[0], high=ends[1])
        family = family.family
    scored = [pile and end is not None for pile, end in zip(piled, ends, strict=True)]
    every = scored == [end is not None for end in ends]
    return Clipped(family, ends[0], ends[1], "both" if every else PILES[scored[0], scored[1]])
