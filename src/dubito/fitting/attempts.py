"""Sample, and start again where the result shows that the rows were misjudged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Mask
from dubito.core.fitted.posterior import Posterior
from dubito.fitting import trial
from dubito.fitting.recipe import Recipe
from dubito.fitting.setup import SetUp
from dubito.inference.run import Sampled
from dubito.judging.checking import Checked, check
from dubito.judging.strays import set_the_scale, stray_cells
from dubito.training.table import Training

_POWER, _MOST_TEMPERINGS = 0.25, 2


class Attempt(NamedTuple):
    sampled: Sampled
    setup: SetUp
    table: Training
    strays: Mask
    checked: Checked


def best(recipe: Recipe, table: Training) -> Attempt:
    """Without strays that had set the scale; and with less weight, if rows were learned by heart.

    Wider noise cannot mend the second, since the noise has then collapsed. Under a time limit there
    is only the first attempt.
    """
    found = _attempt(recipe, table)
    if recipe.options.deadline:
        return found
    again = replace(recipe, options=recipe.options._replace(checkpoint=None))
    if set_the_scale(found.strays, table):
        found = _attempt(again, table.without_strays(found.strays))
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
    strays = stray_cells(posterior, table)
    scored = table.weight * ~strays
    if table.emphasis is not None:
        posterior = posterior.tilted(np.log(table.emphasis)[:, None])
        scored = scored * table.emphasis[table.y.astype(int)]
    checked = check(posterior, sampled.checks, table._replace(weight=scored), recipe.repairs)
    return Attempt(sampled, setup, table, strays, checked)
