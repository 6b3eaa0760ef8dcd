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
        """Return the most probable class of each row.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> from dubito import BNNClassifier
        >>> classifier = BNNClassifier(effort="quick", random_state=0).fit(X[:300], y[:300] > 200)
        >>> classifier.predict(X[300:303]).shape
        (3,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """Return the posterior mean of the class probabilities.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns follow `classes_`.

        Examples
        --------
        >>> classifier.predict_proba(X[300:303]).shape
        (3, 2)
        """
        return self.predict_distribution(X).probabilities

    def decide(self, X: Any, costs: Mapping[Any, float]) -> np.ndarray:
        """Return the class of least expected cost for each row.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        costs : dict
            The cost of missing each class. That of any other class is 1.

        Returns
        -------
        ndarray of shape (rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> flagged = classifier.decide(X[300:], costs={True: 5})
        """
        best = classes.decide(fitted_of(self).targets, self.predict_proba(X), costs)
        return np.asarray(self.classes_[best])

    def predict_set(self, X: Any, level: float = 0.9, per_class: bool = False) -> Mask:
        """Return sets of classes that hold the true class in a given share of the rows.

        After `calibrate`, that share is guaranteed.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        level : float, default=0.9
            The share of rows whose set should hold their class.
        per_class : bool, default=False
            Whether the share must hold among each class's rows. This needs `calibrate`.

        Returns
        -------
        ndarray of bool, of shape (rows, classes)
            Whether each class is in the set.

        Examples
        --------
        >>> classifier.predict_set(X[300:303]).shape
        (3, 2)
        """
        fitted, chances = fitted_of(self), self.predict_proba(X)
        return classes.sets(fitted.targets, chances, fitted.conformal_scores, level, per_class)

    def predict_distribution(self, X: Any) -> ClassPredictive:
        """Return the class probabilities, their draws, and the epistemic part of the uncertainty.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        ClassPredictive
            The posterior predictive distribution.

        Examples
        --------
        >>> epistemic = classifier.predict_distribution(X[300:]).model_entropy
        """
        return fitted_of(self).predictive(self._inputs(X))

    def prior_predictive(self, X: Any, y: Any, draws: int = 100) -> ClassPredictive:
        """Return what the model believes of these rows before it is fitted.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like
            It gives only the classes.
        draws : int, default=100
            The number of draws from the prior.

        Returns
        -------
        ClassPredictive
            The prior predictive distribution.

        Examples
        --------
        >>> prior = BNNClassifier().prior_predictive(X, y > 200)
        """
        return self._prior_predictive(X, y, draws)
