"""Cross-validated scores, beside those of a linear model and boosted trees."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pandas.api import types
from sklearn import model_selection
from sklearn.base import clone, is_classifier

from dubito.common import checks, notes
from dubito.common.arrays import Ints, Mask
from dubito.core.fitted.outcomes import with_rarer
from dubito.core.table.roles import cast, check_roles, measure
from dubito.estimators.base import BaseBNN, fitted_of
from dubito.forecast.timing import LEAST_TIMES
from dubito.inference.places import dask_client
from dubito.report.baselines import linear_scores, tree_scores
from dubito.report.horizons import band_name, by_horizon
from dubito.report.scores import score

_LOSSES = ("nll", "rmse", "crps", "log_loss", "brier")
Folds = list[tuple[Ints, Ints]]  # each fold's rows to fit and rows to score


def rows_with_a_target(estimator: BaseBNN, inputs: pd.DataFrame, y: pd.Series) -> Mask:
    """It also refuses a faulty row by its number in the whole table, which a fold could not."""
    if not estimator.roles:
        return y.notna().to_numpy()
    check_roles(estimator.roles, is_classifier(estimator))
    targets, bounds = estimator._targets.of(y)
    roles = list(filter(None, cast(inputs, estimator.roles, targets.units).values()))
    return ~np.isnan(measure(roles, inputs, targets.names, bounds).y[0])


def random_folds(y: pd.Series, count: int, stratify: bool, seed: int) -> Folds:
    _check_enough(len(y) // 2, count, "pairs of rows")
    codes = pd.factorize(y)[0]
    stratify = stratify and np.bincount(codes).max() >= count
    kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than folds
        return list(kind(count, shuffle=True, random_state=seed).split(codes, codes))


def group_folds(groups: pd.Series, count: int, seed: int) -> Folds:
    """Each group lies in one fold."""
    _check_complete(groups)
    codes, names = pd.factorize(groups)
    _check_enough(len(names), count, f"groups in {groups.name!r}")
    splitter = model_selection.GroupKFold(count, shuffle=True, random_state=seed)
    return list(splitter.split(codes, groups=codes))


def time_folds(times: pd.Series, count: int) -> Folds:
    """Each fold is fitted on strictly earlier rows. The earliest period is never scored."""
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
) -> dict[str, dict[str, Any]]:
    """Each model's scores, pooled over all scored rows. `times` are those that cut the folds.

    With them, "horizons" has dubito's by the steps ahead. "differences" are from each peer.
    """
    on_cluster, estimator = dask_client() is not None, clone(estimator)
    if on_cluster:
        estimator.set_params(n_jobs=1)
    if is_classifier(estimator) and estimator.positive is None:  # folds could differ on the rarer
        targets, bounds = estimator._targets.of(y)
        if (rarer := with_rarer(targets, bounds.low[~np.isnan(bounds.low)]).positive) is not None:
            estimator.set_params(positive=targets.outcomes[rarer])
    tasks = (delayed(_score_fold)(estimator, inputs, y, *fold, level, times) for fold in folds)
    results, bands = [], defaultdict(list)
    for scores, said in Parallel(-1 if on_cluster else 1, return_as="generator")(tasks):
        for band, own in scores.pop("horizons", {}).items():
            bands[band].append(own)
        results.append(scores)
        for message, category in said:
            notes.warn(message, category)
        announce(len(results))
    names = [name for name in results[0] if all(name in result for result in results)]
    if len(names) == 1:
        notes.note("The linear model and the trees cannot use censored rows, and are left out.")
    found = {name: _pooled([result[name] for result in results]) for name in names}
    each = {band_name(band): _pooled(bands[band]) for band in sorted(bands)}
    gaps = {name: _differences(results, name) for name in names[1:]}
    return found | {k: own for k, own in (("horizons", each), ("differences", gaps)) if own}


def _differences(folds: list[dict[str, Any]], peer: str) -> dict[str, dict[str, float]]:
    """dubito's loss less the peer's. The standard error is from the spread between the folds."""
    found, rows = {}, np.array([fold[peer]["rows"] for fold in folds])
    for name in (own for own in _LOSSES if all(own in fold[peer] for fold in folds)):
        gaps = np.array([fold["dubito"][name] - fold[peer][name] for fold in folds])
        ours, theirs = (_pooled([fold[own] for fold in folds])[name] for own in ("dubito", peer))
        spread = np.average((gaps - np.average(gaps, weights=rows)) ** 2, weights=rows)
        found[name] = {"difference": ours - theirs, "se": float(spread / (len(gaps) - 1)) ** 0.5}
    return found


def _score_fold(
    estimator: Any,
    inputs: pd.DataFrame,
    y: pd.Series,
    train: Ints,
    test: Ints,
    level: float,
    times: pd.Series | None,
) -> tuple[dict[str, dict[str, Any]], list[tuple[str, type[Warning]]]]:
    """Warnings are returned, since a worker's own would not reach the user."""
    split = inputs.iloc[train], y.iloc[train], inputs.iloc[test], y.iloc[test]
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as said:
        # Cutting the table into folds makes these, and the user can do nothing about them.
        warnings.filterwarnings("ignore", category=notes.UnseenCategory)
        warnings.filterwarnings("ignore", category=notes.Coding)
        estimator = clone(estimator)
        if times is not None and times.name in inputs and times.iloc[train].nunique() < LEAST_TIMES:
            estimator.set_params(roles={**(estimator.roles or {}), "time": None})
        fitted = fitted_of(estimator.fit(*split[:2]))
        # Later rows lie beyond the earlier times by design, which is no cause for a warning.
        time, used = getattr(times, "name", None), fitted.schema.used
        columns = (
            c.widened(fitted.schema.select(inputs)[time]) if c.name == time and c in used else c
            for c in fitted.schema.columns
        )
        fitted = replace(fitted, schema=replace(fitted.schema, columns=tuple(columns)))
        scores = {"dubito": score(fitted, *split[2:], level)}
        if "concordance" not in scores["dubito"]:
            scores["linear"] = linear_scores(estimator, *split, level=level)
            scores["trees"] = tree_scores(estimator, *split, level=level)
        if time and fitted.posterior.course:
            rows = np.append(train, test)
            scores["horizons"] = by_horizon(fitted, inputs.iloc[rows], y.iloc[rows], level)  # type: ignore[assignment]
    return scores, [(str(each.message), each.category) for each in said]


