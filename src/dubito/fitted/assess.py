"""Turn a posterior into the traces that the diagnostics judge."""

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.encoding.training import Training
from dubito.fitted.posterior import Posterior, log_likelihoods
from dubito.inference.run import Sampled
from dubito.inference.samplers.base import Sampler
from dubito.inference.verdict import Traces
from dubito.model.distributions.base import Distribution

_PROBE_ROWS = 256
_LEAST_PROBABILITY_SD = 0.2


def disagreement(posterior: Posterior, table: Training) -> float:
    """The sd between the chains' predictions, in predictive standard deviations."""
    _, _, function, sd = _probe(posterior, table)
    chains = sum(len(draws) for _, draws in posterior.members)
    means = (function / sd).reshape(chains, -1, sd.size).mean(axis=1)
    return float(np.sqrt(means.var(axis=0, ddof=1).mean()))


def _probe(posterior: Posterior, table: Training) -> tuple[Ints, Distribution, Floats, Floats]:
    """A fixed sample of the training rows; each draw's distribution and mean; the predictive sd."""
    rows = np.random.default_rng(0).permutation(len(table.x))[:_PROBE_ROWS]
    each = posterior.distribution(table.inputs(rows))
    function = each.mean()
    sd = np.sqrt(function.var(axis=0) + each.variance().mean(axis=0))
    if table.targets.classes is not None:
        sd = np.maximum(sd, _LEAST_PROBABILITY_SD)
    return rows, each, function, sd


def trace_chains(
    posterior: Posterior, sampled: Sampled, sampler: Sampler, table: Training
) -> Traces:
    rows, each, function, sd = _probe(posterior, table)
    weight = table.weight[:, rows]
    limit = " at most" * bool(sampled.members[0].model.prior.extras)
    names = [model.network.describe() + limit for model, own in posterior.members for _ in own]
    per_row = np.sum(log_likelihoods(each, table.y[:, rows]) * weight, axis=(1, 2)) / weight.sum()
    signal = float(np.max(function.mean(axis=0).std(axis=-1) / sd.mean(axis=-1)))
    undone = round(sampled.rejected.sum() * sampled.transitions)
    return Traces(
        predictions=(function / sd).reshape(len(names), -1, sd.size),
        log_likelihood=per_row.reshape(len(names), -1),
        networks=names,
        rejected=sampled.rejected,
        divergences=undone if sampler.counts_divergences else None,
        signal=signal if sampler.approximates else None,
        share=sampled.share,
    )
