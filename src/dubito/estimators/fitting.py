"""The way from a recipe and a table to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.arrays import Mask
from dubito.encoding.bounds import FollowUp
from dubito.encoding.footprint import Footprint
from dubito.encoding.sketch import Sketch
from dubito.encoding.targets import Targets
from dubito.encoding.training import Training
from dubito.estimators import attempts
from dubito.estimators.recipe import Recipe
from dubito.estimators.setup import SetUp
from dubito.fitted import groups, joint
from dubito.fitted.assess import trace_chains
from dubito.fitted.checking import Checked
from dubito.fitted.fitted import Fitted
from dubito.fitted.misfit import misfits
from dubito.fitted.outcomes import with_positive, with_rarer
from dubito.fitted.posterior import Posterior
from dubito.fitted.relevance import relevance_draws
from dubito.fitted.strays import warn_of_strays
from dubito.inference import run
from dubito.inference.shapes.choice import describe_shapes
from dubito.inference.verdict import judge
from dubito.inference.widths.record import settle
from dubito.model.likelihoods.classes import Ordinal
from dubito.model.model import Member
from dubito.model.rows import FOLDS


def encode(recipe: Recipe, kind: type[Targets], X: Any, y: Any, sample_weight: Any) -> Training:
    targets, bounds = kind.of(y, isinstance(recipe.likelihood, Ordinal))
    table = Training.of(X, targets, bounds, sample_weight, recipe.encoding, recipe.check)
    targets = with_rarer(targets, table.y[0], table.weight[0] if table.counted else None)
    return table._replace(targets=with_positive(targets, recipe.positive))


def fit(recipe: Recipe, table: Training) -> Fitted:
    return _conclude(recipe, *attempts.best(recipe, table.dealt_to(FOLDS)))


def draw_from_prior(recipe: Recipe, table: Training, draws: int) -> Posterior:
    checks.whole("draws", draws)
    (plan, units, layout, _), rng = SetUp.of(recipe, table), np.random.default_rng(recipe.seed)
    shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
    members = (Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own))
    return Posterior(tuple(members), units, recipe.options.workers, layout)


def _conclude(
    recipe: Recipe,
    sampled: run.Sampled,
    setup: SetUp,
    table: Training,
    strays: Mask,
    checked: Checked,
) -> Fitted:
    likelihood, discounted = setup.plan.models[0].likelihood, table.with_strays(strays)
    shapes = describe_shapes(likelihood, table.targets, recipe.ranges(table.targets))
    warn_of_strays(table.targets.names, discounted)
    if sampled.share < 1:
        notes.note(
            f"To keep to the time limit, sampling was cut to {sampled.share:.0%} of its plan."
        )
    first, widths, mixing = settle(sampled.members[0], sampled.states)
    members = tuple(map(groups.with_fresh_spreads, (first, *sampled.members[1:])))
    posterior = Posterior(members, setup.units, layout=setup.layout)
    posterior = replace(posterior, correlation=joint.correlation(posterior, table))
    traces = trace_chains(posterior, sampled, setup.plan.sampler, table)._replace(width=mixing)
    diagnostics = judge(traces)
    # Where the model was chosen to suit and sampling failed, that is the cause of any misfit.
    chosen = recipe.chooses
    found = [] if chosen and not diagnostics.ok else list(misfits(posterior, table, chosen))
    posterior, unseen, short = replace(posterior, units=checked.posterior.units), *checked[1:3]
    found += short if diagnostics.ok and not found else []
    diagnostics = replace(
        diagnostics,
        warnings=diagnostics.warnings + found,
        shapes=shapes,
        misfits=found,
        held_out=unseen,
        strays=np.flatnonzero(~np.isnan(discounted).all(axis=0)).tolist(),
    )
    if unseen and any(own.remedy for own in unseen.by_target.values()):
        notes.note(" ".join(unseen.sentences()))
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)
    if mixing and (caveat := mixing.caveat()):
        notes.note(caveat)
    weight, side = table.weight.max(axis=0), table.fields.get("side")
    return Fitted(
        table.schema,
        table.targets,
        posterior,
        diagnostics,
        table.given,
        float(weight.sum()),
        table.fingerprint,
        Footprint.of(table.x, weight),
        relevance_draws(posterior, table),
        traces.log_likelihood,
        widths=widths,
        sketch=None if table.keys is None else Sketch.of(table.keys),
        counted=table.counted,
        spread=np.sqrt(table.targets.variances(table.y)),
        follow_up=None if side is None else FollowUp.of(table.weight, side, table.fields["limit"]),
    )
