"""The runs of a fit: what a recipe asks of the sampler, a short run first, and any further ones."""

import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from dubito.common import notes
from dubito.common.arrays import Floats, Ints, snap
from dubito.core.fitted.posterior import Posterior, log_likelihoods
from dubito.core.likelihoods.base import Likelihood
from dubito.core.model import Member, Model
from dubito.core.priors.auto import OUTPUT_BIAS, Auto
from dubito.core.units import Units
from dubito.fitting.assess import chains_agree, chains_climb
from dubito.fitting.models import models_for
from dubito.fitting.recipe import Recipe
from dubito.inference import run
from dubito.inference.density import Data
from dubito.inference.plan import Checkpoint, Plan
from dubito.inference.rows import pack
from dubito.inference.run import Sampled
from dubito.inference.samplers.base import Sampler
from dubito.inference.samplers.mclmc import MCLMC
from dubito.judging.checking import Checked, check
from dubito.training.table import FOLDS, Training

_LEAST_REDRAWN_ROWS = 200  # on fewer the steps are short, and a bias is far from Gaussian
_MOST_REDRAWN_OUTPUTS = (
    4  # each costs a pass, and among more no one level is much stiffer than the rest
)
_NUDGE = 1e-7
_LEAST_TIME_LEFT = 3  # trials; a full run cut shorter than that does worse
_FOR_MINIBATCHES = 15  # seconds, most of which their code takes to compile
_ROWS_A_SECOND = 1000
_POWER, _MOST_TEMPERINGS = 0.25, 2


class SetUp(NamedTuple):
    plan: Plan
    units: Units
    has_humps: bool = False

    @classmethod
    def of(cls, recipe: Recipe, table: Training) -> "SetUp":
        """The last that can refuse a request, before anything compiles."""
        choice = recipe.choice_for(table)
        choice.likelihood.check_terms(len(table.y), table.fields)
        plan = _plan(recipe, table, choice.likelihood, choice.has_humps)
        trials = table.fields.get("trials", 1.0)
        units = choice.units(table.y, table.weight, recipe.encoding.standardize, trials)
        return cls(plan, units, choice.has_humps)

    def under(self, recipe: Recipe, table: Training) -> "SetUp":
        """With that recipe's networks and effort."""
        likelihood = self.plan.models[0].likelihood
        return self._replace(plan=_plan(recipe, table, likelihood, self.has_humps))

    def data(self, table: Training, standardized: bool, rows: Any = slice(None)) -> Data:
        return sampling_data(self.plan.models[0], self.units, table, standardized, rows)


def sampling_data(
    model: Model, units: Units, table: Training, standardized: bool, rows: Any = slice(None)
) -> Data:
    x = model.design((snap(table.x[rows]) if standardized else table.x[rows]).T).T
    y, framed = model.likelihood.for_sampling(table.y, units)
    fields = table.fields | {"fold": table.folds(FOLDS)}
    whole = np.array([[own.support.whole] for own in model.likelihood.by_target(len(y))])
    for name in fields.keys() & {"limit", "top"}:
        ends = np.where(whole, np.floor(fields[name]), fields[name])
        fields[name] = model.likelihood.for_sampling(ends, units)[0]
    fields = {name: own[..., rows] for name, own in fields.items()}
    return Data(pack(x, y[:, rows], table.weight[:, rows], fields), framed)


def _plan(recipe: Recipe, table: Training, likelihood: Likelihood, has_humps: bool) -> Plan:
    models = models_for(recipe, table, likelihood)
    plan = recipe.plan(models, recipe.effort.chains, len(table.x), table.blocks.max() + 1)
    return replace(plan, schedule=plan.schedule._replace(splits=has_humps))


def need_redrawing(posterior: Posterior, sampler: Sampler, rows: int) -> bool:
    return (
        isinstance(sampler, MCLMC)
        and isinstance(posterior.model.prior, Auto)
        and posterior.model.network.outputs <= _MOST_REDRAWN_OUTPUTS
        and rows >= _LEAST_REDRAWN_ROWS
    )


