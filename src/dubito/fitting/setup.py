"""What a recipe asks of the sampler, for one table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import snap
from dubito.core.likelihoods.base import Likelihood
from dubito.core.model import Model
from dubito.core.units import Units
from dubito.fitting.models import models_for
from dubito.fitting.recipe import Recipe
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.rows import pack
from dubito.training.table import FOLDS, Training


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
