"""Rank models of one table by their expected log predictive density."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.estimators.base import BaseBNN, fitted_of
from dubito.prediction.fitted import Fitted
from dubito.validation.leave_one_out import held_out


def compare(models: Mapping[str, BaseBNN], X: Any, y: Any) -> pd.DataFrame:
    """Rank fitted models by their leave-one-out score on the table they were fitted to.

    On any other table, the score is the plain held-out log density.

    Parameters
    ----------
    models : dict of str to estimator
        Two or more fitted models of the same target, by name.
    X : DataFrame or array of shape (rows, inputs)
        The inputs.
    y : Series, DataFrame or array
        The observed targets.

    Returns
    -------
    DataFrame
        There is a row for each model, best first, with these columns:

        - `elpd`, `se`: the summed log predictive density (higher is better) and its standard error;
        - `elpd_diff`, `se_diff`: the shortfall from the best model, and its paired standard error;
        - `nll`: the negative score per row;
        - `unreliable_rows`: the rows with a Pareto k above min(1 - 1 / log10 draws, 0.7);
        - `method`: "leave-one-out" or "held-out";
        - `log_evidence`, `log_evidence_error`: for any model that tempering fitted on this table.

    Examples
    --------
    >>> import dubito
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> linear = dubito.BNNRegressor(hidden=()).fit(X[:300], y[:300])
    >>> network = dubito.BNNRegressor().fit(X[:300], y[:300])
    >>> ranking = dubito.compare({"linear": linear, "network": network}, X[300:], y[300:])
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, BaseBNN) for m in models.values()):
        raise ValueError("Give the models as a dict from a name to a fitted dubito estimator.")
    return rank({name: fitted_of(model) for name, model in models.items()}, lambda _: (X, y))


def rank(
    models: Mapping[str, Fitted], table_for: Callable[[Fitted], tuple[Any, Any]]
) -> pd.DataFrame:
    """Return the table of `compare`. `table_for` gives the inputs and targets for a model."""
    if len(models) < 2:
        raise ValueError("A comparison needs two or more different models.")
    described = [model.targets for model in models.values()]
    if len({(t.classes is None, len(t.names)) for t in described}) > 1:
        raise ValueError("The models do not predict the same thing. Compare models of one target.")
    if len({tuple(support[2:] for support in m.posterior.supports) for m in models.values()}) > 1:
        notes.warn(
            "Some models give a value a probability where others give it a density. For whole "
            "numbers the two compare where the predictive spread is well above 1, and at a point "
            "mass they do not compare at all."
        )
    rows = {}
    for name, fitted in models.items():
        X, y = table_for(fitted)
        rows[name] = fitted.observe(X, y)
    if not all(each.in_training for each in rows.values()):
        notes.note(
            "Models that were not fitted on exactly this table are scored as on new rows. "
            "That flatters one that has seen some of them."
        )
    scores = {name: held_out(model, rows[name], repr(name)) for name, model in models.items()}
    first = next(iter(models))
    counts = models[first].repeats(rows[first].weight.max(axis=0))
    order = sorted(scores, key=lambda name: -scores[name].log_density @ counts)

    def standard_error(values: Any) -> float:
        return float(np.sqrt((values - np.average(values, weights=counts)) ** 2 @ counts))

    def summary(name: str) -> dict[str, Any]:
        log_density = scores[name].log_density
        difference = log_density - scores[order[0]].log_density
        scored = {
            "elpd": log_density @ counts,
            "se": standard_error(log_density),
            "elpd_diff": difference @ counts,
            "se_diff": standard_error(difference),
            "nll": -np.average(log_density, weights=counts),
            "unreliable_rows": int(scores[name].unreliable.sum()),
            "method": "leave-one-out" if rows[name].in_training else "held-out",
        }
        if (evidence := models[name].diagnostics.evidence) and rows[name].in_training:
            scored |= {"log_evidence": evidence.log_evidence, "log_evidence_error": evidence.error}
        return scored

    return pd.DataFrame(map(summary, order), pd.Index(order, name="model"))
