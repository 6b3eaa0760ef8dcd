"""How good a model's predictions are on rows whose targets are known."""

from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.fitted.fitted import Fitted
from dubito.fitted.pool import share_inside

_LEAST_PROBABILITY = 1e-15


def score(fitted: Fitted, X: Any, y: Any, level: float = 0.9) -> dict[str, Any]:
    """Mean scores over the rows that have a target. Several targets are also scored singly."""
    checks.fraction("level", level)
    observed = fitted.observe(X, y, new_classes=True)
    if observed.seen:
        notes.note("The model was fitted on these rows, so expect worse scores on new ones.")
    distribution = fitted.predictive(observed.inputs)
    if fitted.targets.classes is not None:
        return class_scores(distribution.probabilities, observed.y[0])

    known, values = ~np.isnan(observed.y.T), np.nan_to_num(observed.y.T, nan=1.0)
    if fitted.conformal_scores is None:
        inside: Floats = share_inside(distribution._cdf_limits(values), level).reshape(values.shape)
    else:
        ends = fitted.interval(distribution, level).reshape(*values.shape, 2)
        inside = np.where((ends[..., 0] <= values) & (values <= ends[..., 1]), 1.0, 0.0)
    cells: dict[str, Any] = {
        "nll": -distribution.log_density(values).reshape(values.shape),
        "rmse": (distribution.mean.reshape(values.shape) - values) ** 2,
        "crps": distribution.crps(values).reshape(values.shape),
        "coverage": inside,
    }

    def over(chosen: Mask) -> dict[str, Any]:
        means = {name: float(np.mean(cell[chosen])) for name, cell in cells.items()}
        return {"rows": int(chosen.any(axis=1).sum()), **means, "rmse": means["rmse"] ** 0.5}

    scores, supports = over(known), fitted.posterior.supports
    if any(own.has_masses for own in supports):
        scores["nll_of"] = (
            "masses" if all(own.whole for own in supports) else "masses and densities"
        )
    if len(names := fitted.targets.names) > 1:
        masks = {name: known & (np.arange(len(names)) == i) for i, name in enumerate(names)}
        scores["targets"] = {name: over(mask) for name, mask in masks.items() if mask.any()}
    return scores


def class_scores(probabilities: Floats, codes: Floats) -> dict[str, Any]:
    """The Brier score is halved for two classes, as in scikit-learn."""
    if new := int(np.sum(codes < 0)):
        notes.warn(
            f"The class in {checks.counted(new, 'row')} is one that the model has never seen, "
            "so it gets them wrong with certainty."
        )
    truth = codes[:, None] == np.arange(probabilities.shape[1])
    of_truth = np.sum(probabilities * truth, axis=1)
    brier = np.mean(np.sum((probabilities - truth) ** 2, axis=1) + (codes < 0))
    return {
        "rows": len(codes),
        "log_loss": float(-np.mean(np.log(np.maximum(of_truth, _LEAST_PROBABILITY)))),
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == codes)),
        "brier": float(brier / 2 if probabilities.shape[1] == 2 else brier),
    }
