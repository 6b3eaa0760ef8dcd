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
        """Return the predictive mean and, if asked, the standard deviation and an interval.

        A scikit-learn Pipeline passes both options on.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        return_std : bool, default=False
            Whether to return the standard deviation of a new observation.
        return_interval : float, optional
            The level of an interval to return, as in `predict_interval`.

        Returns
        -------
        ndarray or tuple of ndarray
            The mean of each row, followed by what was asked for.

        Examples
        --------
        >>> mean, sd = model.predict(X[300:], return_std=True)
        """
        if return_interval is not None:
            checks.fraction("return_interval", return_interval)
        distribution = self.predict_distribution(X)
        extras = [distribution.std] if return_std else []  # first, since it brings the mean along
        if return_interval is not None:
            extras.append(self._fitted.interval(distribution, return_interval))
        return (distribution.mean, *extras) if extras else distribution.mean

    def predict_interval(self, X: Any, level: float = 0.9, of: str = "observation") -> Floats:
        """Return central intervals for a new observation, or for the regression function.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        level : float, default=0.9
            The probability that the central interval holds.
        of : {"observation", "mean"}, default="observation"
            With "mean", the interval leaves out the noise, and shows only the epistemic
            uncertainty.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper end.

        Examples
        --------
        >>> model.predict_interval(X[300:303], level=0.8).shape
        (3, 2)
        """
        checks.one_of("value for of", of, ["observation", "mean"])
        checks.fraction("level", level)
        distribution = self.predict_distribution(X)
        if of == "mean":
            return distribution._function_quantile([(1 - level) / 2, (1 + level) / 2])
        return self._fitted.interval(distribution, level)

    def predict_distribution(self, X: Any) -> Predictive:
        """Return the posterior predictive distribution of these rows.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        Predictive
            Its moments, quantiles, density and samples are computed on demand.

        Examples
        --------
        >>> chance_above_200 = 1 - model.predict_distribution(X[300:]).cdf(200)
        """
        return fitted_of(self).predictive(self._inputs(X))

    def prior_predictive(self, X: Any, y: Any = None, draws: int = 100) -> Predictive:
        """Return what the model believes of these rows before it is fitted.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like, optional
            It sets only the units. Without it, the target has mean 0 and standard deviation 1.
        draws : int, default=100
            The number of draws from the prior.

        Returns
        -------
        Predictive
            The prior predictive distribution.

        Examples
        --------
        >>> BNNRegressor().prior_predictive(X, y, draws=20).function_draws().shape
        (20, 442)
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
