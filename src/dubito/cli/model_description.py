"""Describe a fitted model as plain data, for `dubito inspect`."""

from dataclasses import asdict
from typing import Any

from dubito.explain import structure
from dubito.papers.theorems import theorems
from dubito.prediction.fitted import Fitted


def describe_model(fitted: Fitted, hidden: object) -> dict[str, Any]:
    """Return the model's structure and diagnostics. `hidden` is the estimator's argument."""
    members, classes = fitted.posterior.members, fitted.targets.classes
    first = fitted.posterior.model
    families = first.likelihood.by_target(len(fitted.targets.names))
    return {
        "task": fitted.targets.task,
        "targets": list(fitted.targets.names),
        **({} if classes is None else {"classes": fitted.targets.outcomes}),
        "rows": fitted.rows,
        "networks": [member.model.network.describe() for member in members],
        "terms": list(dict.fromkeys(term.label() for term in first.terms)),
        "parameters": [member.model.network.size for member in members],
        "prior": first.prior.text(),
        "assumption_1": str(first.prior.assumption()),
        "likelihood": " and ".join(dict.fromkeys(family.text() for family in families)),
        **_sparsity(fitted),
        **_width(fitted),
        "theorems": theorems(fitted, hidden),
        "draws": fitted.posterior.size,
        "columns": [column.describe() for column in fitted.schema.columns],
        "diagnostics": {"ok": fitted.diagnostics.ok, **asdict(fitted.diagnostics)},
    }


def _width(fitted: Fitted) -> dict[str, Any]:
    """Return the posterior of the network's width, if the width was sampled."""
    if (posterior := structure.width_posteriors(fitted)[0]) is None:
        return {}
    low, median, high = posterior.index[posterior.cumsum().searchsorted([0.05, 0.5, 0.95])]
    return {
        "width": f"{median} (90% from {low} to {high})",
        "width_posterior": posterior[posterior > 0].to_dict(),
    }


def _sparsity(fitted: Fitted) -> dict[str, Any]:
    """Return the posterior inclusion probabilities of the weights, if the prior is sparse."""
    if (inclusion := structure.inclusion_probabilities(fitted)) is None:
        return {}
    by_input = inclusion.loc[1].groupby("source", sort=False).mean()
    return {"weights_on": round(float(inclusion.sum()), 1), "inclusion": by_input.to_dict()}
