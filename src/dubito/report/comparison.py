"""Rank models of one table."""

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

    On any other table, the score is the plain held-out log density. The result has a row for each
    model, best first, and these columns:

    - `elpd`, `se`: the summed log predictive density (higher is better) and its standard error;
    - `elpd_diff`, `se_diff`: the shortfall from the best model, and its paired standard error;
    - `nll`: the negative score per row;
    - `unreliable_rows`: those with a Pareto k above min(1 - 1 / log10 draws, 0.7);
    - `method`: "leave-one-out" or "held-out".
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, BaseBNN) for m in models.values()):
        raise ValueError("Give the models as a dict from a name to a fitted dubito estimator.")
    return rank({name: fitted_of(model) for name, model in models.items()}, lambda _: (X, y))


def rank(
    models: Mapping[str, Fitted], table_for: Callable[[Fitted], tuple[Any, Any]]
) -> pd.DataFrame:
    if len(models) < 2:
        raise ValueError("A comparison needs two or more different models.")
    described = [model.targets for model in models.values()]
    if len({(t.classes is None, len(t.names)) for t in described}) > 1:
        raise ValueError("The models do not predict the same thing. Compare models of one target.")
    if len({tuple(own[2:] for own in m.posterior.supports) for m in models.values()}) > 1:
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

    def error(values: Any) -> float:
        return float(np.sqrt((values - np.average(values, weights=counts)) ** 2 @ counts))

    def summary(name: str) -> dict[str, Any]:
        own = scores[name].log_density
        gap = own - scores[order[0]].log_density
        return {
            "elpd": own @ counts,
            "se": error(own),
            "elpd_diff": gap @ counts,
            "se_diff": error(gap),
            "nll": -np.average(own, weights=counts),
            "unreliable_rows": int(scores[name].unreliable.sum()),
            "method": "leave-one-out" if rows[name].in_training else "held-out",
        }

    return pd.DataFrame(map(summary, order), pd.Index(order, name="model"))
