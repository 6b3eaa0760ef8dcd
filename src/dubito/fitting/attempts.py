"""Sample, and start again where the result shows that the rows were misjudged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.core.fitted.posterior import Posterior
from dubito.fitting import trial
from dubito.fitting.recipe import Recipe
from dubito.fitting.setup import SetUp
from dubito.inference.run import Sampled
from dubito.judging.checking import Checked, check
from dubito.training.table import Training

_POWER, _MOST_TEMPERINGS = 0.25, 2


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
    sampled, setup = trial.sample(recipe, table)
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
