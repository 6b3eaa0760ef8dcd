"""What the regressor and the classifier share."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dubito.common.arrays import Ints
from dubito.common.files import PathLike
from dubito.data.inputs import Inputs
from dubito.data.targets import Targets
from dubito.design.acquisition import propose, suggest
from dubito.design.space import Space
from dubito.diagnostics.verdict import Diagnostics
from dubito.explain import dependence, structure
from dubito.explain import relevance as explaining
from dubito.explain.dependence import contrast
from dubito.explain.drift import drift
from dubito.explain.shapley import Explanation, explain
from dubito.explain.structure import to_arviz
from dubito.explain.totals import total
from dubito.forecast import future as forecasting
from dubito.kernels.llvm.calls import check_can_compile
from dubito.model.architectures.base import Architecture
from dubito.model.likelihoods.base import Likelihood
from dubito.model.methods import Method
from dubito.model.priors.base import Prior
from dubito.model.terms.base import Term
from dubito.persistence import model_file
from dubito.persistence.export import export
from dubito.prediction.fitted import Fitted, predictive
from dubito.validation import leave_one_out as held_out

_WIDTHS = ("width_posterior_", "layer_width_posterior_", "resolution_posterior_")
PARAMETERS = """
    Parameters
    ----------
    hidden : "auto", tuple of int, "adaptive" or an object
        The widths of the hidden layers; `()` is a linear model. "adaptive" samples the width, and
        `dubito.architectures` sizes the network by theory.
    activation : "auto", "relu", "leaky_relu", "tanh" or "silu"
        With `hidden`, `activation` and `prior` all "auto", the fit is an ensemble of tanh and
        leaky-ReLU networks with a line and curves. Setting any of them gives one plain network.
    negative_slope : float in [0, 1)
        The slope of "leaky_relu" below zero.
    prior, likelihood, method : "auto", a name or an object
        See `dubito.priors`, `dubito.likelihoods` and `dubito.methods`.
    terms : list or None
        Terms of your own, added to the model's. See `dubito.terms`.
    target_range : "auto", (low, high), None or a mapping by target
        For the regressor. A stated range is a wall, and None leaves an end or both open. "auto"
        guesses one if the likelihood is "auto" too.
    positive : a class or None
        For the classifier: the class that scores and explanations are of. Of two, by default the
        one with fewer rows.
    effort : "quick", "standard" or "thorough"
        Sets the network's width and the number and length of the chains.
    chains, draws : int or None
        Override the effort. `draws` counts those kept per chain.
    output_bound : float or None
        Clip the output to [-F, F], in the target's units (logits, for classes).
    standardize : bool
        If false, numbers reach the network as given, the target's included.
    column_kinds : dict or None
        Maps an input's name or position to "number", "category", "date" or "text", in place of the
        guess. Such a column is never set aside as an identifier.
    monotonic_cst : dict, array or None
        1 for each number that the prediction must rise with, -1 for fall, and 0 for neither. That
        is the mean, or the chance of the second class, or of the higher ones if they are ordered.
    roles : dict or None
        Maps "group" or "weight", and for the regressor "event", "upper", "error", "exposure" or
        "trials", to the column of X that plays it, by name or position. That column is no input.
        "time" names the dates or numbers that order the rows: a column, the index, or a list such
        as a year and a month. By default it is the date that predicts best, and None turns it off.
        "location" names two columns of coordinates, such as ["latitude", "longitude"], which get a
        Gaussian process over places. Columns with such names take the role by default, any other
        pair is taken as planar, and None turns it off. The time and the location stay inputs.
    time_limit : float or None
        Seconds for the whole fit. Sampling is shortened to end by then; compiling cannot be.
    max_time : float or None
        Another name for `time_limit`.
    checkpoint : path or None
        Save the run there as it goes. The same call resumes it, and more `draws` extend it.
    n_jobs : int or None
        Threads, as in scikit-learn. The results do not depend on it.
    random_state : int, random generator or None
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    diagnostics_
        Whether sampling worked and the model suits the data: `.ok`, `.rhat`, `.ess` and
        `.warnings`. `.held_out` has the error and coverage on rows held out of the fit, and
        `.strays` the rows whose target was discounted. `.time` lists the time's columns. Printed,
        it also names each target's shape.
    inclusion_probabilities_
        Under a sparse prior: how often each weight is on, by layer, unit and source.
    width_posterior_
        If the width was sampled: a Series from width to probability. With a width for each layer
        it is their mean, and `layer_width_posterior_` has a column for each. Under `Besov()`,
        `resolution_posterior_` is the same by resolution. `width_posterior_error_` has each
        probability's Monte Carlo standard error.
    n_features_in_, feature_names_in_
        As in scikit-learn.
