"""The way from a recipe and a table to a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dubito.common import checks, notes
from dubito.common.machine import one_blas_thread
from dubito.data.bounds import FollowUp
from dubito.data.hashing import BloomFilter
from dubito.data.targets import Targets
from dubito.design.gaussian_process import fit_gaussian_process
from dubito.diagnostics.verdict import judge
from dubito.fitting import copula
from dubito.fitting import sampling as attempts
from dubito.fitting.config import FitConfig
from dubito.fitting.coreset import rounded, with_coreset
from dubito.fitting.imputation import with_imputed_shares, with_typical_levels
from dubito.fitting.monitoring import trace_chains
from dubito.fitting.sampling import SamplingSetup
from dubito.forecast.fit import fit_state_space
from dubito.forecast.time_column import time_columns, timed
from dubito.model.likelihoods.classes import Ordinal
from dubito.model.model import Member
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import with_positive, with_rarer
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.families.selection import describe_families
from dubito.preprocessing.screening import warn_of_outliers
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.predictive_checks import contradictions, misfits


def encode(
    config: FitConfig, kind: type[Targets], X: Any, y: Any, sample_weight: Any
) -> TrainingTable:
    targets, bounds = kind.of(y, isinstance(config.likelihood, Ordinal))
    table = timed(
        X,
        config.encoding,
        lambda how: TrainingTable.of(X, targets, bounds, sample_weight, how, config.check),
    )
    targets = with_rarer(targets, table.y[0], table.weight[0] if table.counted else None)
    table = table.with_dependence() if config.is_default else table
    return table._replace(targets=with_positive(targets, config.positive))


def fit(config: FitConfig, table: TrainingTable) -> Fitted:
    with one_blas_thread():
        return _conclude(config, attempts.best(config, table.dealt_to(FOLDS)))


def draw_from_prior(config: FitConfig, table: TrainingTable, draws: int) -> Posterior:
    checks.whole("draws", draws)
    (plan, units), rng = SamplingSetup.of(config, table), np.random.default_rng(config.seed)
    shares = zip(plan.models, np.array_split(np.arange(draws), len(plan.models)), strict=True)
    members = (Member(m, m.draw_from_prior(rng, len(own))[None]) for m, own in shares if len(own))
    return Posterior(tuple(members), units, config.options.workers)


def _conclude(config: FitConfig, attempt: attempts.Attempt) -> Fitted:
    sampled, setup, table, checked, relevance, widths, mixing = attempt
    likelihood = setup.plan.models[0].likelihood
    shapes = describe_families(likelihood, table.targets, config.ranges(table.targets))
    warn_of_outliers(table.targets.names, table.strays)
    if sampled.share < 1:
        notes.note(
            f"To keep to the time limit, sampling was cut to {sampled.share:.0%} of its plan."
        )
    posterior = Posterior(checked.posterior.members, setup.units, fused=True)
    posterior = replace(posterior, correlation=copula.correlation(posterior, table))
    traces = trace_chains(posterior, sampled, setup.plan.sampler, table)._replace(width=mixing)
    diagnostics = judge(traces)
    # Where the model was chosen to suit and sampling failed, that is the cause of any misfit.
    chosen = config.chooses
    found = [] if chosen and not diagnostics.ok else list(misfits(posterior, table, chosen))
    found += contradictions(posterior, table)
    posterior, unseen, short = (
        replace(posterior, units=checked.posterior.units, coverages=checked.posterior.coverages),
        *checked[1:3],
    )
    found += short if diagnostics.ok else []
    state_space, ahead = None, None
    if table.time_index:
        state_space, ahead = fit_state_space(posterior.tilted(0.0), table, table.time_index)
    diagnostics = replace(
        diagnostics,
        ahead=ahead,
        warnings=diagnostics.warnings + found,
        time=time_columns(table),
        shapes=shapes,
        misfits=found,
        held_out=unseen,
        strays=np.flatnonzero(~np.isnan(table.strays).all(axis=0)).tolist(),
    )
    if unseen and any(own.remedy for own in unseen.by_target.values()):
        notes.note(" ".join(unseen.sentences()))
    for problem in diagnostics.warnings:
        notes.warn(problem, ConvergenceWarning)
    if mixing and (caveat := mixing.caveat()):
        notes.note(caveat)
    weight, side = table.weight.max(axis=0), table.fields.get("side")
    final = replace(posterior, fused=None, state_space=state_space, local=checked.posterior.local)
    return Fitted(
        with_imputed_shares(with_typical_levels(posterior, table), posterior, table),
        table.targets,
        with_coreset(rounded(final, table), table) if config.is_default else final,
        diagnostics,
        table.given,
        float(weight.sum()),
        table.fingerprint,
        relevance,
        traces.log_likelihood,
        widths=widths,
        sketch=None if table.keys is None else BloomFilter.of(table.keys),
        counted=table.counted,
        smooth=fit_gaussian_process(table) if config.repairs else None,
        spread=np.sqrt(table.targets.variances(table.y)),
        follow_up=None if side is None else FollowUp.of(table.weight, side, table.fields["limit"]),
    )
