"""Hand a fit to ArviZ."""

from typing import Any

import numpy as np

from dubito.core.fitted.fitted import Fitted, Observed
from dubito.core.fitted.posterior import log_likelihoods


def to_arviz(fitted: Fitted, observed: Observed) -> Any:
    try:
        import arviz
    except ImportError:
        raise ImportError("to_arviz needs ArviZ. Install it with: pip install arviz") from None

    def of_block(each: Any, rows: slice) -> np.ndarray:
        by_row = log_likelihoods(each, observed.y[:, rows]).sum(axis=1, keepdims=True)
        return np.concatenate([by_row, each.mean()], axis=1)

    joined = fitted.posterior.map_rows(of_block, observed.inputs)
    joined = joined.reshape(-1, fitted.diagnostics.draws, *joined.shape[1:])
    function, outcomes = joined[:, :, 1:].swapaxes(2, 3), fitted.targets.outcomes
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
