"""Other tools on one fold of an ordinary table. Each imports its own packages.

CatBoost takes the table as it is. The others get dubito's plain encoding of the columns.
"""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV

from dubito import BNNClassifier, BNNRegressor
from dubito.report.cross_validation import normal_scores, plainly_encoded


def _encoded(split: tuple[Any, ...], classify: bool) -> tuple[Any, ...]:
    x, y, x_test, y_test = split
    rows = plainly_encoded((BNNClassifier if classify else BNNRegressor)(), x, y)
    y = rows.targets.classes[rows.y[0].astype(int)] if classify else rows.y[0]
    return rows.x, y, rows.schema.encode(x_test).values, y_test.to_numpy()


def _scored(model: Any, split: tuple[Any, ...], classify: bool) -> dict[str, Any]:
    x, y, x_test, y_test = split
    began = time.process_time()
    model.fit(x, y)
    found = {"seconds": time.process_time() - began}
    if classify:
        chances = model.predict_proba(x_test)
        return found | {"loss": metrics.log_loss(y_test, chances, labels=model.classes_)}
    mean = model.predict(x_test)
    return found | {"loss": metrics.root_mean_squared_error(y_test, mean), "mean": mean.mean()}


def _with_normal(found: dict[str, Any], y: Any, mean: Any, sd: Any) -> dict[str, Any]:
    scores, lowest = normal_scores(y, mean, sd, 0.9), np.min(mean - stats.norm.ppf(0.95) * sd)
    return found | {name: scores[name] for name in ("nll", "crps", "coverage")} | {"lowest": lowest}


def _catboost(split: tuple[Any, ...], classify: bool, cores: int = 1) -> dict[str, Any]:
    import catboost

    x, y, x_test, y_test = split
    texts = list(x.select_dtypes(exclude="number"))
    x, x_test = (part.assign(**{c: part[c].map(str) for c in texts}) for part in (x, x_test))
    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    model = kind(cat_features=texts, verbose=False, allow_writing_files=False, thread_count=cores)
    return _scored(model, (x, y, x_test, y_test), classify)


def _linear(split: tuple[Any, ...], classify: bool) -> dict[str, Any]:
    """Ridge or logistic regression, with the penalty chosen by cross-validation."""
    split = _encoded(split, classify)
    if classify:
        model = linear_model.LogisticRegression(max_iter=1000)
        grid = {"C": np.logspace(-3, 2, 6)}
        return _scored(GridSearchCV(model, grid, scoring="neg_log_loss", cv=3), split, True)
    model = linear_model.RidgeCV(np.logspace(-3, 4, 15))
    found = _scored(model, split, False)
    return _with_normal(found, split[3], model.predict(split[2]), (-model.best_score_) ** 0.5)


def _tweedie(split: tuple[Any, ...], classify: bool) -> dict[str, Any]:
    """A GLM with a log link, for targets that are not negative. Its power and penalty are tuned."""
    grid = {"power": [1.1, 1.5, 1.9], "alpha": np.logspace(-4, 0, 5)}
    model = linear_model.TweedieRegressor(link="log", max_iter=1000)
    search = GridSearchCV(model, grid, scoring="neg_mean_squared_error", cv=3)
    return _scored(search, _encoded(split, False), False)


def _ngboost(split: tuple[Any, ...], classify: bool) -> dict[str, Any]:
    """For numbers, with its normal distribution, stopped early."""
    from ngboost import NGBRegressor

    x, y, x_test, y_test = _encoded(split, False)
    model, began = NGBRegressor(n_estimators=2000, early_stopping_rounds=50), time.process_time()
    with contextlib.redirect_stdout(None):
        model.set_params(verbose=False, random_state=0).fit(x, y)
    found = {"seconds": time.process_time() - began}
    mean, sd = model.pred_dist(x_test, model.best_val_loss_itr).params.values()
    found |= {"loss": metrics.root_mean_squared_error(y_test, mean), "mean": mean.mean()}
    return _with_normal(found, y_test, mean, sd)


def _realmlp(split: tuple[Any, ...], classify: bool) -> dict[str, Any]:
    """RealMLP with its tuned defaults (Holzmüller et al., 2024). It needs pytabkit and PyTorch."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    settings = {"n_threads": 1, "random_state": 0, "device": "cpu"}
    if classify:
        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **settings)
    else:
        model = RealMLP_TD_Regressor(**settings)
    return _scored(model, _encoded(split, classify), classify)


PEERS: dict[str, Callable[[tuple[Any, ...], bool], dict[str, Any]]] = {
    "catboost": _catboost,
    "linear": _linear,
    "realmlp": _realmlp,
    "tweedie": _tweedie,
    "ngboost": _ngboost,
}