def redrawn(posterior: Posterior, table: Training, rng: np.random.Generator) -> tuple[Member, ...]:
    """Draw each output's bias afresh, given the rest of its draw.

    From a Gaussian whose curvature is the sum of the rows' squared slopes.

    A draw stays as it is if it would lose twice as much density as that Gaussian can, and a nat.
    Metropolis's rule would also hold on to those far out, which most need to move.

    The level of all predictions together is the posterior's stiffest direction, so the errors of
    MCLMC's steps gather there: on thousands of rows its sd is two or three times too large. One row
    hardly feels that, and a total feels little else.
    """
    model, count = posterior.model, posterior.model.network.outputs
    members = [Member(own, draws.copy()) for own, draws in posterior.members]
    biases = [own.network.unflatten(draws).biases[-1][..., :count] for own, draws in members]
    old = np.concatenate([own.reshape(-1, count) for own in biases], dtype=float)
    rows, step = np.arange(len(table.x)), posterior.block_rows
    blocks = [
        (own, posterior.last_layer(table.inputs(own))) for own in np.split(rows, rows[step::step])
    ]

    def fits(own: Ints, last: Floats, shift: Floats) -> Floats:
        """(draws, cells)."""
        each = posterior.given(model.plus(last, shift[..., None]), table.inputs(own).fields)
        return log_likelihoods(each, table.y[:, own]).reshape(len(last), -1)

    slope, before = -old / OUTPUT_BIAS**2, _log_prior(old)
    curvature = np.tile(np.eye(count) / OUTPUT_BIAS**2, (len(old), 1, 1))
    with np.errstate(all="ignore"):
        for own, last in blocks:
            here, weight = fits(own, last, 0 * old), table.weight[:, own].ravel()
            slopes = np.stack([fits(own, last, at) - here for at in _NUDGE * np.eye(count)], 1)
            slopes = np.nan_to_num(slopes, posinf=0, neginf=0) / _NUDGE
            slope, before = slope + slopes @ weight, before + here @ weight
            curvature += slopes * weight @ slopes.swapaxes(1, 2)
        sizes, axes = np.linalg.eigh(curvature)
        was = -(slope[:, None] @ axes)[:, 0] / np.sqrt(sizes)
        now = ndtri((rng.random(old.shape).argsort(axis=0) + 0.5) / len(old))  # stratified
        shift = (axes @ ((now - was) / np.sqrt(sizes))[..., None])[..., 0]
        of_blocks = (fits(own, last, shift) @ table.weight[:, own].ravel() for own, last in blocks)
        after = _log_prior(old + shift) + sum(of_blocks)
    new = np.where((before - after < np.sum(now**2, axis=1) + 1)[:, None], old + shift, old)
    for own in biases:
        taken, new = np.split(new, [own[..., 0].size])
        own[:] = taken.reshape(own.shape)
    return tuple(members)


def _log_prior(biases: Floats) -> Floats:
    return -np.sum(biases**2, axis=1) / (2 * OUTPUT_BIAS**2)


def sample(recipe: Recipe, table: Training) -> tuple[run.Sampled, SetUp]:
    """Effort that follows the table: a short run of small networks, which is all that most tables
    need.

    Its chains differ in their starts and their activations. Where they still predict alike, the
    noise hides whatever a longer run of wider networks would add. Where they differ but their fit
    has stopped rising, the full run is shortened on a table of many rows. Only draws decide either,
    so a seed gives the same fit on any number of cores, and after a resume.
    """
    full, left = SetUp.of(recipe, table), recipe.options.seconds_left
    if left < _FOR_MINIBATCHES and full.plan.sampler.minibatch and recipe.trial(0):
        return _on_a_sample(recipe, table, full, int(_ROWS_A_SECOND * max(left, 1)))
    sampled, setup = _on_all_rows(recipe, table, full)
    posterior = Posterior(sampled.members, setup.units, fused=True)
    if need_redrawing(posterior, setup.plan.sampler, len(table.x)):
        members = redrawn(posterior, table, np.random.default_rng(recipe.seed))
        sampled = sampled._replace(members=members)
    return sampled, setup


