"""The path from a table and its targets to a fitted model."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.common.workers import worker_count
from dubito.estimators import planning, targets
from dubito.inference.assess import assess
from dubito.inference.run import Plan, sample
from dubito.likelihoods.base import ForClasses, ForNumbers, Likelihood, Units
from dubito.model.fitted import Fitted, Targets
from dubito.model.model import Data
from dubito.model.rows import pack, snap
from dubito.tables.frames import as_frame
from dubito.tables.leaks import find_leak
from dubito.tables.schema import Schema, join

_MOST_SUMMARY_CLASSES = 5


class Training(NamedTuple):
    """The rows that count, encoded."""

    schema: Schema
    targets: Targets
    x: Floats  # (rows, features)
    y: Floats  # (targets, rows), in the targets' units
    weight: Floats  # (targets, rows)
    fingerprint: str


def prepare(estimator: Any, X: Any, observed: targets.Observed, sample_weight: Any) -> Training:
    frame, named = as_frame(X)
    y = observed.values
    if len(frame) != y.shape[1]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {len(frame)} rows and y has "
            f"{y.shape[1]}. Give one target for each row."
        )
    weight = targets.cell_weights(sample_weight, y)
    targets.check_usable(observed, weight)
    if unlabelled := int(np.isnan(y).all(axis=0).sum()):
        notes.note(f"Left {checks.counted(unlabelled, 'row')} with no target out of the fit.")
    if observed.targets.classes is None and planning.is_auto(estimator.likelihood):
        y, weight = targets.without_wild_values(observed, weight)
    kept = weight.any(axis=0)
    if not kept.all():
        frame, y, weight = frame[kept].reset_index(drop=True), y[:, kept], weight[:, kept]
    schema, features = Schema.fit(
        frame,
        named,
        _summary_targets(y, observed.targets),
        estimator.column_kinds or {},
        estimator.standardize,
        enrich=planning.uses_ensemble(estimator),
    )
    schema.report_set_aside()
    _warn_of_leaks(features, y, observed.targets)
    x = join(list(features.values()), len(frame))
    x = snap(x) if estimator.standardize else x
    return Training(schema, observed.targets, x, y, weight, targets.fingerprint(observed.values))


def set_up(estimator: Any, training: Training, likelihood: Likelihood) -> tuple[Plan, Data]:
    _, described, x, y, weight, _ = training
    if isinstance(likelihood, ForClasses):
        assert described.classes is not None
        units, outputs = Units.identity(1), likelihood.outputs(len(described.classes))
    else:
        assert isinstance(likelihood, ForNumbers)
        units, outputs = likelihood.units(y, weight, estimator.standardize), len(y)
        y = likelihood.encode(y, units)
        y = snap(y) if estimator.standardize else y
    plan = planning.make_plan(estimator, likelihood, x.shape[1], outputs)
    return plan, Data(pack(x, y, weight), units)


def run(estimator: Any, training: Training, plan: Plan, data: Data) -> Fitted:
    workers = worker_count(estimator.n_jobs)
    posterior, rejected = sample(plan, data, workers, bool(estimator.verbose))
    if not all(np.isfinite(member.draws).all() for member in posterior.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
    schema, described, x, y, weight, fingerprint = training
    diagnostics = assess(posterior, x, y, weight, rejected)
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)
    return Fitted(schema, described, posterior, diagnostics, len(x), fingerprint)


def _warn_of_leaks(features: dict[str, Floats], y: Floats, described: Targets) -> None:
    for name, values in zip(described.names, y, strict=True):
        if sources := find_leak(features, values, classes=described.classes is not None):
            notes.warn(
                f"The inputs give the target away: {name!r} follows almost exactly from "
                f"{checks.listing(sources)}. If that will not be known when you predict, it is a "
                "leak: leave it out (--drop)."
            )


def _summary_targets(y: Floats, described: Targets) -> Floats:
    """(rows, count), standardised: what a column with many levels is summarised by."""
    if described.classes is not None:
        common = np.argsort(-np.bincount(y[0].astype(int)), kind="stable")
        y = 1.0 * (y == common[: min(len(common) - 1, _MOST_SUMMARY_CLASSES), None])
    centred = np.nan_to_num(y - np.nanmean(y, axis=1, keepdims=True))
    sd = centred.std(axis=1, keepdims=True)
    return np.asarray((centred / np.where(sd > 0, sd, 1)).T)
