"""Turn a posterior into the traces that the diagnostics judge."""

import numpy as np

from dubito.encoding.inputs import Inputs
from dubito.encoding.training import Training
from dubito.fitted.posterior import Posterior, log_likelihoods
from dubito.inference.run import Sampled
from dubito.inference.samplers.base import Sampler
from dubito.inference.verdict import Traces

_PROBE_ROWS = 256
_LEAST_PROBABILITY_SD = 0.2


def trace_chains(
    posterior: Posterior, sampled: Sampled, sampler: Sampler, table: Training
) -> Traces:
    """Trace the chains on a fixed sample of the training rows."""
    rows = np.random.default_rng(0).permutation(len(table.x))[:_PROBE_ROWS]
    each, weight = posterior.distribution(Inputs(table.x[rows])), table.weight[:, rows]
    function = each.mean()
    sd = np.sqrt(function.var(axis=0) + each.variance().mean(axis=0))
    if table.targets.classes is not None:
        sd = np.maximum(sd, _LEAST_PROBABILITY_SD)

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
