"""How good a model's predictions are on rows whose targets are known."""

from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.estimators.classifier import BNNClassifier
from dubito.estimators.regressor import BNNRegressor
from dubito.estimators.targets import fingerprint, numeric_targets
from dubito.tables.cells.labels import NO_LABEL, match_labels, to_labels
from dubito.tables.cells.text import tidy

_LEAST_PROBABILITY = 1e-15


def score(
    model: BNNRegressor | BNNClassifier, X: Any, y: Any, level: float = 0.9
) -> dict[str, Any]:
    """Mean scores over the rows that have a target. Several targets are also scored singly."""
    checks.fraction("level", level)
    if isinstance(model, BNNClassifier):
        codes, known = class_codes(model.classes_, y)
        _check_known(known)
        return class_scores(model.predict_proba(X)[known], codes[known])

    values = numeric_targets(y).values.T
    known = ~np.isnan(values)
    _check_known(np.asarray(known.any(axis=1)))
    values = np.nan_to_num(values)
    distribution = model.predict_distribution(X)
    ends = distribution.quantile([(1 - level) / 2, (1 + level) / 2]).reshape(*values.shape, 2)
    cells: dict[str, Any] = {
        "nll": -distribution.log_density(values).reshape(values.shape),
        "rmse": (distribution.mean.reshape(values.shape) - values) ** 2,
        "crps": distribution.crps(values).reshape(values.shape),
        "coverage": (ends[..., 0] <= values) & (values <= ends[..., 1]),
    }

    def over(chosen: Mask) -> dict[str, Any]:
        means = {name: float(np.mean(cell[chosen])) for name, cell in cells.items()}
        return {"rows": int(chosen.any(axis=1).sum()), **means, "rmse": means["rmse"] ** 0.5}

    scores = over(known)
    if len(names := model._fitted.targets.names) > 1:
        masks = {name: known & (np.arange(len(names)) == i) for i, name in enumerate(names)}
        scores["targets"] = {name: over(mask) for name, mask in masks.items() if mask.any()}
    return scores


def is_training_table(model: BNNRegressor | BNNClassifier, y: Any) -> bool:
    """Whether these are the targets that the model was fitted on, in the same order."""
    if isinstance(model, BNNClassifier):
        codes, known = class_codes(model.classes_, y)
        values = np.where(known, codes, np.nan)[None]
    else:
        values = numeric_targets(y).values
    return fingerprint(values) == model._fitted.fingerprint


def class_codes(classes: np.ndarray, y: Any) -> tuple[Ints, Mask]:
    """Each label's position in `classes` (negative for a new one), and which rows have a label."""
    labels = to_labels(y if isinstance(y, pd.Series) else pd.Series(np.asarray(y).ravel()))
    found, distinct = pd.factorize(labels)
    codes = np.array([*match_labels(distinct, map(tidy, classes)), NO_LABEL])[found]
    known = codes != NO_LABEL
    if (new := known & (codes < 0)).any():
        notes.warn(
            f"The model has never seen the classes {checks.listing(labels[new].unique())}, so it "
            f"gets {checks.counted(int(new.sum()), 'row')} wrong with certainty."
        )
    return codes, known


def class_scores(probabilities: Floats, codes: Ints) -> dict[str, Any]:
    """The Brier score is halved for two classes, as in scikit-learn."""
    truth = codes[:, None] == np.arange(probabilities.shape[1])
    of_truth = np.sum(probabilities * truth, axis=1)
    brier = np.mean(np.sum((probabilities - truth) ** 2, axis=1) + (codes < 0))
    return {
        "rows": len(codes),
        "log_loss": float(-np.mean(np.log(np.maximum(of_truth, _LEAST_PROBABILITY)))),
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == codes)),
        "brier": float(brier / 2 if probabilities.shape[1] == 2 else brier),
    }


def _check_known(known: Mask) -> None:
    if not known.any():
        raise ValueError("No row has a value for the target, so there is nothing to score.")
    if not known.all():
        notes.note(f"Left {checks.counted(int((~known).sum()), 'row')} with no target unscored.")
