"""What a recipe asks of the sampler, for one table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import snap
from dubito.encoding.training import Training
from dubito.estimators.recipe import Recipe
from dubito.inference.plan import Plan
from dubito.model.layout import Layout, lay_out
from dubito.model.likelihoods.base import Likelihood
from dubito.model.model import Data, Model
from dubito.model.rows import FOLDS, pack
from dubito.model.stage import Stage
from dubito.model.units import Units


class SetUp(NamedTuple):
    plan: Plan
    units: Units
    layout: Layout | None
    has_humps: bool = False

    @classmethod
    def of(cls, recipe: Recipe, table: Training) -> "SetUp":
        """The last that can refuse a request, before anything compiles."""
        choice, logits = recipe.choice_for(table), table.targets.classes is not None
        choice.likelihood.check_terms(len(table.y), table.fields)
        outputs = choice.likelihood.outputs(len(table.targets.outcomes))
        layout, stage = lay_out(table, outputs, logits, recipe.encoding.enrich)
        plan = _plan(recipe, table, choice.likelihood, layout.inputs(stage), stage)
        if choice.has_humps and recipe.repairs:
            plan = replace(plan, schedule=plan.schedule._replace(splits=True))
        trials = table.fields.get("trials", 1.0)
        units = choice.units(table.y, table.weight, recipe.encoding.standardize, trials)
        return cls(plan, units, layout, choice.has_humps)

    def under(self, recipe: Recipe, table: Training) -> "SetUp":
        """With that recipe's networks and effort."""
        model = self.plan.models[0]
        return self._replace(
            plan=_plan(recipe, table, model.likelihood, model.network.inputs, model.stage)
        )

    def data(self, table: Training, standardized: bool) -> Data:
        return sampling_data(self.plan.models[0], self.units, self.layout, table, standardized)


def sampling_data(
    model: Model, units: Units, layout: Layout | None, table: Training, standardized: bool
) -> Data:
    x = snap(table.x) if standardized else table.x
    if layout is not None:
        x = layout.arrange(model.stage, x.T).T
    y, framed = model.likelihood.for_sampling(table.y, units)
    fields = table.fields | {"fold": table.folds(FOLDS)}
    whole = np.array([[own.support.whole] for own in model.likelihood.by_target(len(y))])
    for name in fields.keys() & {"limit", "top"}:
        ends = np.where(whole, np.floor(fields[name]), fields[name])
        fields[name] = model.likelihood.for_sampling(ends, units)[0]
    return Data(pack(x, y, table.weight, fields), framed)


def _plan(
    recipe: Recipe, table: Training, likelihood: Likelihood, inputs: int, stage: Stage
) -> Plan:
    rows, outcomes = len(table.x), len(table.targets.outcomes)
    models = [replace(m, stage=stage) for m in recipe.models(likelihood, rows, inputs, outcomes)]
    return recipe.plan(models, recipe.effort.chains, rows, table.blocks.max() + 1)
