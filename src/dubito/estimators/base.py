"""The arguments and the methods that the regressor and the classifier share."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dubito.common.arrays import Floats, Ints
from dubito.common.files import PathLike
from dubito.data.inputs import Inputs
from dubito.data.targets import Targets
from dubito.design.acquisition import propose, suggest
from dubito.design.space import Space
from dubito.diagnostics.verdict import Diagnostics
from dubito.explain import dependence, structure
from dubito.explain.dependence import contrast
from dubito.explain.drift import drift
from dubito.explain.effects import effect
from dubito.explain.inference_data import to_arviz
from dubito.explain.relevance import relevance
from dubito.explain.shapley import Explanation, explain
from dubito.explain.totals import total
from dubito.forecast import future as forecasting
from dubito.kernels.llvm.calls import check_can_compile
from dubito.model.architectures.base import Architecture
from dubito.model.likelihoods.base import Likelihood
from dubito.model.methods import Method
from dubito.model.priors.base import Prior
from dubito.model.terms.base import Term
from dubito.persistence import model_file
from dubito.persistence.export import export, text_features
from dubito.prediction.fitted import Fitted, predictive
from dubito.validation.leave_one_out import table as leave_one_out_table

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
        For the regressor. A stated range is a bound, and None leaves an end or both open. "auto"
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
        "treatment" names a column of a few levels whose `effect` is wanted; "arm=placebo" also
        names the control, which by default is False, 0 or the first level. It stays an input.
    time_limit : float or None
        Seconds for the whole fit. Sampling is shortened to end by then; compiling cannot be.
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
        `.strays` the outliers that were discounted. `.time` lists the time's columns. Printed,
        it also names each target's family.
    inclusion_probabilities_
        Under a sparse prior: how often each weight is on, by layer, unit and source.
    width_posterior_
        If the width was sampled: a Series from width to probability. With a width for each layer
        it is their mean, and `layer_width_posterior_` has a column for each. Under `Besov()`,
        `resolution_posterior_` is the same by resolution. `width_posterior_error_` has each
        probability's Monte Carlo standard error.
    poor_overlap_
        With a treatment: the positions of the rows that could hardly have had another level.
    log_evidence_, log_evidence_error_
        With `method="tempering"`: log p(y | X), with y in its own units, and its standard error.
    n_features_in_, feature_names_in_
        As in scikit-learn.
"""


