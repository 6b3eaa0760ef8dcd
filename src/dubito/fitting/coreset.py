"""Make a posterior cheap to ask and to store: choose a coreset, and drop needless digits.

Kernel herding (Chen, Welling and Smola, 2010) orders the draws so that each prefix matches the
whole posterior's predictions on some training rows. Other rows then show how long a prefix must be.
"""

from dataclasses import replace

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.data.columns.base import GUESSES
from dubito.data.inputs import Inputs
from dubito.model.terms.spatial import Cluster
from dubito.prediction.posterior import Coreset, Posterior
from dubito.preprocessing.table import TrainingTable

_PROBE_ROWS = 512
# Sizes are multiples of the guesses for a missing value, so that each guess counts equally.
_STEP, _LEAST_FOR_DISTRIBUTIONS = GUESSES, 2 * GUESSES
_GRIDS = [2.0**-bits for bits in range(8, 20)]
_ROUNDING_DRAWS, _ROUNDING_ERROR = 8, 0.015  # the second is of one draw, in predictive sds
_TOTAL_ERROR = 0.1  # of one draw's total over the training rows, in sds of that total
_TOLERANCE = 0.05  # of the mean and of the sd, in predictive sds; it adds 0.1% to the RMSE


def rounding_step(posterior: Posterior, table: TrainingTable) -> float | None:
    """Return the coarsest grid for the weights that leaves the probe rows' predictions as they are.

    A weight's rounding error moves many rows alike, so their total has a bound too. The first draws
    of each chain decide, so that a run which is extended keeps the draws that it had.
    """
    inputs, chains = _probes(table), sum(len(member.draws) for member in posterior.members)
    count = -(-_ROUNDING_DRAWS // chains)
    firsts = tuple(member._replace(draws=member.draws[:, :count]) for member in posterior.members)
    exact = Posterior(firsts, posterior.units, fused=True)
    each = exact.distribution(inputs)
    means, sd = each.mean(), np.sqrt(each.mean().var(axis=0) + each.variance().mean(axis=0))
    for step in _GRIDS:
        moves = (rounded(exact, step).distribution(inputs).mean() - means) / (sd + 1e-100)
        of_rows = np.sqrt(np.mean(moves**2, axis=(0, 2))).max()
        of_total = np.sqrt(len(table.x) * np.mean(moves.mean(axis=2) ** 2, axis=0)).max()
        if of_rows < _ROUNDING_ERROR and of_total < _TOTAL_ERROR:
            return step
    return None


def rounded(posterior: Posterior, step: float | None) -> Posterior:
    """Round the weights to multiples of `step`, if there is one.

    The draws then compress to a fraction of their size, and a saved model equals the fitted one.
    The scales and the likelihood's parameters are few, and keep all their digits.
    """
    if step is None:
        return posterior
    model = posterior.model
    is_weight = np.arange(model.draw_size) < model.network.size
    is_weight[model.rest_start :][: model.scaling.lengths.sum().astype(int)] = True
    members = (
        member._replace(
            draws=np.where(is_weight, np.rint(member.draws / step) * step + 0, member.draws)
        )
        for member in posterior.members
    )
    return replace(posterior, members=tuple(members))


def _probes(table: TrainingTable) -> Inputs:
    return table.inputs(np.random.default_rng(0).permutation(len(table.x))[:_PROBE_ROWS])


def with_coreset(posterior: Posterior, table: TrainingTable) -> Posterior:
    """Return the posterior with its coreset.

    Forecasts, new groups and new clusters spread their own uncertainty over all the draws, so such
    a model gets none.
    """
    posterior = replace(posterior, coreset=None)
    has_clusters = any(isinstance(term, Cluster) for term in posterior.model.terms)
    if posterior.state_space or table.schema.groups or has_clusters:
        return posterior
    each = replace(posterior, fused=True, local=None).distribution(_probes(table))
    means = each.mean()
    gaps = means - means.mean(axis=0)
    variances = gaps**2 + each.variance()
    total = variances.mean(axis=0) + 1e-300
    errors = np.stack([gaps / np.sqrt(total), (variances / total - 1) / 2], axis=1)
    # The first half of the rows orders the draws, and the second half judges that order.
    fitting, judging = np.array_split(errors, 2, axis=-1)
    order = _herded((fitting * [[[1.0]], [[0.5]]]).reshape(len(means), -1))
    running = np.cumsum(judging[order], axis=0) / np.arange(1, len(order) + 1)[:, None, None, None]
    misses = np.sqrt(np.mean(running**2, axis=-1)).max(axis=-1)
    sizes = (
        _least_size(misses[:, 0], _STEP),
        _least_size(misses.max(axis=1), _LEAST_FOR_DISTRIBUTIONS),
    )
    return replace(posterior, coreset=Coreset(order, np.array(sizes)))


def _herded(features: Floats) -> Ints:
    """Order centred vectors so that each one in turn keeps their running sum nearest to 0."""
    gram = features @ features.T
    costs, order = gram.diagonal().copy(), []
    for _ in features:
        order.append(best := int(costs.argmin()))
        costs += 2 * gram[best]
        costs[best] = np.inf
    return np.array(order)


def _least_size(misses: Floats, least: int) -> int:
    sizes = range(least, len(misses), _STEP)
    return next((size for size in sizes if misses[size - 1] < _TOLERANCE), len(misses))
