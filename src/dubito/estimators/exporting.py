"""Hand a fit to ArviZ."""

from typing import Any

import numpy as np

from dubito.common.workers import worker_count
from dubito.estimators.explaining import outcome_names
from dubito.estimators.held_out import observe
from dubito.model.pointwise import pointwise


def to_arviz(model: Any, X: Any, y: Any) -> Any:
    try:
        import arviz
    except ImportError:
        raise ImportError("to_arviz needs ArviZ. Install it with: pip install arviz") from None

    observed, fitted = observe(model, X, y), model._fitted
    posterior = fitted.posterior

    def of_block(outputs: Any, rows: slice) -> np.ndarray:
        function, cells, _ = pointwise(posterior, outputs, observed.y[:, rows])
        return np.concatenate([cells.sum(axis=1, keepdims=True), function], axis=1)

    joined = posterior.map_rows(of_block, observed.inputs, worker_count(model.n_jobs))
    joined = joined.reshape(-1, fitted.diagnostics.draws, *joined.shape[1:])
    function, outcomes = joined[:, :, 1:].swapaxes(2, 3), outcome_names(fitted)
    groups: dict[str, Any] = {
        "posterior": {"function": function if len(outcomes) > 1 else function[..., 0]},
        "log_likelihood": {"y": joined[:, :, 0]},
    }
    if len(observed.y) == 1:
        groups["observed_data"] = {"y": observed.y[0]}
    labels: dict[str, Any] = {
        "coords": {"row": observed.positions, "outcome": outcomes},
        "dims": {"y": ["row"], "function": ["row", "outcome"][: 1 + (len(outcomes) > 1)]},
    }
    # ArviZ 0.23 takes the nested form of 1.x without complaint, and makes nonsense of it.
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **labels)
    return arviz.from_dict(groups, **labels)
