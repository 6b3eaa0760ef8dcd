"""From a table and the options to inputs, targets and an estimator."""

from typing import Any

import numpy as np
import pandas as pd

from dubito.cli.options import Problem, Settings
from dubito.common import checks, notes
from dubito.estimators.classifier import BNNClassifier
from dubito.estimators.regressor import BNNRegressor
from dubito.likelihoods.base import ForClasses
from dubito.likelihoods.lookup import LIKELIHOODS
from dubito.tables.frames import find_columns

_FEW_VALUES = 10


def split(frame: pd.DataFrame, problem: Problem) -> tuple[pd.DataFrame, Any]:
    """Return the inputs, and the target as a Series or the targets as a frame."""
    targets = list(dict.fromkeys(find_columns(frame.columns, problem.target)))
    dropped = find_columns(frame.columns, problem.drop or [])
    inputs = frame.drop(columns=[*targets, *dropped])
    return inputs, frame[targets[0]] if len(targets) == 1 else frame[targets]


def targets_of(model: BNNRegressor | BNNClassifier, frame: pd.DataFrame) -> Any:
    names = find_columns(frame.columns, model._fitted.targets.names)
    return frame[names[0]] if len(names) == 1 else frame[names]


def choose_estimator(
    y: Any, problem: Problem, settings: Settings
) -> tuple[BNNRegressor | BNNClassifier, str]:
    """Return the estimator, and the task with the reason for it."""
    if problem.task is not None:
        checks.one_of("task", problem.task, ["regression", "classification"])
        classify, reason = problem.task == "classification", "as asked"
    elif settings.likelihood != "auto":
        classify = isinstance(LIKELIHOODS.resolve(settings.likelihood), ForClasses)
        reason = "as the likelihood implies"
    else:
        classify, reason = _infer(y)
    if classify and y.ndim > 1:
        raise ValueError("Classification takes one --target. Fit a model for each.")
    kind = BNNClassifier if classify else BNNRegressor
    return kind(
        **settings.arguments()
    ), f"{'classification' if classify else 'regression'}, {reason}"


def _infer(y: Any) -> tuple[bool, str]:
    if y.ndim > 1:
        return False, "since there are several targets"
    values = y.dropna().unique()
    if len(values) == 2:
        return True, "since the target has two values"
    if not pd.api.types.is_numeric_dtype(y):
        return True, f"since the target is text with {checks.counted(len(values), 'value')}"
    if 2 < len(values) <= min(_FEW_VALUES, len(y) / 2) and not np.any(np.asarray(values) % 1):
        notes.note(
            f"The target {y.name!r} takes only {len(values)} whole numbers, and is treated as a "
            "quantity. If they are labels, add --task classification."
        )
    return False, "since the target is a number"
