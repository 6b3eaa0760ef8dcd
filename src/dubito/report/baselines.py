"""A linear model and boosted trees from scikit-learn, scored as dubito is.

Both get dubito's own numbers, and indicators for categories. Their intervals are normal, of a width
that does not use the test rows. `like` is the estimator whose task and column kinds they take.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import norm
from sklearn import ensemble, linear_model
from sklearn.base import is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

from dubito.common.arrays import Floats
from dubito.core.columns.role import NEEDED
from dubito.core.fitted.outcomes import with_positive, with_rarer
from dubito.core.likelihoods.classes import Ordinal
from dubito.core.registries import LIKELIHOODS, is_auto
from dubito.core.table.roles import measure
from dubito.estimators.base import BaseBNN
from dubito.report.scores import class_scores
from dubito.training.effects import uncoded
from dubito.training.table import Encoding, Training

_INDICATORS = 32
_Regress = Callable[[Floats, Floats, Floats, dict], tuple[Floats, Floats]]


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


def plainly_encoded(like: BaseBNN, X: Any, y: Any) -> Training:
    named = None if is_auto(like.likelihood) else LIKELIHOODS.resolve(like.likelihood)
    how = Encoding(like.column_kinds or {}, allow_strays=not is_classifier(like))
    # They have no place for roles, so an exposure or the trials are one more input.
    roles = {role: own for role, own in (like.roles or {}).items() if role not in NEEDED}
    how = how._replace(roles=roles)
    return Training.of(X, *like._targets.of(y, isinstance(named, Ordinal)), None, how)


def _ridge(x: Floats, y: Floats, x_test: Floats, fit: dict) -> tuple[Floats, Floats]:
    return linear_model.BayesianRidge().fit(x, y, **fit).predict(x_test, return_std=True)


def _boosting(x: Floats, y: Floats, x_test: Floats, fit: dict) -> tuple[Floats, Floats]:
    model = ensemble.HistGradientBoostingRegressor(
        min_samples_leaf=int(np.clip(len(y) // 20, 2, 20)), random_state=0
    )
    residuals = y - cross_val_predict(model, x, y, cv=_folds(y))
    return model.fit(x, y, **fit).predict(x_test), np.sqrt(np.mean(residuals**2))


def _folds(y: Floats) -> KFold:
    return KFold(min(3, len(y)), shuffle=True, random_state=0)


def _scores(
    regress: _Regress, classifiers: list[Any], split: tuple[Any, ...], like: BaseBNN, level: float
) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        rows = plainly_encoded(like, *split[:2])
        test = rows.schema.select(split[2]), rows.targets.names, rows.targets.read(split[3])
        _, (truth,), _, (weight,) = measure(rows.schema.roles, *test)
        levels, groups = rows.schema.coded_features
        both = np.vstack([rows.x, rows.schema.encode(split[2]).values])
        both[:, list(groups)] = 0
        both = uncoded(both, levels, rows.targets.summary(rows.y)[:, 0], _INDICATORS)
        x, x_test = np.split(both, [len(rows.x)])
        x_test, truth, weight = (own[weight > 0] for own in (x_test, truth, weight))
        y, fit = rows.y[0], {"sample_weight": rows.weight[0]} if np.ptp(rows.weight) else {}
        if rows.emphasis is not None:
            fit = {"sample_weight": rows.weight[0] * rows.emphasis[y.astype(int)]}
        if rows.targets.classes is not None:
            best = min(classifiers, key=lambda model: _held_out_loss(model, x, y))
            chances = np.zeros((len(x_test), len(rows.targets.classes)))
            chances[:, np.unique(y).astype(int)] = best.fit(x, y, **fit).predict_proba(x_test)
            targets = with_rarer(rows.targets, y, rows.weight[0] if rows.counted else None)
            return class_scores(with_positive(targets, like.positive), chances, truth, weight)
        center, scale = y.mean(), y.std() or 1.0
        mean, sd = regress(x, (y - center) / scale, x_test, fit)
    return normal_scores(truth, center + scale * mean, scale * np.maximum(sd, 1e-9), level, weight)


def _held_out_loss(model: Any, x: Floats, y: Floats) -> float:
    try:
        return log_loss(y, cross_val_predict(model, x, y, cv=_folds(y), method="predict_proba"))
    except ValueError:  # a fold with one class: too few rows to choose by
        return np.inf


def normal_scores(
    y: Floats, mean: Floats, sd: Floats, level: float, weight: Floats | None = None
) -> dict[str, Any]:
    z, average = (y - mean) / sd, partial(np.average, weights=weight)
    crps = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    return {
        "rows": len(y),
        "nll": float(-average(norm.logpdf(y, mean, sd))),
        "rmse": float(np.sqrt(average((y - mean) ** 2))),
        "crps": float(average(crps)),
        "coverage": float(average(np.abs(z) <= norm.ppf((1 + level) / 2))),
    }
