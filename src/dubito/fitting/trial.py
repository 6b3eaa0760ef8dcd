"""Effort that follows the table: a short run of small networks, which is all that most tables need.

Its chains differ in their starts and their activations. Where they still predict alike, the noise
hides whatever a longer run of wider networks would add. Where they differ but their fit has stopped
rising, the full run is shortened on a table of many rows. Only draws decide either, so a seed gives
the same fit on any number of cores, and after a resume.
"""

import sys
import time
from pathlib import Path

import numpy as np

from dubito.common import notes
from dubito.core.fitted.posterior import Posterior
from dubito.fitting import levels
from dubito.fitting.assess import chains_agree, chains_climb
from dubito.fitting.recipe import Recipe
from dubito.fitting.setup import SetUp
from dubito.inference import run
from dubito.inference.checkpoint import Checkpoint
from dubito.training.table import Training

_LEAST_TIME_LEFT = 3  # trials; a full run cut shorter than that does worse
_FOR_MINIBATCHES = 15  # seconds, most of which their code takes to compile
_ROWS_A_SECOND = 1000


def sample(recipe: Recipe, table: Training) -> tuple[run.Sampled, SetUp]:
    full, left = SetUp.of(recipe, table), recipe.options.seconds_left
    if left < _FOR_MINIBATCHES and full.plan.sampler.minibatch and recipe.trial(0):
        return _on_a_sample(recipe, table, full, int(_ROWS_A_SECOND * max(left, 1)))
    sampled, setup = _on_all_rows(recipe, table, full)
    posterior = Posterior(sampled.members, setup.units, fused=True)
    if levels.need_redrawing(posterior, setup.plan.sampler, len(table.x)):
        members = levels.redrawn(posterior, table, np.random.default_rng(recipe.seed))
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
