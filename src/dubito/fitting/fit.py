"""Fit a model to a table. `encode` and then `fit` hold every step, in order."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.machine import one_blas_thread
from dubito.data.bounds import FollowUp
from dubito.data.hashing import BloomFilter
from dubito.data.targets import Targets
from dubito.diagnostics.verdict import Diagnostics, Traces, judge
from dubito.explain.effects import corrected_effects
from dubito.fitting import copula, sampling
from dubito.fitting.config import FitConfig
from dubito.fitting.coreset import rounded, rounding_step, with_coreset
from dubito.fitting.imputation import with_imputed_shares, with_typical_levels
from dubito.fitting.monitoring import trace_chains
from dubito.fitting.sampling import SamplingResult, SamplingSetup
from dubito.model.likelihoods.classes import Ordinal
from dubito.model.model import Member
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import with_positive, with_rarer
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.families.selection import describe_families
from dubito.preprocessing.propensity import learn_treatment, treatment_column
from dubito.preprocessing.screening import warn_of_outliers
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.predictive_checks import contradictions, misfits


def encode(
    config: FitConfig, kind: type[Targets], X: Any, y: Any, sample_weight: Any
) -> TrainingTable:
    """Turn the user's table into features, and find its time, duplicates, outliers and clusters."""
    targets, bounds = kind.of(y, isinstance(config.likelihood, Ordinal))
    encoding, treatment = config.encoding, treatment_column(X, config.encoding.roles)
    if treatment:
        _check_one_outcome(targets)
        encoding = encoding._replace(kinds={**encoding.kinds, treatment[0]: "category"})
    table = config.time.timed(
        X,
        encoding,
        lambda how: TrainingTable.of(X, targets, bounds, sample_weight, how, config.check),
    )
    targets = with_rarer(targets, table.y[0], table.weight[0] if table.counted else None)
    table = table.with_dependence() if config.is_default else table
    if treatment:
        term = learn_treatment(table.schema, table.x, table.weight[0], *treatment)
        table = table._replace(treatment=term)
    return table._replace(targets=with_positive(targets, config.positive))


def _check_one_outcome(targets: Targets) -> None:
    if len(targets.outcomes) > 1 + (targets.classes is not None):
        raise ValueError(
            "The role 'treatment' is for one numeric target, or two classes. Fit a model for each."
        )


@one_blas_thread()
def fit(config: FitConfig, table: TrainingTable) -> Fitted:
    """Sample the posterior, check it, and add all that prediction needs."""
    # 1. Choose the likelihood, build the model, sample it, and score it on the held-out folds.
    result = sampling.sample_and_validate(config, table.dealt_to(FOLDS))
    table, validated = result.table, result.validation.posterior

    # 2. Diagnose the draws as the sampler left them, before any recalibration.
    draws = Posterior(validated.members, result.setup.units, fused=True)
    draws = replace(draws, correlation=copula.correlation(draws, table))
    traces = trace_chains(draws, result.sampled, result.setup.plan.sampler, table)
    traces = traces._replace(width=result.mixing, evidence=result.evidence)
    diagnostics = _diagnose(config, result, draws, traces)

    # 3. Apply the recalibration, and learn how the outputs go on after the last training time.
    recalibrated = replace(draws, units=validated.units, coverages=validated.coverages)
    posterior = replace(recalibrated, fused=None, local=validated.local)
    if table.time_index:
        state_space, ahead = config.time.fit_state_space(
            recalibrated.tilted(0.0), table, table.time_index
        )
        posterior = replace(posterior, state_space=state_space)
        diagnostics = replace(diagnostics, ahead=ahead)

    # 4. Prepare for prediction: imputation of missing values and new labels, and a coreset.
    schema = with_imputed_shares(with_typical_levels(recalibrated, table), recalibrated, table)
    if config.is_default:
        posterior = with_coreset(rounded(posterior, rounding_step(draws, table)), table)

    _tell_user(result, diagnostics)
    side = table.fields.get("side")  # of the limit on which each censored row lies
    return Fitted(
        schema,
        table.targets,
        posterior,
        diagnostics,
        rows=table.given,
        weight=float(table.weight.max(axis=0).sum()),
        fingerprint=table.fingerprint,
        relevance=result.relevance,
        trace=traces.log_likelihood,
        widths=result.widths,
        effects=corrected_effects(recalibrated, table),
        sketch=None if table.keys is None else BloomFilter.of(table.keys),
        counted=table.counted,
        spread=np.sqrt(table.targets.variances(table.y)),
        follow_up=None if side is None else FollowUp.of(table.weight, side, table.fields["limit"]),
    )


def _diagnose(
    config: FitConfig, result: SamplingResult, draws: Posterior, traces: Traces
) -> Diagnostics:
    """Join the convergence diagnostics, the posterior predictive checks and the held-out scores."""
    table, convergence, is_chosen = result.table, judge(traces), config.chooses_family
    # Where the family was chosen to suit and sampling failed, that is the cause of any misfit.
    problems = [] if is_chosen and not convergence.ok else list(misfits(draws, table, is_chosen))
    problems += contradictions(draws, table)
    problems += result.validation.problems if convergence.ok else []
    likelihood = result.setup.plan.models[0].likelihood
    return replace(
        convergence,
        warnings=convergence.warnings + problems,
        misfits=problems,
        time=config.time.time_columns(table),
        shapes=describe_families(likelihood, table.targets, config.ranges(table.targets)),
        held_out=result.validation.unseen,
        strays=np.flatnonzero(~np.isnan(table.strays).all(axis=0)).tolist(),
    )


def _tell_user(result: SamplingResult, diagnostics: Diagnostics) -> None:
    """Issue the fit's notes and warnings."""
    warn_of_outliers(result.table.targets.names, result.table.strays)
    if (share := result.sampled.share) < 1:
        notes.note(f"To keep to the time limit, sampling was cut to {share:.0%} of its plan.")
    held_out = diagnostics.held_out
    if held_out and any(target.remedy for target in held_out.by_target.values()):
        notes.note(" ".join(held_out.sentences()))
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)


def draw_from_prior(config: FitConfig, table: TrainingTable, draws: int) -> Posterior:
    """Return so many draws from the prior of the model that a fit would build."""
    checks.whole("draws", draws)
    (plan, units), rng = SamplingSetup.of(config, table), np.random.default_rng(config.seed)
    counts = map(len, np.array_split(np.arange(draws), len(plan.models)))
    members = (
        Member(model, model.draw_from_prior(rng, count)[None])
        for model, count in zip(plan.models, counts, strict=True)
        if count
    )
    return Posterior(tuple(members), units, config.options.workers)
