"""From class probabilities to a label of least expected cost, or to a set of labels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.core.fitted.outcomes import outcome_index
from dubito.core.table.targets import Targets


def decide(targets: Targets, probabilities: Floats, costs: Any) -> Ints:
    """`costs` maps a class to the cost of missing it; that of any other is 1."""
    return np.argmax(probabilities * prices(targets, costs), axis=1)


def prices(targets: Targets, costs: Any) -> Floats:
    if not isinstance(costs, Mapping):
        raise ValueError(f"costs must map classes to numbers, as {{'fraud': 20}}, not {costs!r}.")
    missing = np.ones(len(targets.outcomes))
    for label, cost in costs.items():
        if not checks.is_number(cost) or cost < 0:
            raise ValueError(f"The cost of {label!r} must be a number, 0 or more, not {cost!r}.")
        missing[outcome_index(targets, str(label) if label is None else label)] = cost
    return missing


def set_scores(probabilities: Floats, codes: Floats) -> Floats:
    """(rows, classes): down each column, minus the probabilities that its own rows gave it."""
    own = codes[:, None] == np.arange(probabilities.shape[1])
    return np.sort(np.where(own, -probabilities, np.nan), axis=0)


def sets(
    targets: Targets, probabilities: Floats, scores: Floats | None, level: float, per_class: bool
) -> Mask:
    """Split-conformal ones, as small as can be on average (Sadinle, Lei and Wasserman, 2019).

    With no scores, each holds the fewest classes whose probabilities reach the level.
    """
    checks.fraction("level", level)
    checks.flag("per_class", per_class)
    if scores is None:
        if per_class:
            raise ValueError("Sets for each class need held-out rows. Calibrate the model first.")
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranked = np.take_along_axis(probabilities, order, axis=1)
        return np.take_along_axis(ranked.cumsum(axis=1) - ranked < level, order.argsort(axis=1), 1)
    limits = []
    for own in scores.T if per_class else [np.sort(scores.ravel())]:
        rank = math.ceil((np.sum(~np.isnan(own)) + 1) * level - 1e-9)
        limits.append(np.append(own, np.nan)[rank - 1])
    if (few := np.isnan(limits)).any():
        names = np.array(targets.outcomes, object)[np.resize(few, len(targets.outcomes))]
        notes.warn(
            f"A guarantee of {level * 100:g}% needs {math.ceil(level / (1 - level) - 1e-9)} "
            f"calibration rows{' of each class' * per_class}. With fewer, every set holds "
            f"{checks.listing(names)}. Calibrate on more rows, or lower the level."
        )
    return few | (-probabilities <= limits)
