"""Predict a class."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from dubito.common.arrays import Floats, Mask
from dubito.data.targets import ClassTarget
from dubito.estimators.base import PARAMETERS, BaseBNN, fitted_of
from dubito.prediction import classes
from dubito.prediction.classes import ClassPredictive


@dataclass(eq=False, repr=False)
class BNNClassifier(ClassifierMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for two or more classes.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}    classes_
        The labels as they were given, in the order of `predict_proba`'s columns.
    """

    _targets = ClassTarget

    _: KW_ONLY
    positive: Any = None

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): the posterior mean of the class probabilities."""
        return self.predict_distribution(X).probabilities

    def decide(self, X: Any, costs: Mapping[Any, float]) -> np.ndarray:
        """The classes of least expected cost. `costs` gives that of missing a class, or else 1."""
        best = classes.decide(fitted_of(self).targets, self.predict_proba(X), costs)
        return np.asarray(self.classes_[best])

    def predict_set(self, X: Any, level: float = 0.9, per_class: bool = False) -> Mask:
        """(rows, classes): sets that hold the true class in that share of the rows.

        After `calibrate` that is guaranteed: overall, or with `per_class` for each class's rows.
        """
        fitted, chances = fitted_of(self), self.predict_proba(X)
        return classes.sets(fitted.targets, chances, fitted.conformal_scores, level, per_class)

    def predict_distribution(self, X: Any) -> ClassPredictive:
        """The probabilities, their draws, and how much of the uncertainty is the model's."""
        return fitted_of(self).predictive(self._inputs(X))

    def prior_predictive(self, X: Any, y: Any, draws: int = 100) -> ClassPredictive:
        """What the model believes of these rows before fitting. `y` gives only the classes."""
        return self._prior_predictive(X, y, draws)
