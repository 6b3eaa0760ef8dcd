"""Learn from new rows, without the old ones.

Each chain's draws become a multivariate Gaussian prior for that chain alone, since different chains
hold different weights for the same function. For a linear model that is the whole posterior. For a
network it is not: the function lives on a curved ridge of weights, which no Gaussian follows. There
the Gaussian is kept wide, and the old function is held by stand-in rows: inputs made up like the
old ones, labelled by the old posterior, that together weigh what the old rows did.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.encoding import weights
from dubito.encoding.bounds import EXACT, FollowUp
from dubito.encoding.columns.category import Category
from dubito.encoding.columns.group import check_labelled
from dubito.encoding.inputs import Inputs
from dubito.encoding.roles import typical_fields
from dubito.encoding.training import Training, fingerprint
from dubito.estimators import fitting
from dubito.estimators.recipe import Recipe
from dubito.estimators.setup import SetUp
from dubito.fitted import joint
from dubito.fitted.fitted import Fitted
from dubito.inference import run
from dubito.io.cells.text import name_rows
from dubito.model.distributions.base import Distribution
from dubito.model.likelihoods.guessed import Guessed
from dubito.model.model import Member, Model
from dubito.model.priors.base import Sparse
from dubito.model.priors.multivariate import MultivariateGaussian

_LEAST_STAND_INS, _MOST_SPARE_STAND_INS = 512, 4000


def update(recipe: Recipe, old: Fitted, X: Any, y: Any, sample_weight: Any) -> Fitted:
    frame = old.schema.select(X)
    if absent := [own.name for own in old.schema.roles if own.name not in frame]:
        raise ValueError(f"An update needs the column {checks.listing(absent)}, as the fit did.")
    measured = old.measure(X, y)
    old.posterior.likelihood.check_measured(old.targets.names, measured)
    values = measured.y
    _warn_of_strays(old, np.where(measured.bounds.censored, np.nan, values))
    weight = weights.cell_weights(sample_weight, values) * measured.weight
    kept = weights.rows_that_count(values, weight)
    for group in old.schema.groups:
        check_labelled(group.name, frame[group.name], kept)
    schema = old.schema.widened(X)
    inputs = schema.encode(X)
    seen = fingerprint(inputs.values, values)
    x, values, weight = inputs.guessed()[kept], values[:, kept], weight[:, kept]
    weights.warn_of_scale(weight.max(axis=0))
    fields = {name: own[:, kept] for name, own in measured.fields.items()}
    new = Training(
        schema, old.targets, x, values, weight, f"{old.fingerprint} {seen}", None, fields
    )

    old_inputs, old_y = _stand_ins(old, np.random.default_rng(recipe.seed))
    old_x, old_fields = old_inputs.values, {"side": 0 * old_y} | old_inputs.fields
    # Stand-ins are exact, and a censored row told about half as much as that.
    told = old.weight * (1 if old.follow_up is None else (1 + old.follow_up.exact[:, None]) / 2)
    both = new._replace(
        x=np.vstack([x, old_x]),
        y=np.hstack([values, old_y]),
        weight=np.hstack([weight, np.full(old_y.shape, told / len(old_x))]),
        fields={
            name: np.hstack([own, old_fields.get(name, old_y)]) for name, own in fields.items()
        },
    )
    entries = tuple(group.entries for group in schema.groups)
    members = [
        Member(replace(model, stage=replace(model.stage, groups=entries)), draws)
        for model, draws in old.posterior.members
    ]
    is_linear = not (members[0].model.network.hidden or members[0].model.stage.lookups)
    rows = new if is_linear else both
    models = [
        _with_prior_from(model, chain, is_linear) for model, draws in members for chain in draws
    ]
    plan = recipe.plan(models, len(models), len(rows.x))
    setup = SetUp(plan, old.posterior.units, old.posterior.layout)
    data = setup.data(rows, False)
    sampled = run.sample(plan, data, recipe.options._replace(checkpoint=None))  # that is the fit's

    draws = iter(member.draws for member in sampled.members)
    merged = tuple(
        Member(_recorded(m.model), np.concatenate([next(draws) for _ in m.draws])) for m in members
    )
    fitted = fitting.conclude(
        sampled._replace(members=merged),
        setup,
        both,
        old.diagnostics.shapes,
        recipe.chooses,
    )
    follow_up = _followed(old, new)
    return replace(fitted, rows=old.rows + len(x), follow_up=follow_up)


def _followed(old: Fitted, new: Training) -> FollowUp | None:
    if old.follow_up is None and "side" not in new.fields:
        return None
    side, limit = new.fields.get("side", 0 * new.weight), new.fields.get("limit", new.y)
    last = np.max(limit, axis=1, where=new.weight > 0, initial=-np.inf)
    before = old.follow_up or FollowUp(np.full(len(last), np.inf), np.ones(len(last)))
    exact = old.weight * before.exact + np.sum(new.weight * (side == EXACT), axis=1)
    return FollowUp(np.maximum(before.last, last), exact / (old.weight + new.weight.sum(axis=1)))


def _warn_of_strays(old: Fitted, values: Floats) -> None:
    each = old.posterior.likelihood.by_target(len(values))
    for name, own, y in zip(old.targets.names, each, values, strict=True):
        if isinstance(own, Guessed) and (outside := ~own.family.supports(y) & ~np.isnan(y)).any():
            notes.warn(
                f"The target {name!r} is {name_rows(outside, None, y)}, which the shape guessed at "
                "the first fit rules out, so the update learns nothing there. Fit anew on all rows."
            )


def _recorded(model: Model) -> Model:
    """An updated member keeps the name of its first prior, unless it is no longer sparse."""
    return (
        replace(model, prior=MultivariateGaussian()) if isinstance(model.prior, Sparse) else model
    )


def _with_prior_from(model: Model, draws: Floats, is_linear: bool) -> Model:
    weights, noise = np.split(draws.astype(float), [model.network.size], axis=1)
    mean = weights.mean(axis=0)
    if not is_linear:
        floor = np.asarray(model.prior.start_scales(model.network), float) ** 2
        return replace(model, prior=MultivariateGaussian(mean, weights.var(axis=0) + floor))
    # A few draws underestimate the narrowest directions, so a little of the diagonal is added.
    variance = weights.var(axis=0) * min(1, weights.shape[1] / len(weights)) ** 2 + 1e-12
    prior = MultivariateGaussian(mean, variance, (weights - mean).T / len(weights) ** 0.5)
    noise_prior = tuple(
        zip(noise.mean(axis=0).tolist(), (noise.std(axis=0) + 1e-3).tolist(), strict=True)
    )
    return replace(model, prior=prior, noise_prior=noise_prior)


def _stand_ins(old: Fitted, rng: np.random.Generator) -> tuple[Inputs, Floats]:
    """More of them than there were old rows, so that their own noise is not fitted."""
    count = max(_LEAST_STAND_INS, old.rows + min(old.rows, _MOST_SPARE_STAND_INS))
    x = old.footprint.draw(count, rng)
    for column, own in zip(old.schema.used, old.schema.slices, strict=True):
        if isinstance(column, Category) and column.coded:  # too many for the footprint's quantiles
            x[:, own.start] = column.draw(x[:, own.start], rng)
    seed = rng.integers(2**63)

    def label(each: Distribution, rows: slice) -> Floats:
        own = np.random.default_rng([seed, rows.start])
        drawn = joint.sample(each, old.posterior.correlation, own)
        picks = own.integers(len(drawn), size=(1, 1, drawn.shape[-1]))
        return np.take_along_axis(drawn, picks, 0)[0]

    inputs = Inputs(x, fields=typical_fields(old.schema.roles, count))
    return inputs, old.posterior.thinned(100).map_rows(label, inputs)
