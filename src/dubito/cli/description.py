"""What a model holds, as plain data."""

from dataclasses import asdict
from typing import Any

from dubito.explain import structure
from dubito.papers.theorems import theorems
from dubito.prediction.fitted import Fitted


def describe_model(fitted: Fitted, hidden: object) -> dict[str, Any]:
    members, classes = fitted.posterior.members, fitted.targets.classes
    first = fitted.posterior.model
    each = first.likelihood.by_target(len(fitted.targets.names))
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
        "likelihood": " and ".join(dict.fromkeys(own.text() for own in each)),
        **_sparsity(fitted),
        **_width(fitted),
        "theorems": theorems(fitted, hidden),
        "draws": fitted.posterior.size,
        "columns": [column.describe() for column in fitted.schema.columns],
        "diagnostics": {"ok": fitted.diagnostics.ok, **asdict(fitted.diagnostics)},
    }


def _width(fitted: Fitted) -> dict[str, Any]:
    if (shares := structure.width_posteriors(fitted)[0]) is None:
        return {}
    low, median, high = shares.index[shares.cumsum().searchsorted([0.05, 0.5, 0.95])]
    return {
        "width": f"{median} (90% from {low} to {high})",
        "width_posterior": shares[shares > 0].to_dict(),
    }


def _sparsity(fitted: Fitted) -> dict[str, Any]:
    if (shares := structure.inclusion_probabilities(fitted)) is None:
        return {}
    by_input = shares.loc[1].groupby("source", sort=False).mean()
    return {"weights_on": round(float(shares.sum()), 1), "inclusion": by_input.to_dict()}
