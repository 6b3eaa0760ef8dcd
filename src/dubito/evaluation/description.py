"""What a model holds, as plain data."""

from dataclasses import asdict
from typing import Any

from dubito.estimators.base import BaseBNN
from dubito.evaluation.theorems import theorems
from dubito.tables.cells.text import tidy


def describe_model(model: BaseBNN) -> dict[str, Any]:
    fitted = model._fitted
    members, classes = fitted.posterior.members, fitted.targets.classes
    first = members[0].model
    return {
        "task": "regression" if classes is None else "classification",
        "targets": list(fitted.targets.names),
        **({} if classes is None else {"classes": list(map(tidy, classes))}),
        "rows": fitted.rows,
        "networks": [member.model.network.describe() for member in members],
        "parameters": [member.model.network.size for member in members],
        "prior": first.prior.text(),
        "assumption_1": str(first.prior.assumption()),
        "likelihood": first.likelihood.text(),
        **_sparsity(model),
        **_width(model),
        "theorems": theorems(model),
        "draws": fitted.posterior.size,
        "columns": [column.describe() for column in fitted.schema.columns],
        "diagnostics": {"ok": fitted.diagnostics.ok, **asdict(fitted.diagnostics)},
    }


def _width(model: BaseBNN) -> dict[str, Any]:
    if not hasattr(model, "width_posterior_"):
        return {}
    shares = model.width_posterior_
    low, median, high = shares.index[shares.cumsum().searchsorted([0.05, 0.5, 0.95])]
    return {
        "width": f"{median} (90% from {low} to {high})",
        "width_posterior": shares[shares > 0].to_dict(),
    }


def _sparsity(model: BaseBNN) -> dict[str, Any]:
    if not hasattr(model, "inclusion_probabilities_"):
        return {}
    shares = model.inclusion_probabilities_
    by_input = shares.loc[1].groupby("source", sort=False).mean()
    return {"weights_on": round(float(shares.sum()), 1), "inclusion": by_input.to_dict()}
