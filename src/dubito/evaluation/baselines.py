"""A linear model and boosted trees from scikit-learn, scored as dubito is.

Both get dubito's own encoding of the columns. Their intervals are normal, of a width that does not
use the test rows. `like` is the estimator whose task and column kinds they take.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn import ensemble, linear_model
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

from dubito.common.arrays import Floats
from dubito.estimators.base import BaseBNN
from dubito.estimators.targets import numeric_targets
from dubito.estimators.training import prepare
from dubito.evaluation.scores import class_scores

_Regress = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]


def linear_scores(like: BaseBNN, *split: Any, level: float) -> dict[str, Any]:
    """Bayesian ridge or logistic regression, on (x_train, y_train, x_test, y_test)."""
    choices = [linear_model.LogisticRegression(C=c, max_iter=500) for c in (0.01, 0.1, 1, 10)]
    return _scores(_ridge, choices, split, like, level)


def tree_scores(like: BaseBNN, *split: Any, level: float) -> dict[str, Any]:
    """Histogram gradient boosting, on (x_train, y_train, x_test, y_test)."""
    choices = [
        ensemble.HistGradientBoostingClassifier(max_iter=rounds, max_depth=depth, random_state=0)
        for rounds, depth in ((40, 3), (100, 6))
    ]
    return _scores(_boosting, choices, split, like, level)


def _ridge(x: Floats, y: Floats, x_test: Floats) -> tuple[Floats, Floats]:
    return linear_model.BayesianRidge().fit(x, y).predict(x_test, return_std=True)


def _boosting(x: Floats, y: Floats, x_test: Floats) -> tuple[Floats, Floats]:
    model = ensemble.HistGradientBoostingRegressor(
        min_samples_leaf=int(np.clip(len(y) // 20, 2, 20)), random_state=0
    )
    residuals = y - cross_val_predict(model, x, y, cv=_folds(y))
    return model.fit(x, y).predict(x_test), np.sqrt(np.mean(residuals**2))


def _folds(y: Floats) -> KFold:
    return KFold(min(3, len(y)), shuffle=True, random_state=0)


def _scores(
    regress: _Regress, classifiers: list[Any], split: tuple[Any, ...], like: BaseBNN, level: float
) -> dict[str, Any]:
    x_train, y_train, x_test, y_test = split
    plain = type(like)(hidden=(), column_kinds=like.column_kinds)
    with warnings.catch_warnings(action="ignore"):
        rows = prepare(plain, x_train, plain._observe(y_train), None)
        x_test, y = rows.schema.encode(x_test).values, rows.y[0]
        if rows.targets.classes is not None:
            best = min(classifiers, key=lambda model: _held_out_loss(model, rows.x, y))
            return class_scores(best.fit(rows.x, y).predict_proba(x_test), rows.targets, y_test)
        center, scale = y.mean(), y.std() or 1.0
        mean, sd = regress(rows.x, (y - center) / scale, x_test)
    truth = numeric_targets(y_test).values[0]
    return _normal_scores(truth, center + scale * mean, scale * np.maximum(sd, 1e-9), level)


def _held_out_loss(model: Any, x: Floats, y: Floats) -> float:
    try:
        return log_loss(y, cross_val_predict(model, x, y, cv=_folds(y), method="predict_proba"))
    except ValueError:  # a fold with one class: too few rows to choose by
        return np.inf


def _normal_scores(y: Floats, mean: Floats, sd: Floats, level: float) -> dict[str, Any]:
    z = (y - mean) / sd
    crps = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    return {
        "rows": int(np.sum(~np.isnan(y))),
        "nll": float(-np.nanmean(norm.logpdf(y, mean, sd))),
        "rmse": float(np.sqrt(np.nanmean((y - mean) ** 2))),
        "crps": float(np.nanmean(crps)),
        "coverage": float(np.mean(np.abs(z[~np.isnan(y)]) <= norm.ppf((1 + level) / 2))),
    }
