"""The path from a table and its targets to a fitted model."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.diagnostics.verdict import judge
from dubito.estimators import planning, targets
from dubito.inference import run
from dubito.inference.assess import trace_chains
from dubito.inference.plan import Plan
from dubito.inference.relevance import relevance_draws
from dubito.likelihoods.base import ForClasses, ForNumbers, Likelihood, Units
from dubito.model.fitted import Fitted, Targets
from dubito.model.model import Data
from dubito.model.rows import pack, snap
from dubito.tables.collinear import Collinear
from dubito.tables.footprint import Footprint
from dubito.tables.frames import as_frame
from dubito.tables.leaks import find_leak
from dubito.tables.schema import Schema, join
from dubito.tables.whitening import find_whitening

_MOST_SUMMARY_CLASSES = 5


class Training(NamedTuple):
    """The rows that count, encoded."""

    schema: Schema
    targets: Targets
    x: Floats  # (rows, features)
    y: Floats  # (targets, rows), in the targets' units
    weight: Floats  # (targets, rows)
    fingerprint: str
    whitening: Floats | None = None  # the network is sampled on x @ whitening


def fit(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Fitted:
    options = planning.run_options(estimator)
    rows, plan, units = set_up(estimator, X, y, sample_weight)
    data = as_data(rows, plan.models[0].likelihood, units, estimator.standardize)
    return conclude(run.sample(plan, data, options), plan, rows)


def set_up(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Training, Plan, Units]:
    """Everything that can refuse a request, before anything compiles."""
    observed = estimator._observe(y)
    likelihood = estimator._likelihood(observed)
    targets.check_support(likelihood, *observed)
    rows = prepare(estimator, X, observed, sample_weight)
    if isinstance(likelihood, ForClasses):
        units, outputs = Units.identity(1), likelihood.outputs(len(observed.targets.classes))
    else:
        units, outputs = likelihood.units(rows.y, rows.weight, estimator.standardize), len(rows.y)
    return rows, planning.make_plan(estimator, likelihood, rows.x.shape, outputs), units


def prepare(estimator: Any, X: Any, observed: targets.Observed, sample_weight: Any) -> Training:
    whole, named = as_frame(X)
    y = observed.values
    targets.check_length(len(whole), y)
    weight = targets.cell_weights(sample_weight, y)
    targets.check_usable(observed, weight)
    kept = targets.rows_that_count(y, weight)
    if observed.targets.classes is None and planning.is_auto(estimator.likelihood):
        y, weight = targets.without_wild_values(observed, weight)
        kept &= weight.any(axis=0)
    frame = whole if kept.all() else whole[kept].reset_index(drop=True)
    y, weight = y[:, kept], weight[:, kept]
    summary = _summary_targets(y, observed.targets)
    enrich = planning.uses_ensemble(estimator) and estimator.standardize
    schema, features = Schema.fit(
        frame, named, summary, estimator.column_kinds or {}, estimator.standardize, enrich
    )
    schema.report_set_aside()
    _warn_of_leaks(features, y, observed.targets)
    x = join(list(features.values()), len(frame))
    labelled = ~np.isnan(observed.values).all(axis=0)
    with warnings.catch_warnings(action="ignore"):  # the fit has said all that there is to say
        as_predicted = schema.encode(whole[labelled]).values
    fingerprint = targets.fingerprint(as_predicted, observed.values[:, labelled])
    whitening = find_whitening(snap(x), schema.number_features, summary) if enrich else None
    if whitening is not None:
        schema = replace(schema, collinear=Collinear.of(x, schema.number_features))
    return Training(schema, observed.targets, x, y, weight, fingerprint, whitening)


def as_data(rows: Training, likelihood: Likelihood, units: Units, standardized: bool) -> Data:
    y = likelihood.encode(rows.y, units) if isinstance(likelihood, ForNumbers) else rows.y
    x, y = (snap(rows.x), snap(y)) if standardized else (rows.x, y)
    if rows.whitening is not None:
        x = snap(x @ rows.whitening)
    return Data(pack(x, y, rows.weight), units)


def conclude(sampled: run.Sampled, plan: Plan, rows: Training) -> Fitted:
    posterior = sampled.posterior.after(rows.whitening)
    sampled = sampled._replace(posterior=posterior)
    if not all(np.isfinite(member.draws).all() for member in posterior.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
    if sampled.share < 1:
        notes.note(
            f"To keep to the time limit, sampling was cut to {sampled.share:.0%} of its plan."
        )
    traces = trace_chains(sampled, plan.sampler, rows.x, rows.y, rows.weight)
    diagnostics = judge(traces)
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)
    if diagnostics.width and (caveat := diagnostics.width.caveat()):
        notes.note(caveat)
    weight = rows.weight.max(axis=0)
    return Fitted(
        rows.schema,
        rows.targets,
        posterior,
        diagnostics,
        len(rows.x),
        float(weight.sum()),
        rows.fingerprint,
        Footprint.of(rows.x, weight),
        relevance_draws(posterior, rows.x, rows.y, rows.schema),
        traces.log_likelihood,
        widths=sampled.widths,
    )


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
