"""The target or class that an answer is about."""

from typing import Any

from dubito.common import checks
from dubito.encoding.targets import Targets
from dubito.io.cells.labels import match_labels
from dubito.io.cells.text import tidy


def outcome_index(targets: Targets, outcome: Any) -> int:
    """With none named: the only target, or the second of two classes."""
    names, kind = targets.outcomes, "target" if targets.classes is None else "class"
    if outcome is None:
        if len(names) > 1 + (targets.classes is not None):
            raise ValueError(
                f"Name the {kind} with outcome= (--outcome). Choose from {checks.listing(names)}."
            )
        return len(names) - 1
    if (index := match_labels([tidy(outcome)], map(tidy, names))[0]) < 0:
        checks.one_of(kind, str(outcome), names)
    return index


def outcome_title(targets: Targets, index: int) -> str:
    name = targets.outcomes[index]
    return name if targets.classes is None else f"P({targets.names[0]} = {name})"
