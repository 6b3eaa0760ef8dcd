"""Find the target or class that a result refers to."""

from dataclasses import replace
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.data.targets import Targets
from dubito.io.cells.labels import match_labels
from dubito.io.cells.parser import tidy


def with_positive(targets: Targets, label: Any) -> Targets:
    """Make that class the one that scores and explanations refer to. None changes nothing."""
    if label is None:
        return targets
    if targets.classes is None:
        raise ValueError("--positive names a class, and the target is a number. Leave it out.")
    return replace(targets, positive=outcome_index(targets, label))


def with_rarer(targets: Targets, codes: Floats, counts: Floats | None = None) -> Targets:
    """Make the rarer of two classes the positive one. In a tie, it is the second."""
    if targets.classes is None or len(targets.classes) != 2:
        return targets
    first, second = np.bincount(codes.astype(int), counts, 2)
    return replace(targets, positive=int(second <= first))


def outcome_index(targets: Targets, outcome: Any) -> int:
    """Return a target's or class's position. The default is the only target or positive class."""
    names, kind = targets.outcomes, "target" if targets.classes is None else "class"
    if outcome is None:
        if targets.positive is None and len(names) > 1:
            raise ValueError(
                f"Name the {kind} with outcome= (--outcome). Choose from {checks.listing(names)}."
            )
        return targets.positive or 0
    if (index := match_labels([tidy(outcome)], map(tidy, names))[0]) < 0:
        checks.one_of(kind, str(outcome), names)
    return index


def outcome_title(targets: Targets, index: int) -> str:
    """Return the outcome's name for display, such as "price" or "P(churn = yes)"."""
    name = targets.outcomes[index]
    return name if targets.classes is None else f"P({targets.names[0]} = {name})"
