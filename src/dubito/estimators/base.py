"""What the regressor and the classifier share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dubito.architectures.base import Architecture
from dubito.common import checks
from dubito.common.arrays import Ints
from dubito.common.files import PathLike
from dubito.common.workers import worker_count
from dubito.diagnostics.verdict import Diagnostics
from dubito.estimators import explaining, held_out, planning, training, updating
from dubito.estimators.exporting import to_arviz
from dubito.estimators.inclusion import inclusion_probabilities
from dubito.estimators.suggesting import suggest
from dubito.estimators.targets import Observed
from dubito.estimators.widths import width_attributes
from dubito.likelihoods.base import Likelihood
from dubito.model.fitted import Fitted
from dubito.model.posterior import Member, Posterior
from dubito.priors.base import Prior
from dubito.samplers.base import Sampler
from dubito.storage import model_file
from dubito.tables.inputs import Inputs

PARAMETERS = """
    Parameters
    ----------
    hidden : "auto", tuple of int, "adaptive" or an object
        The widths of the hidden layers; `()` is a linear model. "adaptive" samples the width, and
        `dubito.architectures` sizes the network by theory.
    activation : "auto", "relu", "leaky_relu", "tanh" or "silu"
        With `hidden`, `activation` and `prior` all "auto", the fit is an ensemble of tanh and
        leaky-ReLU networks with a linear path. Setting any of them gives one plain network.
    negative_slope : float in [0, 1)
        The slope of "leaky_relu" below zero.
    prior, likelihood, method : "auto", a name or an object
        See `dubito.priors`, `dubito.likelihoods` and `dubito.methods`.
    effort : "quick", "standard" or "thorough"
        Sets the network's width and the number and length of the chains.
    chains, draws : int or None
        Override the effort. `draws` counts those kept per chain.
    output_bound : float or None
        Clip the output to [-F, F], in the target's units (logits, for classes).
    standardize : bool
        If false, numbers reach the network as given, the target's included.
    column_kinds : dict or None
        Maps an input's name or position to "number", "category" or "date", in place of the guess.
        Such a column is never set aside as an identifier.
    max_time : float or None
        Seconds. Sampling is shortened to end by then; compiling cannot be.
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
        Whether sampling worked: `.ok`, `.rhat`, `.ess` and `.warnings`. It prints well.
    inclusion_probabilities_
        Under a sparse prior: how often each weight is on, by layer, unit and source.
    width_posterior_
        If the width was sampled: a Series from width to probability. With a width for each layer
        it is their mean, and `layer_width_posterior_` has a column for each. Under `Besov()`,
        `resolution_posterior_` is the same by resolution.
    n_features_in_, feature_names_in_
        As in scikit-learn.
"""


class BaseBNN(BaseEstimator, ABC):  # type: ignore[misc]
    _fitted: Fitted

    def __init__(
        self,
        hidden: str | tuple[int, ...] | Architecture = "auto",
        *,
        activation: str = "auto",
        negative_slope: float = 0.1,
        prior: str | Prior = "auto",
        likelihood: str | Likelihood = "auto",
        method: str | Sampler = "auto",
        effort: str = "standard",
        chains: int | None = None,
        draws: int | None = None,
        output_bound: float | None = None,
        standardize: bool = True,
        column_kinds: Mapping[Any, str] | None = None,
        max_time: float | None = None,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.negative_slope = negative_slope
        self.prior = prior
        self.likelihood = likelihood
        self.method = method
        self.effort = effort
        self.chains = chains
        self.draws = draws
        self.output_bound = output_bound
        self.standardize = standardize
        self.column_kinds = column_kinds
        self.max_time = max_time
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _observe(self, y: Any) -> Observed:
        """Read the targets."""

    @abstractmethod
    def _likelihood(self, observed: Observed) -> Likelihood:
        """Resolve the `likelihood` argument, and check that it suits these targets."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior. A row of weight 2 counts as two such rows."""
        return self._adopt(training.fit(self, X, y, sample_weight))

    def update(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from new rows, without the old ones. This approximates a refit on all of them."""
        check_is_fitted(self)
        return self._adopt(updating.update(self, X, y, sample_weight))

    def _prior(self, X: Any, y: Any, draws: int) -> tuple[Posterior, training.Training]:
        checks.whole("draws", draws)
        planning.check_arguments(self)
        rows, plan, units = training.set_up(self, X, y, None)
        rng = np.random.default_rng(plan.seed)
        shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
        members = (
            Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own)
        )
        return Posterior(tuple(members), units).after(rows.whitening), rows

    def relevance(self, level: float = 0.9) -> pd.DataFrame:
        """How much each input column moves the function, as a share of the target's sd.

        The columns are `mean`, `lower` and `upper`. It was measured on the training rows.
        """
        check_is_fitted(self)
        return explaining.relevance(self._fitted, level)

    def partial_dependence(self, X: Any, column: str | int, level: float = 0.9) -> pd.DataFrame:
        """The mean prediction over X's rows as one column varies, with a credible band."""
        inputs = self._inputs(X)
        return explaining.partial_dependence(self._fitted, inputs, column, level)

    def leave_one_out(self, X: Any, y: Any) -> pd.DataFrame:
        """How each training row would be predicted without it, by Pareto-smoothed weights.

        The index holds the positions of the rows that have a target.
        """
        return held_out.table(self, X, y)

    def suggest(self, candidates: Any, n: int = 5, goal: str = "maximize") -> Ints:
        """Positions of `n` varied rows to measure next: to "maximize", "minimize" or "learn"."""
        inputs = self._inputs(candidates)
        return suggest(self._fitted.posterior, inputs, n, goal, worker_count(self.n_jobs))

    def to_arviz(self, X: Any, y: Any) -> Any:
        """The function's draws at these rows and their log likelihood, for `arviz.loo`."""
        return to_arviz(self, X, y)

    def save(self, path: PathLike) -> None:
        """Write a model file, which `dubito.load` opens. It holds no training rows."""
        check_is_fitted(self)
        model_file.save(path, self.get_params(deep=False) | {"checkpoint": None}, self._fitted)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        self.diagnostics_: Diagnostics = fitted.diagnostics
        names = [column.name for column in fitted.schema.columns]
        self.n_features_in_ = len(names)
        optional = {
            "feature_names_in_": np.array(names, dtype=object) if fitted.schema.named else None,
            "classes_": fitted.targets.classes,
            "inclusion_probabilities_": inclusion_probabilities(fitted),
            **width_attributes(fitted.widths),
        }
        for name, value in optional.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        return self

    def _inputs(self, X: Any) -> Inputs:
        check_is_fitted(self)
        return self._fitted.schema.encode(X, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
