"""A model's predictions as a table."""

from typing import Any

import pandas as pd

from dubito.common import checks
from dubito.fitted.fitted import Fitted
from dubito.io.frames import distinct


def prediction_table(fitted: Fitted, X: Any, level: float) -> pd.DataFrame:
    checks.fraction("level", level)
    names, distribution = fitted.targets.names, fitted.predictive(fitted.schema.encode(X))
    columns: dict[str, Any] = {}
    if fitted.targets.classes is not None:
        probabilities, labels = distribution.probabilities, pd.Index(fitted.targets.outcomes)
        columns[f"{names[0]}_predicted"] = labels[probabilities.argmax(axis=1)]
        columns |= {f"{names[0]}_p_{c}": p for c, p in zip(labels, probabilities.T, strict=True)}
        return pd.DataFrame(columns)

    ends = fitted.interval(distribution, level)
    sd = distribution.std  # first, since it brings the mean along
    parts = {
        "mean": distribution.mean,
        "sd": sd,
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
