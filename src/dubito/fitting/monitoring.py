"""Assess draws: for the stopping rule, for the diagnostics, and for the record of their widths."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from dubito.common.arrays import Floats, Ints
from dubito.diagnostics.convergence import WidthMixing, Widths
from dubito.diagnostics.verdict import Traces
from dubito.inference.run import Sampled
from dubito.inference.samplers.base import Sampler
from dubito.model.likelihoods.distribution import Distribution
from dubito.model.model import Member
from dubito.model.priors.sizes import SizePrior
from dubito.model.units import Units
from dubito.prediction.posterior import Posterior, log_likelihoods
from dubito.preprocessing.table import FOLDS, TrainingTable
from dubito.validation.out_of_fold import OutOfFold

_PROBE_ROWS = 256
_MOST_ROW_GAP = 5.0  # nats, so that no one row decides
_LEAST_PROBABILITY_SD = 0.2
_LEAST_TOTAL_LOSS = 20.0  # nats of all held-out rows, so that a few rows' luck earns no round


def extract_widths(
    member: Member, states: list[Any]
) -> tuple[Member, Widths | None, WidthMixing | None]:
    """Split sampled widths off the draws, and return them with a summary of their mixing.

    The network becomes as wide as the widest draw, with zeros for the units that a draw lacks.
    """
    model, draws = member
    size_prior, network = model.prior, model.network
    if not isinstance(size_prior, SizePrior):
        return member, None, None
    visits, *moves = map(np.concatenate, zip(*(state[1:] for state in states), strict=True))
    flat, rungs, noise = np.split(
        draws.copy(), [network.size, network.size + size_prior.heights], -1
    )
    values = np.array(size_prior.widths)
    trace = values[rungs.astype(int)]
    layer_widths = np.broadcast_to(trace, (*trace.shape[:2], len(network.hidden)))
    weights = network.unflatten(flat)
    for layer, width in enumerate(network.hidden):
        idle = np.arange(width) >= layer_widths[..., layer, None]
        weights.matrices[layer][idle] = weights.biases[layer][idle] = 0
    kept = np.concatenate([flat[..., network.width_needed() <= trace.max()], noise], axis=-1)
    if not visits.sum(axis=-1).all():  # a run cut short in its tuning has only its draws to count
        visits = (trace[..., None] == values).sum(axis=1)
    shares = visits / visits.sum(axis=-1, keepdims=True, dtype=float)
    resolutions, prior = np.array(size_prior.resolutions, int), softmax(size_prior.log_prior)
    starts, rates = (
        np.resize(size_prior.starts, len(trace)),
        np.sum(moves, axis=1) / visits[:, 0].sum(),
    )
    mixing = WidthMixing.of(trace, shares, prior, starts, *rates)
    plain = model.with_network(
        hidden=(int(trace.max()),) * len(network.hidden), prior=size_prior.prior
    )
    return Member(plain, kept), Widths(values, resolutions, prior, shares, trace, starts), mixing


class StoppingMonitor:
    """Score a round's draws on the rows that their chains held out, for the stopping rule."""

    def __init__(self, table: TrainingTable, units: Units) -> None:
        self.table, self.units = table, units
        self.held: OutOfFold | None = None

    def __call__(self, checks: dict[int, list[Member]]) -> tuple[float, float]:
        """Return the log loss, and what the disagreement between the chains adds to it.

        A mean that is off by e predictive sds costs e² / 2 nats. The chains of a fold have seen the
        same rows, so their variance, over the number of all chains, estimates e².

        For numbers, a nat is thus a relative change in the error. For classes, the log loss is
        itself the error, so its logarithm is returned.
        """
        pools = [Posterior(tuple(members), self.units, fused=True) for members in checks.values()]
        held = self.held = self.held or OutOfFold(pools[0], checks, self.table)
        held.pools, chains = pools, len(pools[0].members)
        if not held.weight.any():
            return 0.0, 0.0
        losses = held.log_loss()[held.weight > 0]
        losses = np.minimum(losses, np.median(losses) + _MOST_ROW_GAP)
        loss = float(np.average(losses, weights=held.weight[held.weight > 0]))

        def disagreement(each: Distribution, _: Floats) -> Floats:
            function, sd = _mean_and_sd(each, self.table)
            means = [chain.mean(axis=0) for chain in np.array_split(function / sd, max(2, chains))]
            return np.var(means, axis=0, ddof=1)

        error = held.map(disagreement).mean() / sum(map(len, checks.values())) / 2
        if self.table.targets.classes is None:
            return loss, float(error)
        return float(np.log(loss + _LEAST_TOTAL_LOSS / len(losses))), float(error)


