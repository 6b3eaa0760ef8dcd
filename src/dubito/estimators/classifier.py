"""Predict a class."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from dubito.common.arrays import Floats
from dubito.common.workers import worker_count
from dubito.estimators.base import PARAMETERS, BaseBNN
from dubito.estimators.planning import is_auto
from dubito.estimators.targets import Observed, class_targets
from dubito.likelihoods.base import ForClasses, Likelihood
from dubito.likelihoods.lookup import LIKELIHOODS
from dubito.model.class_predictive import ClassPredictive


class BNNClassifier(ClassifierMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for two or more classes.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}    classes_
        The labels, in the order of `predict_proba`'s columns.
    """

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): the posterior mean of the class probabilities."""
        return self.predict_distribution(X).probabilities

    def predict_distribution(self, X: Any) -> ClassPredictive:
        """The probabilities, their draws, and how much of the uncertainty is the model's."""
        inputs = self._inputs(X)
        return ClassPredictive(self._fitted.posterior, inputs, worker_count(self.n_jobs))

    def prior_predictive(self, X: Any, y: Any, draws: int = 100) -> ClassPredictive:
        """What the model believes of these rows before fitting. `y` gives only the classes."""
        prior, rows = self._prior(X, y, draws)
        return ClassPredictive(prior, rows.schema.encode(X), worker_count(self.n_jobs))

    def _observe(self, y: Any) -> Observed:
        return class_targets(y)

    def _likelihood(self, observed: Observed) -> Likelihood:
        assert observed.targets.classes is not None
        usual = "bernoulli" if len(observed.targets.classes) == 2 else "categorical"
        likelihood = LIKELIHOODS.resolve(usual if is_auto(self.likelihood) else self.likelihood)
        if not isinstance(likelihood, ForClasses):
            raise ValueError(
                f"The {likelihood.label()!r} likelihood is for numbers. "
                "Use BNNRegressor (--task regression), or leave the likelihood at 'auto'."
            )
        return likelihood
