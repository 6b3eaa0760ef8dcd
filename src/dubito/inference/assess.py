"""Turn a posterior into the traces that the diagnostics judge."""

import numpy as np

from dubito.common.arrays import Floats
from dubito.diagnostics.verdict import Traces
from dubito.inference.run import Sampled
from dubito.model.pointwise import pointwise
from dubito.samplers.base import Sampler
from dubito.tables.inputs import Inputs

_PROBE_ROWS = 256
_LEAST_PROBABILITY_SD = 0.2


def trace_chains(
    sampled: Sampled, sampler: Sampler, x: Floats, y: Floats, weight: Floats
) -> Traces:
    """Trace the chains on a fixed sample of the training rows; `y` is (targets, rows)."""
    posterior, rejected, transitions, share, widths, mixing = sampled
    rows = np.random.default_rng(0).permutation(len(x))[:_PROBE_ROWS]
    function, log_likelihood, family = pointwise(
        posterior, posterior.outputs(Inputs(x[rows])), y[:, rows]
    )
    pooled = function.mean(axis=0)
    if family is None:
        sd = np.maximum(np.sqrt(pooled * (1 - pooled)), _LEAST_PROBABILITY_SD)
    else:
        sd = np.sqrt(function.var(axis=0) + family.variance().mean(axis=0))

    names = [m.model.network.describe() for m in posterior.members for _ in m.draws]
    if widths is not None:
        names = [f"{name} at most" for name in names]
    per_row = np.sum(log_likelihood * weight[:, rows], axis=(1, 2)) / weight[:, rows].sum()
    signal = float(np.max(pooled.std(axis=-1) / sd.mean(axis=-1)))
    return Traces(
        predictions=(function / sd).reshape(len(names), -1, sd.size),
        log_likelihood=per_row.reshape(len(names), -1),
        networks=names,
        rejected=rejected,
        divergences=round(rejected.sum() * transitions) if sampler.counts_divergences else None,
        signal=signal if sampler.approximates else None,
        share=share,
        width=mixing,
    )
