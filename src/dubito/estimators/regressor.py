"""Predict a number."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.data.targets import Targets
from dubito.estimators.base import PARAMETERS, BaseBNN, fitted_of
from dubito.model.likelihoods.gaussian import Gaussian
from dubito.model.likelihoods.ranges import within
from dubito.prediction.fitted import Fitted
from dubito.prediction.predictive import Predictive


@dataclass(eq=False, repr=False)
class BNNRegressor(RegressorMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for one or several numeric targets.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}    target_range_
        The range in force, as (low, high) with infinities; for several targets, a dict by name.
    """

    _targets = Targets

    _: KW_ONLY
    target_range: Any = "auto"

    # Under metadata routing, a Pipeline passes these on without `set_predict_request`.
    __metadata_request__predict: ClassVar = {"return_std": True, "return_interval": True}

    def predict(
        self, X: Any, return_std: bool = False, return_interval: float | None = None
    ) -> Any:
        """The predictive mean and, if asked, a new observation's standard deviation and interval.

        `return_interval` is a level, as in `predict_interval`. A Pipeline passes both arguments on.
        """
        if return_interval is not None:
            checks.fraction("return_interval", return_interval)
        distribution = self.predict_distribution(X)
        extras = [distribution.std] if return_std else []  # first, since it brings the mean along
        if return_interval is not None:
            extras.append(self._fitted.interval(distribution, return_interval))
        return (distribution.mean, *extras) if extras else distribution.mean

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

    def prior_predictive(self, X: Any, y: Any = None, draws: int = 100) -> Predictive:
        """What the model believes of these rows before fitting; see its `function_draws()`.

        `y` sets only the units. Without it, the target has mean 0 and standard deviation 1.
        """
        if y is None:
            config = self._config()
            stated = (
                config.target_range if isinstance(config.target_range, tuple) else (-np.inf, np.inf)
            )
            y = within(config.likelihood or Gaussian(), *stated).unit_targets(len(X))
        return self._prior_predictive(X, y, draws)

    def _adopt(self, fitted: Fitted) -> Self:
        ends = [(float(low), float(high)) for low, high in fitted.posterior.usual_ranges]
        self.target_range_ = (
            dict(zip(fitted.targets.names, ends, strict=True)) if ends[1:] else ends[0]
        )
        return super()._adopt(fitted)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
