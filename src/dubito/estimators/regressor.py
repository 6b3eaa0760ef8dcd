"""Predict a number."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.common.files import PathLike
from dubito.encoding.targets import Targets
from dubito.estimators.base import PARAMETERS, SHARED, BaseBNN, fitted_of
from dubito.fitted.fitted import Fitted
from dubito.fitted.predictive import Predictive
from dubito.inference.samplers.base import Sampler
from dubito.inference.shapes.survey import OPEN
from dubito.model.architectures.base import Architecture
from dubito.model.likelihoods.base import Likelihood
from dubito.model.likelihoods.gaussian import Gaussian
from dubito.model.likelihoods.wrappers import within
from dubito.model.priors.base import Prior


class BNNRegressor(RegressorMixin, BaseBNN):  # type: ignore[misc]
    __doc__ = f"""A Bayesian neural network for one or several numeric targets.

    It takes raw tables, with numbers, categories and missing values, and needs no tuning.
    {PARAMETERS}    target_range_
        The range in force, as (low, high) with infinities; for several targets, a dict by name.
    """

    _targets = Targets

    def __init__(
        self,
        hidden: str | tuple[int, ...] | Architecture = "auto",
        *,
        activation: str = "auto",
        negative_slope: float = 0.1,
        prior: str | Prior = "auto",
        likelihood: str | Likelihood = "auto",
        target_range: Any = "auto",
        method: str | Sampler = "auto",
        effort: str = "standard",
        chains: int | None = None,
        draws: int | None = None,
        output_bound: float | None = None,
        standardize: bool = True,
        column_kinds: Mapping[Any, str] | None = None,
        roles: Mapping[str, Any] | None = None,
        max_time: float | None = None,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in SHARED}
        super().__init__(**given)
        self.target_range = target_range

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new observation."""
        distribution = self.predict_distribution(X)
        std = distribution.std if return_std else None  # first, since it brings the mean along
        return (distribution.mean, std) if return_std else distribution.mean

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
            recipe = self._recipe()
            stated = recipe.target_range if isinstance(recipe.target_range, tuple) else OPEN
            y = within(recipe.likelihood or Gaussian(), *stated).unit_targets(len(X))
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