def _pooled(folds: list[dict[str, Any]]) -> dict[str, Any]:
    rows = [fold["rows"] for fold in folds]
    pooled: dict[str, Any] = {}
    for name in [name for name in folds[0] if name != "nll_of" and all(name in f for f in folds)]:
        if name == "positive":
            pooled[name] = folds[0][name]
            continue
        power = 2 if name.endswith("rmse") else 1
        known = np.ma.masked_array(own := [f[name] ** power for f in folds], np.isnan(own))
        pooled[name] = float(np.ma.filled(np.ma.average(known, weights=rows), np.nan)) ** (
            1 / power
        )
    if any(kinds := {fold.get("nll_of") for fold in folds}):
        pooled["nll_of"] = "masses" if kinds == {"masses"} else "masses and densities"
    return pooled | {"rows": sum(rows)}


def _check_enough(found: int, folds: int, what: str) -> None:
    checks.whole("--folds", folds, least=2)
    if found < folds:
        raise ValueError(
            f"There are only {found} {what}, too few for {folds} folds. Lower --folds."
        )


def _check_complete(values: pd.Series) -> None:
    if missing := int(values.isna().sum()):
        raise ValueError(
            f"Column {values.name!r} is empty in {checks.counted(missing, 'row')}, which then fit "
            "no fold. Fill those cells, or remove the rows."
        )
