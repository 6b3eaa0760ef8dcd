"""The posterior predictive distribution of a class, least-cost decisions and prediction sets."""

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
    """The posterior predictive distribution of the class of each row.

    `predict_distribution` of a classifier returns it. Classes are in the order of `classes_`.

    Examples
    --------
    >>> import numpy as np
    >>> import dubito
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 2))
    >>> y = X[:, 0] + rng.normal(size=100) > 0
    >>> model = dubito.BNNClassifier(random_state=0).fit(X, y)
    >>> distribution = model.predict_distribution(X[:3])
    >>> distribution.probabilities.shape, distribution.model_entropy.shape
    ((3, 2), (3,))
    """

    @property
    def probabilities(self) -> Floats:
        """The posterior mean of the class probabilities, of shape (rows, classes)."""
        return self._probabilities.copy()

    @property
    def entropy(self) -> Floats:
        """The entropy of each row's class probabilities in nats, which is the total uncertainty."""
        return entr(self.probabilities).sum(axis=-1)

    @property
    def model_entropy(self) -> Floats:
        """The epistemic part of `entropy`, which more data would remove.

        It is the mutual information between the class and the parameters, H(E[p]) - E[H(p)].
        """

        def information(draws: Floats) -> Floats:
            return np.sum(entr(draws.mean(axis=0)) - entr(draws).mean(axis=0), 0, keepdims=True)

        return np.clip(self._map(information, self._posterior)[:, 0], 0, self.entropy)

    def probability_draws(self) -> Floats:
        """Return posterior draws of the class probabilities.

        Returns
        -------
        ndarray of shape (draws, rows, classes)
            Entry k is one network applied to all rows.

        Examples
        --------
        >>> draws = distribution.probability_draws()
        >>> lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        """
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
    """Return the position of each row's class of least expected cost."""
    return np.argmax(probabilities * prices(targets, costs), axis=1)


def prices(targets: Targets, costs: Any) -> Floats:
    """Return the cost of missing each class. It is 1 for a class that `costs` does not name."""
    if not isinstance(costs, Mapping):
        raise ValueError(f"costs must map classes to numbers, as {{'fraud': 20}}, not {costs!r}.")
    by_class = np.ones(len(targets.outcomes))
    for label, cost in costs.items():
        if not checks.is_number(cost) or cost < 0:
            raise ValueError(f"The cost of {label!r} must be a number, 0 or more, not {cost!r}.")
        by_class[outcome_index(targets, str(label) if label is None else label)] = cost
    return by_class


def set_scores(probabilities: Floats, codes: Floats) -> Floats:
    """Return conformal scores, (rows, classes): minus the probability of each row's actual class.

    Each column holds the sorted scores of the rows of that class, and then NaN.
    """
    is_actual = codes[:, None] == np.arange(probabilities.shape[1])
    return np.sort(np.where(is_actual, -probabilities, np.nan), axis=0)


def sets(
    targets: Targets, probabilities: Floats, scores: Floats | None, level: float, per_class: bool
) -> Mask:
    """Return a prediction set for each row, as a mask of shape (rows, classes).

    These are split-conformal sets of least average size (Sadinle, Lei and Wasserman, 2019). Without
    calibration scores, a set holds the fewest classes whose probabilities reach the level.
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
    for column in scores.T if per_class else [np.sort(scores.ravel())]:
        rank = math.ceil((np.sum(~np.isnan(column)) + 1) * level - 1e-9)
        limits.append(np.append(column, np.nan)[rank - 1])
    if (few := np.isnan(limits)).any():
        names = np.array(targets.outcomes, object)[np.resize(few, len(targets.outcomes))]
        notes.warn(
            f"A guarantee of {level * 100:g}% needs {math.ceil(level / (1 - level) - 1e-9)} "
            f"calibration rows{' of each class' * per_class}. With fewer, every set holds "
            f"{checks.listing(names)}. Calibrate on more rows, or lower the level."
        )
    return few | (-probabilities <= limits)