def _on_all_rows(recipe: Recipe, table: Training, full: SetUp) -> tuple[run.Sampled, SetUp]:
    """The trial's draws if they have settled, and otherwise those of the full effort."""
    options, trial = recipe.options, recipe.trial(len(table.x))
    data = full.data(table, recipe.encoding.standardize)
    lighter = recipe.shortened(len(table.x))
    chosen = full if lighter.effort == recipe.effort else full.under(lighter, table)
    for begun in (chosen, full):
        if options.checkpoint and Checkpoint.holds(options.checkpoint, begun.plan):
            return run.sample(begun.plan, data, options), begun
    if trial and not full.has_humps:  # both of a trial's chains can miss the same hump, and agree
        short, began = full.under(trial, table), time.monotonic()
        sampled = run.sample(short.plan, data, options)
        now = time.monotonic()
        is_late = now + _LEAST_TIME_LEFT * (now - began) > (options.deadline or np.inf)
        posterior = Posterior(sampled.members, short.units, fused=True)
        if is_late or chains_agree(posterior, table):
            return sampled, short
        if chains_climb(posterior, table):
            chosen = full
        if options.checkpoint:
            Path(options.checkpoint).unlink(missing_ok=True)
        if options.verbose:
            print("A short run has not settled, so a longer one follows.", file=sys.stderr)
    return run.sample(chosen.plan, data, options), chosen


def _on_a_sample(
    recipe: Recipe, table: Training, full: SetUp, count: int
) -> tuple[run.Sampled, SetUp]:
    """The trial, on that many rows. It is as unsure as so few rows call for."""
    notes.note(
        f"To keep to the time limit, the model learns from {count:,} of the {len(table.x):,} rows."
    )
    rows = np.sort(np.random.default_rng(recipe.seed).permutation(len(table.x))[:count])
    short = full.under(recipe.trial(0) or recipe, table)
    data = short.data(table, recipe.encoding.standardize, rows)
    return run.sample(short.plan, data, recipe.options), short


class Attempt(NamedTuple):
    sampled: Sampled
    setup: SetUp
    table: Training
    checked: Checked


def best(recipe: Recipe, table: Training) -> Attempt:
    """If the fit has overfitted its rows, it is made again with a tempered likelihood.

    Wider noise cannot mend that, since the noise has then collapsed. Under a time limit there is
    only the first attempt.
    """
    found = _attempt(recipe, table)
    if recipe.options.deadline:
        return found
    again = replace(recipe, options=recipe.options._replace(checkpoint=None))
    first, power = found.checked.unseen, 1.0
    for _ in range(_MOST_TEMPERINGS * recipe.repairs):
        if found.checked.memorised:
            power *= _POWER
            found = _attempt(again, found.table._replace(weight=_POWER * found.table.weight))
    if power < 1 and first and (last := found.checked.unseen):
        return found._replace(checked=found.checked._replace(unseen=first.tempered(power, last)))
    return found


def _attempt(recipe: Recipe, table: Training) -> Attempt:
    sampled, setup = sample(recipe, table)
    if not all(np.isfinite(member.draws).all() for member in sampled.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
    posterior = Posterior(sampled.members, setup.units, fused=True)
    scored = table.weight
    if table.emphasis is not None:
        posterior = posterior.tilted(np.log(table.emphasis)[:, None])
        scored = scored * table.emphasis[table.y.astype(int)]
    rng = np.random.default_rng(0)
    checks = {fold: [own.settled(rng) for own in each] for fold, each in sampled.checks.items()}
    checked = check(posterior, checks, table._replace(weight=scored), recipe.repairs)
    return Attempt(sampled, setup, table, checked)
