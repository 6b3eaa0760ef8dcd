"""Predict a number."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.encoding.targets import Targets
from dubito.estimators.base import PARAMETERS, BaseBNN, fitted_of
from dubito.fitted.predictive import Predictive
from dubito.model.likelihoods.gaussian import Gaussian


class BNNRegressor(RegressorMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for one or several numeric targets.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}"""

    _targets = Targets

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
        return fitted_of(self).predictive(self._inputs(X))

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` split-conformal, from rows that the fit has not seen.

        Intervals for new observations then hold at least their level on average, whatever the
        model gets wrong. The predictive distribution itself does not change.
        """
        return self._adopt(fitted_of(self).calibrated(self._fitted.observe(X, y)))

    def prior_predictive(self, X: Any, y: Any = None, draws: int = 100) -> Predictive:
        """What the model believes of these rows before fitting; see its `function_draws()`.

        `y` sets only the units. Without it, the target has mean 0 and standard deviation 1.
        """
        if y is None:
            y = (self._recipe().likelihood or Gaussian()).unit_targets(len(X))
        return self._prior_predictive(X, y, draws)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
