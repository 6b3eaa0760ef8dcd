"""Turn a posterior into the traces that the diagnostics judge."""

import numpy as np

from dubito.common.arrays import Floats
from dubito.diagnostics.verdict import Diagnostics, Traces, judge
from dubito.likelihoods.base import ForClasses, ForNumbers
from dubito.model.posterior import Posterior
from dubito.tables.inputs import Inputs

_PROBE_ROWS = 256
_LEAST_PROBABILITY_SD = 0.2


def assess(
    posterior: Posterior, x: Floats, y: Floats, weight: Floats, rejected: Floats
) -> Diagnostics:
    """Judge the chains on a fixed sample of the training rows; `y` is (targets, rows)."""
    rows = np.random.default_rng(0).permutation(len(x))[:_PROBE_ROWS]
    outputs = posterior.outputs(Inputs(x[rows]))
    y, weight = y[:, rows], weight[:, rows]
    likelihood = posterior.likelihood
    if isinstance(likelihood, ForClasses):
        log_probabilities = likelihood.log_probabilities(outputs.values)
        function = np.exp(log_probabilities)
        log_likelihood = np.take_along_axis(log_probabilities, y[None].astype(int), axis=1)
        pooled = function.mean(axis=0)
        sd = np.maximum(np.sqrt(pooled * (1 - pooled)), _LEAST_PROBABILITY_SD)
    else:
        assert isinstance(likelihood, ForNumbers)
        family = likelihood.observations(outputs, posterior.units)
        function = family.mean()
        log_likelihood = np.where(weight > 0, family.log_density(np.nan_to_num(y)), 0)
        sd = np.sqrt(function.var(axis=0) + family.variance().mean(axis=0))

    names = [m.model.network.describe() for m in posterior.members for _ in m.draws]
    per_row = np.sum(log_likelihood * weight, axis=(1, 2)) / weight.sum()
    return judge(
        Traces(
            predictions=(function / sd).reshape(len(names), -1, sd.size),
            log_likelihood=per_row.reshape(len(names), -1),
            networks=names,
            rejected=rejected,
        )
    )
