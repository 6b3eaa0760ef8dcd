"""A model's predictions as a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.io.frames import distinct
from dubito.prediction import classes
from dubito.prediction.fitted import Fitted


class ExtraColumns(NamedTuple):
    """The optional columns of the table. A number's key is its text in the column's name."""

    quantiles: Mapping[str, float] = {}
    above: Mapping[str, float] = {}
    below: Mapping[str, float] = {}
    costs: Mapping[str, float] = {}
    sets: bool = False  # of classes, at each level
    per_class: bool = False


def prediction_table(
    fitted: Fitted, X: Any, levels: Sequence[float], asked: ExtraColumns | None = None
) -> pd.DataFrame:
    """Return the predictions for X. With several levels, each interval's name has its level."""
    asked, distribution = asked or ExtraColumns(), fitted.predictive(fitted.schema.encode(X))
    for level in levels:
        checks.fraction("level", level)
    named = {f"_{level:g}" * (len(set(levels)) > 1): level for level in levels}
    parts_of = _numeric_columns if fitted.targets.classes is None else _class_columns
    parts = parts_of(fitted, distribution, named, asked)
    return pd.DataFrame(
        {
            f"{name}_{part}": np.reshape(values, (len(values), -1))[:, index]
            for index, name in enumerate(fitted.targets.names)
            for part, values in parts.items()
        }
    )


def _numeric_columns(
    fitted: Fitted, distribution: Any, levels: dict[str, float], asked: ExtraColumns
) -> dict[str, Any]:
    if asked.costs or asked.per_class:
        raise ValueError("--cost and --per-class are for classes, and this model predicts numbers.")
    ends = {level: fitted.interval(distribution, level) for level in set(levels.values())}
    sd = distribution.std  # first, since it brings the mean along
    parts = {"mean": distribution.mean, "sd": sd, "model_sd": distribution.model_std}
    for suffix, level in levels.items():
        parts |= {f"lower{suffix}": ends[level][..., 0], f"upper{suffix}": ends[level][..., 1]}
    parts |= {f"q{text}": distribution.quantile(q) for text, q in asked.quantiles.items()}
    parts |= {
        f"p_above_{text}": np.clip(1 - distribution.cdf(at), 0, 1)
        for text, at in asked.above.items()
    }
    return parts | {
        f"p_below_{text}": distribution._cdf_limits(at)[0] for text, at in asked.below.items()
    }


def _class_columns(
    fitted: Fitted, distribution: Any, levels: dict[str, float], asked: ExtraColumns
) -> dict[str, Any]:
    if asked.quantiles or asked.above or asked.below:
        raise ValueError(
            "--quantiles, --above and --below are for numbers, and this model predicts classes."
        )
    targets, probabilities = fitted.targets, distribution.probabilities
    labels = np.array(targets.outcomes, object)
    parts = {"predicted": labels[probabilities.argmax(axis=1)]}
    parts |= {f"p_{label}": column for label, column in zip(labels, probabilities.T, strict=True)}
    if asked.costs:
        parts["decision"] = labels[classes.decide(targets, probabilities, asked.costs)]
    for suffix, level in levels.items() if asked.sets or asked.per_class else ():
        sets = classes.sets(targets, probabilities, fitted.conformal_scores, level, asked.per_class)
        kinds, which = np.unique(sets[:, targets.shown], axis=0, return_inverse=True)
        texts = np.array([" | ".join(labels[targets.shown][members]) for members in kinds], object)
        parts[f"set{suffix}"] = texts[which.ravel()]
    return parts


def beside(inputs: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Join the two by position. An input column that has a prediction's name is renamed."""
    names = distinct([*predictions.columns, *inputs.columns])[predictions.shape[1] :]
    return pd.concat([inputs.set_axis(names, axis=1).reset_index(drop=True), predictions], axis=1)
