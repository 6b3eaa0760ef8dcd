"""Choose a batch of candidate rows to measure next, from joint draws of the function."""

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.likelihoods.base import Outputs
from dubito.model.pointwise import pointwise
from dubito.model.posterior import Posterior
from dubito.tables.inputs import Inputs

_SHORTLIST = 4000


def suggest(posterior: Posterior, inputs: Inputs, n: int, goal: str, workers: int) -> Ints:
    checks.whole("n", n)
    checks.one_of("goal", goal, ["maximize", "minimize", "learn"])
    if n > len(inputs):
        raise ValueError(f"n is {n}, but there are only {len(inputs)} candidates. Lower n.")
    # A gap's doubt is not one that a measurement would remove.
    inputs = Inputs(inputs.guessed() if inputs.collinear else inputs.values)
    targets = len(posterior.units.center)

    def draws_of(outputs: Outputs, _: slice) -> Floats:
        """(draws, outcomes, rows). For learning, they are in units of the noise."""
        function, _cells, family = pointwise(
            posterior, outputs, np.zeros((targets, outputs.values.shape[-1]))
        )
        if goal == "learn":
            noise = function * (1 - function) + 1e-3 if family is None else family.variance()
            return (function - function.mean(axis=0)) / np.sqrt(noise.mean(axis=0))
        if function.shape[1] > 1 + (family is None):
            raise ValueError(
                f"To {goal}, a model needs one target or two classes. Use goal 'learn'."
            )
        return function[:, -1:] * (1 if goal == "maximize" else -1)

    def promise(outputs: Outputs, rows: slice) -> Floats:
        draws = draws_of(outputs, rows)
        return np.sum(draws.mean(axis=0) + 2 * draws.std(axis=0), axis=0)

    # A repeated candidate is offered only once the distinct ones have run out.
    distinct = np.sort(np.unique(inputs.values, axis=0, return_index=True)[1])
    pool = distinct
    if len(pool) > _SHORTLIST + n:
        pool = pool[
            np.argsort(-posterior.map_rows(promise, inputs[pool], workers))[: _SHORTLIST + n]
        ]
    draws = posterior.map_rows(draws_of, inputs[pool], workers)
    count = min(n, len(pool))
    chosen = (
        _most_informative(draws, count) if goal == "learn" else _best_together(draws[:, 0], count)
    )
    return np.concatenate([pool[chosen], np.setdiff1d(np.arange(len(inputs)), distinct)])[:n]


def _best_together(draws: Floats, count: int) -> list[int]:
    """Greedily raise the expected best of the batch. A near copy of a chosen row adds nothing."""
    chosen: list[int] = []
    free = np.ones(draws.shape[1], bool)
    best = np.full(len(draws), np.inf)
    while len(chosen) < count:
        gain = np.maximum(draws - best[:, None], 0).mean(axis=0) * free
        if not gain.any():  # start, or start over among the rest, from the best mean
            best[:] = draws.mean(axis=0)[free].max()
            gain = np.maximum(draws - best[:, None], 0).mean(axis=0) * free
        pick = int(np.lexsort((draws.mean(axis=0), gain, free))[-1])
        chosen.append(pick)
        free[pick], best = False, np.maximum(best, draws[:, pick])
    return chosen


def _most_informative(draws: Floats, count: int) -> list[int]:
    """Take the most doubtful row, discount what measuring it would tell of the others, repeat."""
    spread = draws / len(draws) ** 0.5
    chosen: list[int] = []
    while len(chosen) < count:
        doubt = np.sum(spread**2, axis=(0, 1))
        doubt[chosen] = -1
        chosen.append(int(doubt.argmax()))
        for outcome in range(spread.shape[1]):  # Potter's square-root Kalman update
            seen = spread[:, outcome, chosen[-1]].copy()
            total = 1 + seen @ seen
            spread -= np.multiply.outer(seen, np.tensordot(seen, spread, 1)) / (total + total**0.5)
    return chosen
