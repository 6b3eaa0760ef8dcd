"""A class's posterior predictive distribution, and from it a label of least cost or a set."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import entr

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.common.caching import cached
from dubito.data.targets import Targets
from dubito.prediction.outcomes import outcome_index
from dubito.prediction.posterior import Posterior, RowPredictions


class ClassPredictive(RowPredictions):
    """Class probabilities, in the order of the classifier's `classes_`, and the doubt in them."""

    @property
    def probabilities(self) -> Floats:
        """(rows, classes): the mean over the draws."""
        return self._probabilities.copy()

    @property
    def entropy(self) -> Floats:
        """All of the uncertainty about each row's class, in nats."""
        return entr(self.probabilities).sum(axis=-1)

    @property
    def model_entropy(self) -> Floats:
        """The part of `entropy` that more data would remove: the draws' mutual information."""

        def information(draws: Floats) -> Floats:
            return np.sum(entr(draws.mean(axis=0)) - entr(draws).mean(axis=0), 0, keepdims=True)

        return np.clip(self._map(information, self._posterior)[:, 0], 0, self.entropy)

    def probability_draws(self) -> Floats:
        """(draws, rows, classes). Entry k is one network on all rows."""
        return self._map(lambda draws: draws, self._posterior, joint=True)

    @cached
    def _probabilities(self) -> Floats:
        return self._map(lambda draws: draws.mean(axis=0), self._posterior.for_means)

    def _map(
        self, function: Callable[[Floats], Floats], posterior: Posterior, joint: bool = False
    ) -> Floats:
        joined = self._map_rows(lambda each, _: function(each.mean()), posterior, joint)
        return joined.swapaxes(-1, -2)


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
