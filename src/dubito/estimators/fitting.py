"""The way from a recipe and a table to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.arrays import Floats, snap
from dubito.encoding.footprint import Footprint
from dubito.encoding.targets import Targets
from dubito.encoding.training import Training
from dubito.estimators.recipe import Recipe
from dubito.fitted.assess import trace_chains
from dubito.fitted.fitted import Fitted
from dubito.fitted.misfit import misfits
from dubito.fitted.posterior import Posterior
from dubito.fitted.relevance import relevance_draws
from dubito.inference import run
from dubito.inference.plan import Plan
from dubito.inference.shapes.choice import describe_shapes
from dubito.inference.verdict import judge
from dubito.inference.widths.record import settle
from dubito.model.likelihoods.base import Likelihood
from dubito.model.model import Data, Member
from dubito.model.rows import pack
from dubito.model.units import Units


def encode(recipe: Recipe, X: Any, targets: Targets, y: Floats, sample_weight: Any) -> Training:
    recipe.check(targets, y)
    return Training.of(X, targets, y, sample_weight, recipe.encoding)


def fit(recipe: Recipe, table: Training) -> Fitted:
    plan, units = set_up(recipe, table)
    data = as_data(table, plan.models[0].likelihood, units, recipe.encoding.standardize)
    shapes = describe_shapes(plan.models[0].likelihood, table.targets, recipe.ranges(table.targets))
    return conclude(
        run.sample(plan, data, recipe.options), plan, table, units, shapes, recipe.chooses
    )


def draw_from_prior(recipe: Recipe, table: Training, draws: int) -> Posterior:
    checks.whole("draws", draws)
    (plan, units), rng = set_up(recipe, table), np.random.default_rng(recipe.seed)
    shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
    members = (Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own))
    return Posterior(tuple(members), units, recipe.options.workers).after(table.whitening)


def set_up(recipe: Recipe, table: Training) -> tuple[Plan, Units]:
    """The last that can refuse a request, before anything compiles."""
    rows, inputs = table.x.shape
    choice = recipe.choice_for(table)
    models = recipe.models(choice.likelihood, rows, inputs, len(table.targets.outcomes))
    units = choice.units(table.y, table.weight, recipe.encoding.standardize)
    return recipe.plan(models, recipe.effort.chains, rows), units


def as_data(table: Training, likelihood: Likelihood, units: Units, standardized: bool) -> Data:
    x = snap(table.x) if standardized else table.x
    if table.whitening is not None:
        x = snap(x @ table.whitening)
    y, units = likelihood.for_sampling(table.y, units)
    return Data(pack(x, y, table.weight), units)


def conclude(
    sampled: run.Sampled, plan: Plan, table: Training, units: Units, shapes: list[str], chosen: bool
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
    posterior = Posterior((first, *sampled.members[1:]), units).after(table.whitening)
    traces = trace_chains(posterior, sampled, plan.sampler, table)._replace(width=mixing)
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
    weight = table.weight.max(axis=0)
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
    )
