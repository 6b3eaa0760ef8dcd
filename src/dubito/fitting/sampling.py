"""Run the sampler and validate its draws. A run that overfits is made again, tempered."""

import time
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from dubito.common.arrays import Floats, snap
from dubito.diagnostics.convergence import Evidence, WidthMixing, Widths
from dubito.explain.relevance import relevance_draws
from dubito.fitting.build import build_models
from dubito.fitting.config import FitConfig
from dubito.fitting.evidence import estimate_evidence
from dubito.fitting.local.term import fit_local
from dubito.fitting.monitoring import StoppingMonitor, extract_widths
from dubito.inference import run
from dubito.inference.density import Data
from dubito.inference.plan import Plan
from dubito.inference.rows import pack
from dubito.inference.run import Sampled
from dubito.inference.samplers.tempering import ParallelTempering
from dubito.model.model import Model
from dubito.model.units import Units
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.out_of_fold import OutOfFold
from dubito.validation.recalibration import CheckResult, check

_POWER, _MOST_TEMPERINGS = 0.25, 2
_BLOCK_ROWS = 2**15  # Only so many rows of the design matrix exist in float64 at a time.


class SamplingSetup(NamedTuple):
    """The models and the sampler's plan, with the map from outputs to the targets' units."""

    plan: Plan
    units: Units

    @classmethod
    def of(cls, config: FitConfig, table: TrainingTable) -> "SamplingSetup":
        """Choose the likelihood and build the models. Any refusal comes here, before compiling."""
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
    """Return the design matrix and the targets, scaled and packed as the sampler takes them."""
    blocks = np.array_split(table.x, 1 + len(table.x) // _BLOCK_ROWS)
    designs = (model.design((snap(block) if standardized else block).T) for block in blocks)
    x = np.hstack([design.astype(np.float32) for design in designs]).T
    y, sampling_units = model.likelihood.for_sampling(table.y, units)
    fields = table.fields | {"fold": table.folds(FOLDS)}
    whole = np.array([[family.support.whole] for family in model.likelihood.by_target(len(y))])
    for name in fields.keys() & {"limit", "top"}:
        ends = np.where(whole, np.floor(fields[name]), fields[name])
        fields[name] = model.likelihood.for_sampling(ends, units)[0]
    return Data(pack(x, y, table.weight, fields, batches), sampling_units)


class SamplingResult(NamedTuple):
    """The draws of one run, and what the held-out folds say of them."""

    sampled: Sampled
    setup: SamplingSetup
    table: TrainingTable
    validation: CheckResult
    relevance: Floats  # (draws, columns)
    widths: Widths | None
    mixing: WidthMixing | None
    evidence: Evidence | None


def sample_and_validate(config: FitConfig, table: TrainingTable) -> SamplingResult:
    """Sample the posterior, and sample again with a tempered likelihood if it has overfitted.

    Wider noise cannot mend that, since the noise has then collapsed. A time limit does not skip
    this: each further run may take as long as the first did.
    """
    began = time.monotonic()
    result = _sample_once(config, table)
    seconds, options = time.monotonic() - began, config.options._replace(checkpoint=None)
    first, power = result.validation.unseen, 1.0
    for _ in range(_MOST_TEMPERINGS * config.recalibrates):
        if result.validation.overfitted:
            power *= _POWER
            deadline = options.deadline and max(options.deadline, time.monotonic() + seconds)
            again = replace(config, options=options._replace(deadline=deadline))
            result = _sample_once(again, result.table._replace(weight=_POWER * result.table.weight))
    if power < 1 and first and (last := result.validation.unseen):
        return result._replace(
            validation=result.validation._replace(unseen=first.tempered(power, last))
        )
    return result


def _sample_once(config: FitConfig, table: TrainingTable) -> SamplingResult:
    """Run the chains, fit the local term, and score both on the held-out folds."""
    plan, units = setup = SamplingSetup.of(config, table)
    data = sampling_data(plan.models[0], units, table, config.encoding.standardize, plan.batches)
    sampled = run.sample(plan, data, config.options, StoppingMonitor(table, units))
    if not all(np.isfinite(member.draws).all() for member in sampled.members):
        raise ValueError(
            "Sampling overflowed: the data's scale is far from the prior's. "
            "Use standardize=True, or a prior of another scale."
        )
    states, evidence = sampled.states, None
    if isinstance(plan.sampler, ParallelTempering):
        evidence = estimate_evidence(states, plan.models[0], units, table)
        states = [jax.tree.map(lambda part: part[:, -1], state.replicas) for state in states]
    first, widths, mixing = extract_widths(sampled.members[0], states)
    members = (member.settled(np.random.default_rng(0)) for member in (first, *sampled.members[1:]))
    posterior = Posterior(tuple(members), setup.units, fused=True)
    scored = table.weight
    if table.emphasis is not None:
        posterior = posterior.tilted(np.log(table.emphasis)[:, None])
        scored = scored * table.emphasis[table.y.astype(int)]
    rng = np.random.default_rng(0)
    checks = {
        fold: [member.settled(rng) for member in members_of_fold]
        for fold, members_of_fold in sampled.checks.items()
    }
    out_of_fold = OutOfFold(posterior, checks, table._replace(weight=scored)) if checks else None
    out_of_fold = out_of_fold if out_of_fold and out_of_fold.weight.any() else None
    relevance = relevance_draws(posterior, table)
    local = (
        fit_local(posterior, table, relevance.mean(axis=0), out_of_fold)
        if config.is_default
        else None
    )
    validation = check(out_of_fold, config.recalibrates) if out_of_fold else CheckResult(posterior)
    validation = validation._replace(posterior=replace(validation.posterior, local=local))
    return SamplingResult(sampled, setup, table, validation, relevance, widths, mixing, evidence)