def _mean_and_sd(each: Distribution, table: TrainingTable) -> tuple[Floats, Floats]:
    """Return each draw's mean, and the posterior predictive standard deviation."""
    function = each.mean()
    sd = np.sqrt(function.var(axis=0) + each.variance().mean(axis=0))
    return function, sd if table.targets.classes is None else np.maximum(sd, _LEAST_PROBABILITY_SD)


def _probe(posterior: Posterior, table: TrainingTable) -> tuple[Ints, Distribution, Floats, Floats]:
    """Return a fixed sample of rows, with their distributions, means and predictive sds."""
    rows = np.random.default_rng(0).permutation(len(table.x))[:_PROBE_ROWS]
    each = posterior.distribution(table.inputs(rows))
    return rows, each, *_mean_and_sd(each, table)


def trace_chains(
    posterior: Posterior, sampled: Sampled, sampler: Sampler, table: TrainingTable
) -> Traces:
    """Return each chain's predictions and log likelihood, on which convergence is judged."""
    rows, each, function, sd = _probe(posterior, table)
    limit = " at most" * bool(sampled.members[0].model.prior.extras)
    names = [
        model.network.describe() + limit for model, chains in posterior.members for _ in chains
    ]
    signal = float(np.max(function.mean(axis=0).std(axis=-1) / sd.mean(axis=-1)))
    undone = round(sampled.rejected.sum() * sampled.transitions)
    return Traces(
        predictions=(function / sd).reshape(len(names), -1, sd.size),
        log_likelihood=_fit_of_draws(each, table, rows).reshape(len(names), -1),
        networks=names,
        rejected=sampled.rejected,
        divergences=undone if sampler.counts_divergences else None,
        signal=signal if sampler.approximates else None,
        share=sampled.share,
        shortfall=_shortfall(posterior, sampled, table) if sampler.may_be_coarse else 0.0,
    )


def _fit_of_draws(each: Distribution, table: TrainingTable, rows: Ints) -> Floats:
    """Return each draw's mean log likelihood on those rows."""
    weight = table.weight[:, rows]
    return np.sum(log_likelihoods(each, table.y[:, rows]) * weight, axis=(1, 2)) / weight.sum()


def _shortfall(posterior: Posterior, sampled: Sampled, table: TrainingTable) -> float:
    """Return by how many nats a row the warm starts beat the posterior, less two standard errors.

    Each is scored on rows that it held out. The posterior has seen those, so it should be ahead.
    """
    folds, gaps = table.folds(FOLDS), []
    for member, fold in sampled.warm:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(folds == fold))[:_PROBE_ROWS]
        inputs, y = table.inputs(rows), table.y[:, rows]
        if known := list(np.flatnonzero(table.weight[:, rows].ravel())):
            warm, pooled = (
                logsumexp(log_likelihoods(draws.distribution(inputs), y), axis=0)
                - np.log(draws.size)
                for draws in (replace(posterior, members=(member,)), posterior)
            )
            gaps.append(np.clip(warm - pooled, -_MOST_ROW_GAP, _MOST_ROW_GAP).ravel()[known])
    if sum(map(len, gaps)) < 2:
        return 0.0
    every = np.concatenate(gaps)
    return float(every.mean() - 2 * every.std(ddof=1) / max(map(len, gaps)) ** 0.5)
