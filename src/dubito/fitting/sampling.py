"""A fit's run of the sampler and its check; and a tempered run, if that one has overfitted."""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, snap
from dubito.diagnostics.convergence import WidthMixing, Widths
from dubito.explain.relevance import relevance_draws
from dubito.fitting.build import build_models
from dubito.fitting.config import FitConfig
from dubito.fitting.local.term import fit_local
from dubito.fitting.monitoring import StoppingMonitor, settle
from dubito.inference import run
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.rows import pack
from dubito.inference.run import Sampled
from dubito.model.model import Model
from dubito.model.units import Units
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.out_of_fold import OutOfFold
from dubito.validation.recalibration import CheckResult, check

_POWER, _MOST_TEMPERINGS = 0.25, 2


class SamplingSetup(NamedTuple):
    plan: Plan
    units: Units

    @classmethod
    def of(cls, config: FitConfig, table: TrainingTable) -> "SamplingSetup":
        """The last that can refuse a request, before anything compiles."""
        choice = config.choice_for(table)
        choice.likelihood.check_terms(len(table.y), table.fields)
        models = build_models(config, table, choice.likelihood)
        plan = config.plan(models, config.effort.chains, len(table.x), table.blocks.max() + 1)
        plan = replace(plan, schedule=plan.schedule._replace(splits=choice.is_multimodal))
        trials = table.fields.get("trials", 1.0)
        return cls(plan, choice.units(table.y, table.weight, config.encoding.standardize, trials))


def sampling_data(
    model: Model, units: Units, table: TrainingTable, standardized: bool, batches: int = 0
) -> Data:
    x = model.design((snap(table.x) if standardized else table.x).T).T
    y, framed = model.likelihood.for_sampling(table.y, units)
    fields = table.fields | {"fold": table.folds(FOLDS)}
    whole = np.array([[own.support.whole] for own in model.likelihood.by_target(len(y))])
    for name in fields.keys() & {"limit", "top"}:
        ends = np.where(whole, np.floor(fields[name]), fields[name])
        fields[name] = model.likelihood.for_sampling(ends, units)[0]
    return Data(pack(x, y, table.weight, fields, batches), framed)


class Attempt(NamedTuple):
    sampled: Sampled
    setup: SamplingSetup
    table: TrainingTable
    checked: CheckResult
    relevance: Floats  # (draws, columns)
    widths: Widths | None
    mixing: WidthMixing | None


def best(config: FitConfig, table: TrainingTable) -> Attempt:
    """If the fit has overfitted its rows, it is made again with a tempered likelihood.

    Wider noise cannot mend that, since the noise has then collapsed. A time limit does not skip
    this: each further run may take as long as the first did.
    """
    began = time.monotonic()
    found = _attempt(config, table)
    seconds, options = time.monotonic() - began, config.options._replace(checkpoint=None)
    first, power = found.checked.unseen, 1.0
    for _ in range(_MOST_TEMPERINGS * config.repairs):
        if found.checked.overfitted:
            power *= _POWER
            deadline = options.deadline and max(options.deadline, time.monotonic() + seconds)
            again = replace(config, options=options._replace(deadline=deadline))
            found = _attempt(again, found.table._replace(weight=_POWER * found.table.weight))
    if power < 1 and first and (last := found.checked.unseen):
        return found._replace(checked=found.checked._replace(unseen=first.tempered(power, last)))
    return found


def _attempt(config: FitConfig, table: TrainingTable) -> Attempt:
    plan, units = setup = SamplingSetup.of(config, table)
    data = sampling_data(plan.models[0], units, table, config.encoding.standardize, plan.batches)
    sampled = run.sample(plan, data, config.options, StoppingMonitor(table, units))
    if not all(np.isfinite(member.draws).all() for member in sampled.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
    first, widths, mixing = settle(sampled.members[0], sampled.states)
    members = (member.settled(np.random.default_rng(0)) for member in (first, *sampled.members[1:]))
    posterior = Posterior(tuple(members), setup.units, fused=True)
    scored = table.weight
    if table.emphasis is not None:
        posterior = posterior.tilted(np.log(table.emphasis)[:, None])
        scored = scored * table.emphasis[table.y.astype(int)]
    rng = np.random.default_rng(0)
    checks = {fold: [own.settled(rng) for own in each] for fold, each in sampled.checks.items()}
    held = OutOfFold(posterior, checks, table._replace(weight=scored)) if checks else None
    held = held if held and held.weight.any() else None
    relevance = relevance_draws(posterior, table)
    local = fit_local(posterior, table, relevance.mean(axis=0), held) if config.is_default else None
    checked = check(held, config.repairs) if held else CheckResult(posterior)
    checked = checked._replace(posterior=replace(checked.posterior, local=local))
    return Attempt(sampled, setup, table, checked, relevance, widths, mixing)
