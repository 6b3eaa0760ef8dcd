"""What a model holds, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dubito.estimators.base import BaseBNN
from dubito.tables.cells.text import tidy


def describe_model(model: BaseBNN) -> dict[str, Any]:
    fitted = model._fitted
    members, classes = fitted.posterior.members, fitted.targets.classes
    first = members[0].model
    diagnostics = {
        name: None if isinstance(value, float) and not np.isfinite(value) else value
        for name, value in asdict(fitted.diagnostics).items()
    }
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
        "draws": fitted.posterior.size,
        "columns": [column.describe() for column in fitted.schema.columns],
        "diagnostics": {"ok": fitted.diagnostics.ok, **diagnostics},
    }


def _sparsity(model: BaseBNN) -> dict[str, Any]:
    if not hasattr(model, "inclusion_probabilities_"):
        return {}
    shares = model.inclusion_probabilities_
    by_input = shares.loc[1].groupby("source", sort=False).mean()
    return {"weights_on": round(float(shares.sum()), 1), "inclusion": by_input.to_dict()}
