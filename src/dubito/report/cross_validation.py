"""Cross-validated scores, beside those of a linear model and boosted trees.

Both baselines come from scikit-learn. They get the numbers as dubito encodes them, and indicators
for categories. Their predictive distributions are normal, with a variance that is estimated without
the test rows. `like` is the estimator whose task and column kinds they take.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pandas.api import types
from scipy.stats import norm
from sklearn import ensemble, linear_model, model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.columns.role import NEEDED
from dubito.data.location import is_geographic, on_sphere
from dubito.data.roles import cast, check_roles, measure
from dubito.data.schema import Schema
from dubito.data.support import clusters_of
from dubito.estimators.base import BaseBNN, fitted_of
from dubito.forecast.time_column import LEAST_TIMES
from dubito.inference.executors import dask_client
from dubito.io.cells.interpret import to_numbers
from dubito.model.likelihoods.classes import Ordinal
from dubito.model.registries import LIKELIHOODS, is_auto
from dubito.prediction.outcomes import with_positive, with_rarer
from dubito.preprocessing.surrogate import uncoded
from dubito.preprocessing.table import Encoding, TrainingTable
from dubito.report.horizons import band_name, by_horizon
from dubito.report.scores import class_scores, score

_INDICATORS, _BLOCKS_PER_FOLD = 32, 4
_Regress = Callable[[Floats, Floats, Floats, dict], tuple[Floats, Floats]]
_LOSSES = ("nll", "rmse", "crps", "log_loss", "brier")
Folds = list[tuple[Ints, Ints]]  # each fold's rows to fit and rows to score


def linear_scores(like: BaseBNN, *split: Any, level: float) -> dict[str, Any]:
    """Score Bayesian ridge or logistic regression on (x_train, y_train, x_test, y_test)."""
    choices = [linear_model.LogisticRegression(C=c, max_iter=500) for c in (0.01, 0.1, 1, 10)]
    return _scores(_ridge, choices, split, like, level)


def tree_scores(like: BaseBNN, *split: Any, level: float) -> dict[str, Any]:
    """Score histogram gradient boosting on (x_train, y_train, x_test, y_test)."""
    choices = [
        ensemble.HistGradientBoostingClassifier(max_iter=rounds, max_depth=depth, random_state=0)
        for rounds, depth in ((40, 3), (100, 6))
    ]
    return _scores(_boosting, choices, split, like, level)


def plainly_encoded(like: BaseBNN, X: Any, y: Any) -> TrainingTable:
    """Return the training table as the baselines get it."""
    named = None if is_auto(like.likelihood) else LIKELIHOODS.resolve(like.likelihood)
    how = Encoding(like.column_kinds or {}, screens_outliers=not is_classifier(like))
    # The baselines know no roles, so an exposure or a number of trials is one more input.
    roles = {role: column for role, column in (like.roles or {}).items() if role not in NEEDED}
    how = how._replace(roles=roles)
    return TrainingTable.of(X, *like._targets.of(y, isinstance(named, Ordinal)), None, how)


def _ridge(x: Floats, y: Floats, x_test: Floats, fit: dict) -> tuple[Floats, Floats]:
    return linear_model.BayesianRidge().fit(x, y, **fit).predict(x_test, return_std=True)


def _boosting(x: Floats, y: Floats, x_test: Floats, fit: dict) -> tuple[Floats, Floats]:
    """Return the predicted means, and the sd of the cross-validated residuals."""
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
    """Fit a baseline and score it. Of the classifiers, cross-validation chooses one."""
    with warnings.catch_warnings(action="ignore"), notes.unlogged():
        rows = plainly_encoded(like, *split[:2])
        test = rows.schema.select(split[2]), rows.targets.names, rows.targets.read(split[3])
        _, (truth,), _, (weight,) = measure(rows.schema.roles, *test)
        levels, groups = rows.schema.coded_features
        both = np.vstack([rows.x, rows.schema.encode(split[2]).values])
        both[:, list(groups)] = 0
        both = uncoded(both, levels, rows.targets.summary(rows.y)[:, 0], _INDICATORS)
        x, x_test = np.split(both, [len(rows.x)])
        x_test, truth, weight = (array[weight > 0] for array in (x_test, truth, weight))
        y, fit = rows.y[0], {"sample_weight": rows.weight[0]} if np.ptp(rows.weight) else {}
        if rows.emphasis is not None:
            fit = {"sample_weight": rows.weight[0] * rows.emphasis[y.astype(int)]}
        if rows.targets.classes is not None:
            best = min(classifiers, key=lambda model: _held_out_loss(model, x, y))
            probabilities = np.zeros((len(x_test), len(rows.targets.classes)))
            probabilities[:, np.unique(y).astype(int)] = best.fit(x, y, **fit).predict_proba(x_test)
            targets = with_rarer(rows.targets, y, rows.weight[0] if rows.counted else None)
            return class_scores(with_positive(targets, like.positive), probabilities, truth, weight)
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
    """Return the scores of normal predictions. The CRPS is in closed form."""
    z, average = (y - mean) / sd, partial(np.average, weights=weight)
    crps = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5)
    return {
        "rows": len(y),
        "nll": float(-average(norm.logpdf(y, mean, sd))),
        "rmse": float(np.sqrt(average((y - mean) ** 2))),
        "crps": float(average(crps)),
        "coverage": float(average(np.abs(z) <= norm.ppf((1 + level) / 2))),
    }


def rows_with_a_target(estimator: BaseBNN, inputs: pd.DataFrame, y: pd.Series) -> Mask:
    """Return a mask of the rows whose target is known.

    An invalid row is refused here, where the error can give its number in the whole table.
    """
    if not estimator.roles:
        return y.notna().to_numpy()
    check_roles(estimator.roles, is_classifier(estimator))
    targets, bounds = estimator._targets.of(y)
    roles = list(filter(None, cast(inputs, estimator.roles, targets.units).values()))
    return ~np.isnan(measure(roles, inputs, targets.names, bounds).y[0])


def random_folds(y: pd.Series, count: int, stratify: bool, seed: int) -> Folds:
    """Return shuffled folds, stratified by class if that is asked for and possible."""
    _check_enough(len(y) // 2, count, "pairs of rows")
    codes = pd.factorize(y)[0]
    stratify = stratify and np.bincount(codes).max() >= count
    kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than folds
        return list(kind(count, shuffle=True, random_state=seed).split(codes, codes))


def group_folds(groups: pd.Series, count: int, seed: int) -> Folds:
    """Return folds that keep each group together."""
    _check_complete(groups)
    codes, names = pd.factorize(groups)
    _check_enough(len(names), count, f"groups in {groups.name!r}")
    return _grouped_folds(codes, count, seed)


def place_folds(
    places: pd.DataFrame, count: int, seed: int, groups: pd.Series | None = None
) -> Folds:
    """Return folds for spatial block cross-validation, each of a few k-means clusters.

    A group stays whole, in the block of its centroid. A row with no location is never scored.
    """
    checks.whole("--folds", count, least=2)
    points = pd.DataFrame(_points(places))
    if groups is not None:
        _check_complete(groups)
        points = points.groupby(pd.factorize(groups)[0]).transform("mean")
    located = points.dropna()
    what = f"blocks of places in {checks.listing(list(places))}"
    _check_enough(len(located.drop_duplicates()), count, what)
    blocks = clusters_of((located - located.mean()).to_numpy(), _BLOCKS_PER_FOLD * count)
    _check_enough(len(np.unique(blocks)), count, what)
    if missing := len(points) - len(located):
        notes.note(
            f"Every fold fits, and none scores, {checks.counted(missing, 'row')} with no place."
        )
    tests = (located.index.to_numpy()[test] for _, test in _grouped_folds(blocks, count, seed))
    return [(np.setdiff1d(np.arange(len(points)), test), test) for test in tests]


def _points(places: pd.DataFrame) -> Floats:
    """Return a point for each row, on the unit sphere if the columns are in degrees."""
    first, second = (to_numbers(places[name], name) for name in places)
    is_beyond = np.any(np.abs(first) > 90) or np.any(np.abs(second) > 360)
    if is_geographic(list(places)) and not is_beyond:
        points = on_sphere(first, second).T
    else:
        points = np.column_stack([first, second])
    return np.where(np.isnan(first + second)[:, None], np.nan, points)


def _grouped_folds(codes: Ints, count: int, seed: int) -> Folds:
    splitter = model_selection.GroupKFold(count, shuffle=True, random_state=seed)
    return list(splitter.split(codes, groups=codes))


def time_folds(times: pd.Series, count: int) -> Folds:
    """Return folds that each train on strictly earlier rows. The first period is never scored."""
    if not (types.is_numeric_dtype(times) or types.is_datetime64_any_dtype(times)):
        raise ValueError(f"The time column {times.name!r} must hold dates or numbers.")
    _check_complete(times)
    ranks, moments = pd.factorize(times, sort=True)
    _check_enough(len(moments) - 1, count, f"later times in {times.name!r}")
    return [
        (np.flatnonzero(ranks <= past[-1]), np.flatnonzero(np.isin(ranks, future)))
        for past, future in model_selection.TimeSeriesSplit(count).split(np.arange(len(moments)))
    ]


def cross_validate(
    estimator: BaseBNN,
    inputs: pd.DataFrame,
    y: pd.Series,
    folds: Folds,
    level: float,
    announce: Callable[[int], None],
    times: pd.Series | None = None,
    places: Sequence[str] = (),
) -> dict[str, dict[str, Any]]:
    """Return each model's scores, pooled over all scored rows.

    If the folds were cut by `times`, the key "horizons" holds dubito's scores by forecast horizon.
    The key "differences" compares dubito with each baseline. `places` names the coordinates, if the
    folds are spatial blocks.
    """
    on_cluster, estimator = dask_client() is not None, clone(estimator)
    if on_cluster:
        estimator.set_params(n_jobs=1)
    if is_classifier(estimator) and estimator.positive is None:  # folds could differ on the rarer
        targets, bounds = estimator._targets.of(y)
        if (rarer := with_rarer(targets, bounds.low[~np.isnan(bounds.low)]).positive) is not None:
            estimator.set_params(positive=targets.outcomes[rarer])
    tasks = (
        delayed(_score_fold)(estimator, inputs, y, *fold, level, times, places) for fold in folds
    )
    results, bands = [], defaultdict(list)
    for scores, caught in Parallel(-1 if on_cluster else 1, return_as="generator")(tasks):
        for band, part in scores.pop("horizons", {}).items():
            bands[band].append(part)
        results.append(scores)
        for message, category in caught:
            notes.warn(message, category)
        announce(len(results))
    names = [name for name in results[0] if all(name in result for result in results)]
    if len(names) == 1:
        notes.note("The linear model and the trees cannot use censored rows, and are left out.")
    pooled = {name: _pooled([result[name] for result in results]) for name in names}
    horizons = {band_name(band): _pooled(bands[band]) for band in sorted(bands)}
    differences = {name: _differences(results, name) for name in names[1:]}
    return pooled | {
        k: part for k, part in (("horizons", horizons), ("differences", differences)) if part
    }


def _differences(folds: list[dict[str, Any]], baseline: str) -> dict[str, dict[str, float]]:
    """Return dubito's losses minus a baseline's, with standard errors across the folds."""
    differences, rows = {}, np.array([fold[baseline]["rows"] for fold in folds])
    for name in (key for key in _LOSSES if all(key in fold[baseline] for fold in folds)):
        by_fold = np.array([fold["dubito"][name] - fold[baseline][name] for fold in folds])
        ours, theirs = (
            _pooled([fold[key] for fold in folds])[name] for key in ("dubito", baseline)
        )
        variance = np.average((by_fold - np.average(by_fold, weights=rows)) ** 2, weights=rows)
        differences[name] = {
            "difference": ours - theirs,
            "se": float(variance / (len(by_fold) - 1)) ** 0.5,
        }
    return differences


def _score_fold(
    estimator: Any,
    inputs: pd.DataFrame,
    y: pd.Series,
    train: Ints,
    test: Ints,
    level: float,
    times: pd.Series | None,
    places: Sequence[str],
) -> tuple[dict[str, dict[str, Any]], list[tuple[str, type[Warning]]]]:
    """Fit and score one fold. Return its warnings too, since a worker cannot show them."""
    split = inputs.iloc[train], y.iloc[train], inputs.iloc[test], y.iloc[test]
    catching = warnings.catch_warnings(record=True, action="always", category=UserWarning)
    with catching as caught, notes.unlogged():
        # Cutting the table into folds makes these, and the user can do nothing about them.
        warnings.filterwarnings("ignore", category=notes.UnseenCategory)
        warnings.filterwarnings("ignore", category=notes.Coding)
        estimator = clone(estimator)
        if times is not None and times.name in inputs and times.iloc[train].nunique() < LEAST_TIMES:
            estimator.set_params(roles={**(estimator.roles or {}), "time": None})
        fitted = fitted_of(estimator.fit(*split[:2]))
        time = getattr(times, "name", None)
        fitted = replace(fitted, schema=_widened_schema(fitted.schema, inputs, time, places))
        scores = {"dubito": score(fitted, *split[2:], level)}
        if "concordance" not in scores["dubito"]:
            scores["linear"] = linear_scores(estimator, *split, level=level)
            scores["trees"] = tree_scores(estimator, *split, level=level)
        if time and fitted.posterior.state_space:
            rows = np.append(train, test)
            scores["horizons"] = by_horizon(fitted, inputs.iloc[rows], y.iloc[rows], level)  # type: ignore[assignment]
    return scores, [(str(each.message), each.category) for each in caught]


def _widened_schema(
    schema: Schema, inputs: pd.DataFrame, time: Any, places: Sequence[str]
) -> Schema:
    """Return a schema that does not warn of the later times or new locations in a test fold."""
    columns = (
        column.widened(schema.select(inputs)[column.name])
        if column.name in (time, *places) and column in schema.used
        else column
        for column in schema.columns
    )
    supports = (support for support in schema.supports if support.features.size or not places)
    return replace(schema, columns=tuple(columns), supports=tuple(supports))


def _pooled(folds: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the folds' scores averaged by their rows. An RMSE is averaged as its square."""
    rows = [fold["rows"] for fold in folds]
    pooled: dict[str, Any] = {}
    for name in [name for name in folds[0] if name != "nll_of" and all(name in f for f in folds)]:
        if name == "positive":
            pooled[name] = folds[0][name]
            continue
        power = 2 if name.endswith("rmse") else 1
        known = np.ma.masked_array(values := [f[name] ** power for f in folds], np.isnan(values))
        mean = float(np.ma.filled(np.ma.average(known, weights=rows), np.nan))
        pooled[name] = mean ** (1 / power)
    if any(kinds := {fold.get("nll_of") for fold in folds}):
        pooled["nll_of"] = "masses" if kinds == {"masses"} else "masses and densities"
    return pooled | {"rows": sum(rows)}


def _check_enough(available: int, folds: int, what: str) -> None:
    checks.whole("--folds", folds, least=2)
    if available < folds:
        raise ValueError(
            f"There are only {available} {what}, too few for {folds} folds. Lower --folds."
        )


def _check_complete(values: pd.Series) -> None:
    if missing := int(values.isna().sum()):
        raise ValueError(
            f"Column {values.name!r} is empty in {checks.counted(missing, 'row')}, which then fit "
            "no fold. Fill those cells, or remove the rows."
        )
