"""A model's predictions as a table."""

from typing import Any

import pandas as pd

from dubito.common import checks
from dubito.common.workers import worker_count
from dubito.model.class_predictive import ClassPredictive
from dubito.model.fitted import Fitted
from dubito.model.predictive import Predictive
from dubito.tables.cells.text import tidy
from dubito.tables.frames import distinct


def prediction_table(fitted: Fitted, X: Any, level: float) -> pd.DataFrame:
    """It takes no estimator, since importing scikit-learn would double a short command's time."""
    checks.fraction("level", level)
    names, inputs, workers = fitted.targets.names, fitted.schema.encode(X), worker_count(-1)
    columns: dict[str, Any] = {}
    if fitted.targets.classes is not None:
        probabilities = ClassPredictive(fitted.posterior, inputs, workers).probabilities
        labels = pd.Index(map(tidy, fitted.targets.classes))
        columns[f"{names[0]}_predicted"] = labels[probabilities.argmax(axis=1)]
        columns |= {f"{names[0]}_p_{c}": p for c, p in zip(labels, probabilities.T, strict=True)}
        return pd.DataFrame(columns)

    distribution = Predictive(fitted.posterior, inputs, fitted.targets.flat, workers)
    ends = fitted.interval(distribution, level)
    parts = {
        "mean": distribution.mean,
        "sd": distribution.std,
        "model_sd": distribution.model_std,
        "lower": ends[..., 0],
        "upper": ends[..., 1],
    }
    for index, name in enumerate(names):
        for part, values in parts.items():
            columns[f"{name}_{part}"] = values.reshape(len(values), -1)[:, index]
    return pd.DataFrame(columns)


def beside(inputs: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Join the two by position. An input column that has a prediction's name is renamed."""
    names = distinct([*predictions.columns, *inputs.columns])[predictions.shape[1] :]
    return pd.concat([inputs.set_axis(names, axis=1).reset_index(drop=True), predictions], axis=1)
