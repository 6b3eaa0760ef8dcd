"""Whether the training rows contradict a direction that the model was held to.

Where they do, the fit is flat and the residuals run against the direction: those before some value
sum to more than chance allows, as in Page's cumulative sum.
"""

from collections.abc import Iterator

import numpy as np

from dubito.core.columns.number import Number
from dubito.core.fitted.posterior import Posterior
from dubito.training.table import Training

_MOST_ROWS, _DRAWS = 20_000, 32
_ERRORS = 3.5  # of the largest sum, which are put down to chance


def contradictions(posterior: Posterior, table: Training) -> Iterator[str]:
    if not (columns := [own for own in table.schema.of_kind(Number) if own[0].direction]):
        return
    rows = np.random.default_rng(0).permutation(len(table.x))[:_MOST_ROWS]
    y, weight, classes = table.y[0, rows], table.weight[0, rows], table.targets.classes
    few, inputs = posterior.thinned(_DRAWS).tilted(0.0), table.inputs(rows)
    subject = repr(table.targets.names[0])
    if classes is None and "side" not in table.fields:
        residuals = y - few.map_rows(lambda each, _: each.mean().mean(axis=0)[0], inputs)
    elif classes is None:  # a censored row has a rank, and no value
        at = np.nan_to_num(y)[None]
        residuals = few.map_rows(lambda e, k: np.mean(e.cdf_limits(at[:, k]), (0, 1))[0], inputs)
    else:
        ranks = np.argsort(getattr(posterior.likelihood, "order", (0, 1)))
        expected = few.map_rows(lambda each, _: ranks @ each.mean().mean(axis=0), inputs)
        residuals = ranks[y.astype(int)] - expected
        subject = f"the chance of {str(classes[ranks.argmax()])!r}"
    for column, own in columns:
        known = (weight > 0) & ~(bool(column.missing) & (inputs.values[:, own.stop - 1] > 0))
        x, own_weight = inputs.values[known, own.start], weight[known]
        centred = residuals[known] - np.average(residuals[known], weights=own_weight)
        level = np.unique(x, return_inverse=True)[1]
        sums, told, squares = (
            np.bincount(level, own_weight * each).cumsum() for each in (centred, 1, centred**2)
        )
        share = told / told[-1]
        # Noise may be larger at one end, and a few rows' own squares may understate it.
        local = (1 - share) ** 2 * squares + share**2 * (squares[-1] - squares)
        sd = np.sqrt(np.maximum(local, share * (1 - share) * squares[-1]))
        if np.any(column.direction * sums[:-1] > _ERRORS * sd[:-1]):
            verbs = ("rise", "falls") if column.direction > 0 else ("fall", "rises")
            yield (
                f"The data contradict a direction: {subject} was to {verbs[0]} "
                f"with {column.name!r}, and over some of its range it {verbs[1]}. The fit is flat "
                "there. Check the sign, or leave that column free."
            )
