"""The way from a recipe and a table to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.machine import one_blas_thread
from dubito.core.diagnostics.verdict import judge
from dubito.core.fitted.fitted import Fitted
from dubito.core.fitted.outcomes import with_positive, with_rarer
from dubito.core.fitted.posterior import Posterior
from dubito.core.likelihoods.classes import Ordinal
from dubito.core.model import Member
from dubito.core.table.bounds import FollowUp
from dubito.core.table.sketch import Sketch
from dubito.core.table.targets import Targets
from dubito.fitting import attempts, copula
from dubito.fitting.assess import trace_chains
from dubito.fitting.attempts import SetUp
from dubito.fitting.coreset import rounded, with_coreset
from dubito.fitting.imputing import with_imputed_shares, with_typical_levels
from dubito.fitting.recipe import Recipe
from dubito.fitting.smooth import smooth_of
from dubito.forecast.fit import course_of
from dubito.forecast.timing import time_columns, timed
from dubito.judging.misfit import contradictions, misfits
from dubito.training.screening import warn_of_strays
from dubito.training.shapes.choice import describe_shapes
from dubito.training.table import FOLDS, Training


def encode(recipe: Recipe, kind: type[Targets], X: Any, y: Any, sample_weight: Any) -> Training:
    targets, bounds = kind.of(y, isinstance(recipe.likelihood, Ordinal))
    table = timed(
        X,
        recipe.encoding,
        lambda how: Training.of(X, targets, bounds, sample_weight, how, recipe.check),
    )
    targets = with_rarer(targets, table.y[0], table.weight[0] if table.counted else None)
    table = table.with_dependence() if recipe.is_default else table
    return table._replace(targets=with_positive(targets, recipe.positive))


def fit(recipe: Recipe, table: Training) -> Fitted:
    with one_blas_thread():
        return _conclude(recipe, attempts.best(recipe, table.dealt_to(FOLDS)))


def draw_from_prior(recipe: Recipe, table: Training, draws: int) -> Posterior:
    checks.whole("draws", draws)
    (plan, units), rng = SetUp.of(recipe, table), np.random.default_rng(recipe.seed)
    shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
    members = (Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own))
    return Posterior(tuple(members), units, recipe.options.workers)


def _conclude(recipe: Recipe, attempt: attempts.Attempt) -> Fitted:
    sampled, setup, table, checked, relevance, widths, mixing = attempt
    likelihood = setup.plan.models[0].likelihood
    shapes = describe_shapes(likelihood, table.targets, recipe.ranges(table.targets))
    warn_of_strays(table.targets.names, table.strays)
    if sampled.share < 1:
        notes.note(
            f"To keep to the time limit, sampling was cut to {sampled.share:.0%} of its plan."
        )
    posterior = Posterior(checked.posterior.members, setup.units, fused=True)
    posterior = replace(posterior, correlation=copula.correlation(posterior, table))
    traces = trace_chains(posterior, sampled, setup.plan.sampler, table)._replace(width=mixing)
    diagnostics = judge(traces)
    # Where the model was chosen to suit and sampling failed, that is the cause of any misfit.
    chosen = recipe.chooses
    found = [] if chosen and not diagnostics.ok else list(misfits(posterior, table, chosen))
    found += contradictions(posterior, table)
    posterior, unseen, short = (
        replace(posterior, units=checked.posterior.units, coverages=checked.posterior.coverages),
        *checked[1:3],
    )
    found += short if diagnostics.ok else []
    course, ahead = None, None
    if table.clock:
        course, ahead = course_of(posterior.tilted(0.0), table, table.clock)
    diagnostics = replace(
        diagnostics,
        ahead=ahead,
        warnings=diagnostics.warnings + found,
        time=time_columns(table),
        shapes=shapes,
        misfits=found,
        held_out=unseen,
        strays=np.flatnonzero(~np.isnan(table.strays).all(axis=0)).tolist(),
    )
    if unseen and any(own.remedy for own in unseen.by_target.values()):
        notes.note(" ".join(unseen.sentences()))
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)
    if mixing and (caveat := mixing.caveat()):
        notes.note(caveat)
    weight, side = table.weight.max(axis=0), table.fields.get("side")
    final = replace(posterior, fused=None, course=course, local=checked.posterior.local)
    return Fitted(
        with_imputed_shares(with_typical_levels(posterior, table), posterior, table),
        table.targets,
        with_coreset(rounded(final, table), table) if recipe.is_default else final,
        diagnostics,
        table.given,
        float(weight.sum()),
        table.fingerprint,
        relevance,
        traces.log_likelihood,
        widths=widths,
        sketch=None if table.keys is None else Sketch.of(table.keys),
        counted=table.counted,
        smooth=smooth_of(table) if recipe.repairs else None,
        spread=np.sqrt(table.targets.variances(table.y)),
        follow_up=None if side is None else FollowUp.of(table.weight, side, table.fields["limit"]),
    )