"""


@dataclass(eq=False, repr=False)
class BaseBNN(BaseEstimator):  # type: ignore[misc]
    """Only what samples imports JAX, and only when it is called."""

    _targets: ClassVar[type[Targets]]

    hidden: str | tuple[int, ...] | Architecture = "auto"
    _: KW_ONLY
    activation: str = "auto"
    negative_slope: float = 0.1
    prior: str | Prior = "auto"
    likelihood: str | Likelihood = "auto"
    terms: Sequence[Term] | None = None
    method: str | Method = "auto"
    effort: str = "standard"
    chains: int | None = None
    draws: int | None = None
    output_bound: float | None = None
    standardize: bool = True
    column_kinds: Mapping[Any, str] | None = None
    monotonic_cst: Any = None
    roles: Mapping[str, Any] | None = None
    time_limit: float | None = None
    max_time: float | None = None
    checkpoint: PathLike | None = None
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior. Weights are relative, unless the table is one of frequencies."""
        from dubito.fitting.fit import encode, fit

        config = self._config()
        return self._adopt(fit(config, encode(config, self._targets, X, y, sample_weight)))

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from new rows, without the old ones. This approximates a refit on all of them."""
        from dubito.fitting.update.update import update

        return self._adopt(update(self._config(), fitted_of(self), X, y, sample_weight))

    def forecast(self, horizon: int = 12, future: Any = None, level: float = 0.9) -> pd.DataFrame:
        """A row for each group and each of so many steps after the last training row.

        After the time and the group come `mean`, `sd`, `lower` and `upper`, or for classes
        `predicted` and each one's probability. `future` holds any other inputs at those times.
        """
        return forecasting.forecast(fitted_of(self), horizon, future, level)

    def relevance(self, level: float = 0.9) -> pd.DataFrame:
        """How much each input column moves the function, as a share of the target's sd.

        The columns are `mean`, `lower` and `upper`. It was measured on the training rows.
        """
        return explaining.relevance(fitted_of(self), level)

    def partial_dependence(self, X: Any, column: Any, level: float = 0.9) -> pd.DataFrame:
        """The mean prediction over X's rows as a column or a pair varies, with a credible band."""
        inputs = self._inputs(X)
        return dependence.partial_dependence(fitted_of(self).revealed(X), inputs, column, level)

    def leave_one_out(self, X: Any, y: Any) -> pd.DataFrame:
        """How each training row would be predicted without it, by Pareto-smoothed weights.

        The index holds the positions of the rows that have a target.
        """
        return held_out.table(fitted_of(self), self._fitted.observe(X, y))

    def explain(
        self, X: Any, background: Any = None, level: float = 0.9, *, outcome: Any = None
    ) -> Explanation:
        """Each column's Shapley contribution to each row's prediction, with credible bounds.

        Rows are set against those of `background`. Without it, they are set against each column's
        training values, as if the columns were independent. `outcome` names a target or a class.
        """
        return explain(fitted_of(self), X, background, level, outcome)

    def contrast(
        self, X_a: Any, X_b: Any, level: float = 0.9, *, outcome: Any = None
    ) -> pd.DataFrame:
        """By row, f(a) - f(b): `mean`, `lower`, `upper` and `p_greater`. It is no causal effect."""
        return contrast(fitted_of(self), X_a, X_b, level, outcome)[0]

    def total(
        self, X: Any, by: Any = None, level: float = 0.9, *, outcome: Any = None
    ) -> pd.DataFrame:
        """The sum of the rows' outcomes, or the count of a class: `mean`, `sd`, `lower`, `upper`.

        `by` is a column of X, a list of them, or a label for each row. The index has the segments.
        """
        return total(fitted_of(self), X, by, level, outcome)

    def drift(self, X: Any) -> pd.DataFrame:
        """By input: its `distance` from the training rows, and whether it has `shifted`."""
        return drift(fitted_of(self), X)

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` or `predict_set` split-conformal, from rows not seen in the fit.

        They then hold at least their level on average, whatever the model gets wrong. The
        predictive distribution itself does not change.
        """
        return self._adopt(fitted_of(self).calibrated(self._fitted.observe(X, y)))

    def suggest(
        self,
        candidates: Any,
        n: int = 5,
        goal: Any = "maximize",
        *,
        measured: Any = None,
        pending: Any = None,
    ) -> Ints:
        """Positions of `n` varied rows to measure next. See `propose` for the other arguments."""
        return suggest(fitted_of(self), self._inputs(candidates), n, goal, measured, pending)

    def propose(
        self,
        space: Mapping[Any, Any],
        n: int = 5,
        goal: Any = "maximize",
        constraints: Any = None,
        measured: Any = None,
        pending: Any = None,
    ) -> pd.DataFrame:
        """The next `n` experiments, with their predictions.

        `space` maps each input to a range (a pair) or to choices (a list). A goal is "maximize",
        "minimize", "learn", a number to hit, or a mapping from targets to those. A constraint is
        (coefficients, low, high). The batch is to improve on the rows `measured` and `pending`.
        """
        fitted = fitted_of(self)
        return propose(fitted, Space(fitted.schema, space, constraints), n, goal, measured, pending)

    def to_arviz(self, X: Any, y: Any) -> Any:
        """The function's draws at these rows and their log likelihood, for `arviz.loo`."""
        return to_arviz(fitted_of(self), self._fitted.observe(X, y))

    def save(self, path: PathLike) -> None:
        """Write a model file, which `dubito.load` opens. Rare labels are kept as digests."""
        model_file.save(path, self.get_params(deep=False) | {"checkpoint": None}, fitted_of(self))

    def export(
        self,
        path: PathLike,
        level: float = 0.9,
        outputs: str | Sequence[str] | None = None,
        dtype: Any = "float64",
    ) -> None:
        """Write an ONNX graph from raw columns to predictions, which needs nothing of dubito's.

        A regressor's has `mean`, `sd`, and `lower` and `upper` at that level. A classifier's has
        `label` and `probabilities`. With `outputs`, the graph computes only those. `dtype` is that
        of the numbers that go in and come out: "float64" or "float32".
        """
        export(fitted_of(self), path, level, outputs, dtype)

    def _config(self) -> Any:
        from dubito.fitting.config import FitConfig

        check_can_compile()
        return FitConfig.of(self, is_classifier(self))

    def _prior_predictive(self, X: Any, y: Any, draws: int) -> Any:
        from dubito.fitting.fit import draw_from_prior, encode

        config = self._config()
        table = encode(config, self._targets, X, y, None)
        prior = draw_from_prior(config, table, draws)
        return predictive(prior, table.targets, table.schema.encode(X))

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted: Fitted = replace(
            fitted, posterior=replace(fitted.posterior, n_jobs=self.n_jobs)
        )
        self.diagnostics_: Diagnostics = fitted.diagnostics
        names = fitted.schema.names
        self.n_features_in_ = len(names)
        optional = {
            "feature_names_in_": np.array(names, dtype=object) if fitted.schema.named else None,
            "classes_": fitted.targets.classes,
            "inclusion_probabilities_": structure.inclusion_probabilities(fitted),
            **dict(zip(_WIDTHS, structure.width_posteriors(fitted), strict=True)),
            "width_posterior_error_": structure.width_errors(fitted),
        }
        for name, value in optional.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        return self

    def _inputs(self, X: Any) -> Inputs:
        return fitted_of(self).schema.encode(X, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.dict = True
        tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def fitted_of(model: BaseBNN) -> Fitted:
    """The one way to an estimator's fit. It predicts on the estimator's `n_jobs`."""
    if not hasattr(model, "_fitted"):
        check_is_fitted(model)
    if (fitted := model._fitted).posterior.n_jobs != model.n_jobs:
        return replace(fitted, posterior=replace(fitted.posterior, n_jobs=model.n_jobs))
    return fitted