@dataclass(eq=False, repr=False)
class BaseBNN(BaseEstimator):  # type: ignore[misc]
    """The base of both estimators. Only the methods that sample import JAX, when they are called.

    The examples of all methods continue from that of `fit`.
    """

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
    checkpoint: PathLike | None = None
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, and check it on held-out rows.

        Parameters
        ----------
        X : table
            A pandas or polars frame, an array, a sparse matrix, a list of rows or of dicts, or a
            dict of one row or of columns. It may hold numbers, categories, dates, text and missing
            values.
        y : array-like
            The target of each row. With several columns, an axis of targets follows the row axis in
            every result of a regressor.
        sample_weight : array-like, optional
            The weight of each row. Weights are relative, unless the table is one of frequencies.

        Returns
        -------
        self
            The estimator itself.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from dubito import BNNRegressor
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = BNNRegressor(effort="quick", random_state=0).fit(X[:300], y[:300])
        >>> model.diagnostics_.ok
        True
        """
        from dubito.design.gaussian_process import fit_gaussian_process
        from dubito.fitting.fit import encode, fit

        config = self._config()
        table = encode(config, self._targets, X, y, sample_weight)
        fitted = fit(config, table)
        # `propose` needs this while the rows are few, and the model does not keep them.
        smooth = fit_gaussian_process(table) if config.recalibrates else None
        return self._adopt(replace(fitted, smooth=smooth))

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from new rows, without the old ones. This approximates a refit on all of them.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like
            The target of each row.
        sample_weight : array-like, optional
            The weight of each row. Weights are relative, unless the table is one of frequencies.

        Returns
        -------
        self
            The estimator itself.

        Examples
        --------
        >>> model = model.update(X[300:350], y[300:350])
        """
        from dubito.fitting.update.update import update

        return self._adopt(update(self._config(), fitted_of(self), X, y, sample_weight))

    def forecast(self, horizon: int = 12, future: Any = None, level: float = 0.9) -> pd.DataFrame:
        """Predict each series at the next steps after the last training row.

        Parameters
        ----------
        horizon : int, default=12
            The number of steps.
        future : table, optional
            The values of any other inputs at the times to forecast.
        level : float, default=0.9
            The probability that the central interval holds.

        Returns
        -------
        pandas.DataFrame
            The time and the group, and then `mean`, `sd`, `lower` and `upper`, or for classes
            `predicted` and `p_<class>`. With several targets, those names start with the target's.

        Examples
        --------
        >>> days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60)})
        >>> daily = BNNRegressor(effort="quick", random_state=0).fit(days, y[:60])
        >>> len(daily.forecast(7))
        7
        """
        return forecasting.forecast(fitted_of(self), horizon, future, level)

    def relevance(self, level: float = 0.9) -> pd.DataFrame:
        """Return how much each input column moves the regression function.

        That is the column's total effect on the training rows, √(½ E[(f(x) - f(x'))²]) where x'
        takes the column from another row, as a share of the target's standard deviation.

        Parameters
        ----------
        level : float, default=0.9
            The probability that the central interval holds.

        Returns
        -------
        pandas.DataFrame
            `mean`, `lower` and `upper` for each input column.

        Examples
        --------
        >>> list(model.relevance())
        ['mean', 'lower', 'upper']
        """
        return relevance(fitted_of(self), level)

    def partial_dependence(self, X: Any, column: Any, level: float = 0.9) -> pd.DataFrame:
        """Return the mean prediction as one column or a pair varies, with a credible band.

        Parameters
        ----------
        X : table
            The rows over which to average, of which up to 100 are used.
        column : str, int or pair
            The name or position of the column to vary.
        level : float, default=0.9
            The probability that the central interval holds.

        Returns
        -------
        pandas.DataFrame
            `outcome`, `value`, `mean`, `lower` and `upper`. A category shows up to 100 levels. A
            pair adds `second_value`, with up to 15 values of each column.

        Examples
        --------
        >>> curve = model.partial_dependence(X, "bmi")
        """
        inputs = self._inputs(X)
        return dependence.partial_dependence(fitted_of(self).revealed(X), inputs, column, level)

    def leave_one_out(self, X: Any, y: Any) -> pd.DataFrame:
        """Predict each training row as if it had been left out, by Pareto-smoothed importance
        sampling.

        Rows of another table are scored as new ones.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like
            The target of each row.

        Returns
        -------
        pandas.DataFrame
            `log_density` and `pareto_k`, with `mean` and `pit` or each class's probability. The
            index holds the positions of the rows that have a target.

        Examples
        --------
        >>> elpd = model.leave_one_out(X[:300], y[:300])["log_density"].sum()
        """
        return leave_one_out_table(fitted_of(self), self._fitted.observe(X, y))

    def explain(
        self, X: Any, background: Any = None, level: float = 0.9, *, outcome: Any = None
    ) -> Explanation:
        """Return each column's Shapley contribution to each row's prediction.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        background : table, optional
            The rows to compare with. By default each column's training values serve, as if the
            columns were independent.
        level : float, default=0.9
            The probability that the central interval holds.
        outcome : str or class, optional
            The target or class to answer for. By default it is the only target, or the positive
            class.

        Returns
        -------
        Explanation
            The frames `mean`, `lower` and `upper`, with the `base` value and the `outcome`.

        Examples
        --------
        >>> model.explain(X[:2], background=X[:50]).mean.shape
        (2, 10)
        """
        return explain(fitted_of(self), X, background, level, outcome)

    def contrast(
        self, X_a: Any, X_b: Any, level: float = 0.9, *, outcome: Any = None
    ) -> pd.DataFrame:
        """Return the difference f(a) - f(b) of the regression function, row by row.

        It is an association, and the prior shrinks a weak one. For the effect of a treatment, fit
        with the `treatment` role.

        Parameters
        ----------
        X_a : table
            The rows a.
        X_b : table
            The rows b, as many as those.
        level : float, default=0.9
            The probability that the central interval holds.
        outcome : str or class, optional
            The target or class to answer for. By default it is the only target, or the positive
            class.

        Returns
        -------
        pandas.DataFrame
            `mean`, `lower`, `upper` and `p_greater`. `attrs["outcome"]` names what they are of,
            and `attrs["average"]` is a dict of the same four for the mean over the rows.

        Examples
        --------
        >>> change = model.contrast(X.assign(bmi=0.05), X.assign(bmi=0.0))
        """
        return contrast(fitted_of(self), X_a, X_b, level, outcome)

    def effect(
        self, X: Any = None, by: Any = None, on: str = "all", level: float = 0.9
    ) -> pd.DataFrame:
        """Return the average effect of each level of the treatment, against the control.

        It is causal only if every common cause of the treatment and the outcome is an input.

        Parameters
        ----------
        X : table, optional
            The rows over which to average. By default they are the training rows, whose
            effect has a doubly robust correction.
        by : str, list or array-like, optional
            The segments: a column of X, a list of columns, or a label for each row.
        on : {"all", "treated"}, default="all"
            Whether to average over all rows, or over those that had the level.
        level : float, default=0.9
            The probability that the central interval holds.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper` for each segment and level. For two classes they
            are differences in the probability of the positive class.

        Examples
        --------
        >>> trial = X.assign(treated=X.index % 2)
        >>> study = BNNRegressor(roles={"treatment": "treated"}, effort="quick", random_state=0)
        >>> list(study.fit(trial, y + 20 * trial["treated"]).effect())
        ['mean', 'sd', 'lower', 'upper']
        """
        return effect(fitted_of(self), X, by, on, level)

    def total(
        self, X: Any, by: Any = None, level: float = 0.9, *, outcome: Any = None
    ) -> pd.DataFrame:
        """Predict the sum of the rows' outcomes, or the count of a class.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        by : str, list or array-like, optional
            The segments: a column of X, a list of columns, or a label for each row.
        level : float, default=0.9
            The probability that the central interval holds.
        outcome : str or class, optional
            The target or class to answer for. By default it is the only target, or the positive
            class.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, `lower` and `upper` for each segment.

        Examples
        --------
        >>> len(model.total(X, by="sex"))
        2
        """
        return total(fitted_of(self), X, by, level, outcome)

    def drift(self, X: Any) -> pd.DataFrame:
        """Test whether a batch of rows differs from the training rows, column by column.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        pandas.DataFrame
            For each input, its `distance` from the training rows and whether it has `shifted`.

        Examples
        --------
        >>> bool(model.drift(X.assign(bmi=X["bmi"] + 0.1)).loc["bmi", "shifted"])
        True
        """
        return drift(fitted_of(self), X)

    def calibrate(self, X: Any, y: Any) -> Self:
        """Make `predict_interval` or `predict_set` split-conformal, from rows not seen in the fit.

        They then hold at least their level on average, whatever the model gets wrong. The
        predictive distribution does not change. A level of 0.9 needs 9 rows, and 0.99 needs 99.
        Training rows are left out, and a table that is mostly such is refused. `fit` undoes it.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like
            The target of each row.

        Returns
        -------
        self
            The estimator itself.

        Examples
        --------
        >>> model = model.calibrate(X[350:], y[350:])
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
        """Choose a varied batch of rows to measure next, among candidates.

        Parameters
        ----------
        candidates : table
            The rows to choose from.
        n : int, default=5
            The number of experiments.
        goal : str, float or dict, default="maximize"
            "maximize", "minimize", "learn", a value to hit, or a mapping from targets to those.
        measured : table, optional
            Rows already measured, on which the batch is to improve.
        pending : table, optional
            Rows under way, which the batch need not repeat.

        Returns
        -------
        ndarray of int
            The positions of the chosen rows.

        Examples
        --------
        >>> len(model.suggest(X[300:], n=3))
        3
        """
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
        """Choose the next experiments anywhere in a space of settings.

        Parameters
        ----------
        space : dict
            For each input, a range (a pair) or choices (a list).
        n : int, default=5
            The number of experiments.
        goal : str, float or dict, default="maximize"
            "maximize", "minimize", "learn", a value to hit, or a mapping from targets to those.
        constraints : list, optional
            Linear constraints, each as (coefficients, low, high).
        measured : table, optional
            Rows already measured, on which the batch is to improve.
        pending : table, optional
            Rows under way, which the batch need not repeat.

        Returns
        -------
        pandas.DataFrame
            The settings of each experiment, with its prediction.

        Examples
        --------
        >>> len(model.propose({name: (-0.05, 0.05) for name in X}, n=2))
        2
        """
        fitted = fitted_of(self)
        return propose(fitted, Space(fitted.schema, space, constraints), n, goal, measured, pending)

    def to_arviz(self, X: Any, y: Any, weights: bool = False) -> Any:
        """Return the posterior draws, and what they predict at these rows, for ArviZ.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.
        y : array-like
            The target of each row.
        weights : bool, default=False
            Whether to add each layer's weights and biases, and the learned scales of the other
            terms. The draws do not keep the learned scales of the network's own prior.

        Returns
        -------
        InferenceData or DataTree
            The first under ArviZ 0.23, and the second under 1.x. The group `posterior` has the
            `function` E[y | x], a numeric target's `noise_sd` (the root of the mean noise variance
            at these rows), and a sampled `width` or `resolution`. The groups `log_likelihood`,
            `posterior_predictive` and `observed_data` have `y`. In `sample_stats`, `energy` is the
            negative log likelihood of these rows, and not a Hamiltonian.

        Examples
        --------
        >>> data = model.to_arviz(X[:300], y[:300])
        """
        return to_arviz(fitted_of(self), self._fitted.observe(X, y), weights)

    def save(self, path: PathLike) -> None:
        """Write a model file, which `dubito.load` opens. Rare labels are kept only as digests.

        Parameters
        ----------
        path : str or path
            The file to write. It is replaced only once the new one is whole.

        Examples
        --------
        >>> model.save("diabetes.dubito")
        """
        model_file.save(path, self.get_params(deep=False) | {"checkpoint": None}, fitted_of(self))

    def export(
        self,
        path: PathLike,
        level: float = 0.9,
        outputs: str | Sequence[str] | None = None,
        dtype: Any = "float64",
    ) -> None:
        """Write an ONNX graph from raw columns to predictions, which needs nothing of dubito's.

        Parameters
        ----------
        path : str or path
            The file to write. It is replaced only once the new one is whole.
        level : float, default=0.9
            The probability that the central interval holds.
        outputs : str or list of str, optional
            The outputs that the graph computes. By default a regressor's has `mean`, `sd`, `lower`
            and `upper`, and a classifier's `label` and `probabilities`.
        dtype : {"float64", "float32"}, default="float64"
            The type of the numbers that go in and come out.

        Examples
        --------
        >>> model.export("diabetes.onnx", outputs=["mean"])
        """
        export(fitted_of(self), path, level, outputs, dtype)

    def text_features(self, X: Any) -> dict[str, Floats]:
        """Return what an exported graph takes in place of each text column.

        Parameters
        ----------
        X : table
            The input columns, as at the fit.

        Returns
        -------
        dict of ndarray
            For each text column, its features as (rows, features), with NaN for a missing text.

        Examples
        --------
        >>> model.text_features(X)
        {}
        """
        return text_features(fitted_of(self), X)

    def _config(self) -> Any:
        from dubito.fitting.config import FitConfig
        from dubito.forecast import steps

        check_can_compile()
        return FitConfig.of(self, is_classifier(self), steps)

    def _prior_predictive(self, X: Any, y: Any, draws: int) -> Any:
        from dubito.fitting.fit import draw_from_prior, encode

        config = self._config()
        table = encode(config, self._targets, X, y, None)
        prior = draw_from_prior(config, table, draws)
        return predictive(prior, table.targets, table.schema.encode(X))

    def _adopt(self, fitted: Fitted) -> Self:
        """Take on a fit, and set the public attributes from it."""
        self._fitted: Fitted = replace(
            fitted, posterior=replace(fitted.posterior, n_jobs=self.n_jobs)
        )
        self.diagnostics_: Diagnostics = fitted.diagnostics
        names, evidence = fitted.schema.names, fitted.diagnostics.evidence
        self.n_features_in_ = len(names)
        optional = {
            "feature_names_in_": np.array(names, dtype=object) if fitted.schema.named else None,
            "classes_": fitted.targets.classes,
            "inclusion_probabilities_": structure.inclusion_probabilities(fitted),
            **dict(zip(_WIDTHS, structure.width_posteriors(fitted), strict=True)),
            "poor_overlap_": fitted.effects and fitted.effects.poor_overlap,
            "log_evidence_": evidence and evidence.log_evidence,
            "log_evidence_error_": evidence and evidence.error,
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
    """Return an estimator's fit, set to predict on the estimator's `n_jobs`."""
    if not hasattr(model, "_fitted"):
        check_is_fitted(model)
    if (fitted := model._fitted).posterior.n_jobs != model.n_jobs:
        # The copy is kept, or each call would have to prepare the draws again.
        model._fitted = replace(fitted, posterior=replace(fitted.posterior, n_jobs=model.n_jobs))
    return model._fitted
