"""Predict a number."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.common.workers import worker_count
from dubito.estimators.base import PARAMETERS, BaseBNN
from dubito.estimators.held_out import observe
from dubito.estimators.planning import is_auto, usual_noise
from dubito.estimators.targets import Observed, numeric_targets
from dubito.likelihoods.base import ForNumbers
from dubito.likelihoods.lookup import LIKELIHOODS
from dubito.model import conformal
from dubito.model.predictive import Predictive
from dubito.tables.inputs import Inputs


class BNNRegressor(RegressorMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for one or several numeric targets.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}"""

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new observation."""
        distribution = self.predict_distribution(X)
        return (distribution.mean, distribution.std) if return_std else distribution.mean

    def predict_interval(self, X: Any, level: float = 0.9, of: str = "observation") -> Floats:
        """Central intervals, (rows, 2), for a new "observation" or for the "mean" function."""
        checks.one_of("value for of", of, ["observation", "mean"])
        checks.fraction("level", level)
        distribution = self.predict_distribution(X)
        if of == "mean":
            return distribution._function_quantile([(1 - level) / 2, (1 + level) / 2])
        return self._fitted.interval(distribution, level)

    def predict_distribution(self, X: Any) -> Predictive:
        """The whole posterior predictive distribution of these rows."""
        return self._distribution(self._inputs(X))

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` split-conformal, from rows that the fit has not seen.

        Intervals for new observations then hold at least their level on average, whatever the
        model gets wrong. The predictive distribution itself does not change.
        """
        observed = observe(self, X, y)
        if observed.seen:
            raise ValueError(
                "The model was fitted on these rows, so they would give no guarantee. "
                "Calibrate on rows that were held out."
            )
        discrete = self._fitted.posterior.likelihood.discrete
        scores = conformal.scores(self._distribution(observed.inputs), observed.y, discrete)
        return self._adopt(replace(self._fitted, conformal_scores=scores))

    def _distribution(self, inputs: Inputs) -> Predictive:
        fitted = self._fitted
        return Predictive(fitted.posterior, inputs, fitted.targets.flat, worker_count(self.n_jobs))

    def prior_predictive(self, X: Any, y: Any = None, draws: int = 100) -> Predictive:
        """What the model believes of these rows before fitting; see its `function_draws()`.

        `y` sets only the units. Without it, the target has mean 0 and standard deviation 1.
        """
        if y is None:
            y = self._likelihood(None).unit_targets(len(X))
        prior, rows = self._prior(X, y, draws)
        return Predictive(
            prior, rows.schema.encode(X), rows.targets.flat, worker_count(self.n_jobs)
        )

    def _observe(self, y: Any) -> Observed:
        return numeric_targets(y)

    def _likelihood(self, observed: Observed | None) -> ForNumbers:
        usual = usual_noise(self, observed.values.shape[1] if observed else 0)
        likelihood = LIKELIHOODS.resolve(usual if is_auto(self.likelihood) else self.likelihood)
        if not isinstance(likelihood, ForNumbers):
            raise ValueError(
                f"The {likelihood.label()!r} likelihood is for classes. "
                "Use BNNClassifier (--task classification), or another likelihood."
            )
        return likelihood

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
