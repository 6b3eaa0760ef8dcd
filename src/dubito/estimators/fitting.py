"""The way from a recipe and a table to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.encoding.bounds import FollowUp
from dubito.encoding.footprint import Footprint
from dubito.encoding.targets import Targets
from dubito.encoding.training import Training
from dubito.estimators import trial
from dubito.estimators.recipe import Recipe
from dubito.estimators.setup import SetUp
from dubito.fitted import groups, joint
from dubito.fitted.assess import trace_chains
from dubito.fitted.fitted import Fitted
from dubito.fitted.misfit import misfits
from dubito.fitted.posterior import Posterior
from dubito.fitted.relevance import relevance_draws
from dubito.inference import run
from dubito.inference.shapes.choice import describe_shapes
from dubito.inference.verdict import judge
from dubito.inference.widths.record import settle
from dubito.model.likelihoods.classes import Ordinal
from dubito.model.model import Member


def encode(recipe: Recipe, kind: type[Targets], X: Any, y: Any, sample_weight: Any) -> Training:
    targets, bounds = kind.of(y, isinstance(recipe.likelihood, Ordinal))
    return Training.of(X, targets, bounds, sample_weight, recipe.encoding, recipe.check)


def fit(recipe: Recipe, table: Training) -> Fitted:
    sampled, setup = trial.sample(recipe, table)
    likelihood = setup.plan.models[0].likelihood
    shapes = describe_shapes(likelihood, table.targets, recipe.ranges(table.targets))
    return conclude(sampled, setup, table, shapes, recipe.chooses)


def draw_from_prior(recipe: Recipe, table: Training, draws: int) -> Posterior:
    checks.whole("draws", draws)
    (plan, units, layout, _), rng = SetUp.of(recipe, table), np.random.default_rng(recipe.seed)
    shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
    members = (Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own))
    return Posterior(tuple(members), units, recipe.options.workers, layout)


def conclude(
    sampled: run.Sampled, setup: SetUp, table: Training, shapes: list[str], chosen: bool
) -> Fitted:
    if not all(np.isfinite(member.draws).all() for member in sampled.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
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
    found = [] if chosen and not diagnostics.ok else list(misfits(posterior, table, chosen))
    diagnostics = replace(
        diagnostics, warnings=diagnostics.warnings + found, shapes=shapes, misfits=found
    )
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
        len(table.x),
        float(weight.sum()),
        table.fingerprint,
        Footprint.of(table.x, weight),
        relevance_draws(posterior, table),
        traces.log_likelihood,
        widths=widths,
        spread=np.sqrt(table.targets.variances(table.y)),
        follow_up=None if side is None else FollowUp.of(table.weight, side, table.fields["limit"]),
    )
