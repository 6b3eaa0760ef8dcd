"""Choose a batch of candidate rows to measure next, from joint draws of the function."""

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.encoding.inputs import Inputs
from dubito.fitted.fitted import Fitted
from dubito.model.distributions.base import Distribution

_SHORTLIST = 4000


def suggest(fitted: Fitted, inputs: Inputs, n: int, goal: str) -> Ints:
    checks.whole("n", n)
    checks.one_of("goal", goal, ["maximize", "minimize", "learn"])
    if n > len(inputs):
        raise ValueError(f"n is {n}, but there are only {len(inputs)} candidates. Lower n.")
    # A gap's doubt is not one that a measurement would remove.
    inputs = Inputs(inputs.guessed() if inputs.collinear else inputs.values, fields=inputs.fields)
    if goal != "learn" and len(fitted.targets.outcomes) > 1 + (fitted.targets.classes is not None):
        raise ValueError(f"To {goal}, a model needs one target or two classes. Use goal 'learn'.")

    def draws_of(each: Distribution, _: slice) -> Floats:
        """(draws, outcomes, rows). For learning, they are in units of the noise."""
        function = each.mean()
        if goal == "learn":
            noise = each.variance().mean(axis=0) + 1e-3 * (fitted.targets.classes is not None)
            return (function - function.mean(axis=0)) / np.sqrt(noise)
        return function[:, -1:] * (1 if goal == "maximize" else -1)

    def promise(each: Distribution, rows: slice) -> Floats:
        draws = draws_of(each, rows)
        return np.sum(draws.mean(axis=0) + 2 * draws.std(axis=0), axis=0)

    # A repeated candidate is offered only once the distinct ones have run out.
    distinct = np.sort(
        np.unique(
            np.vstack([inputs.values.T, *inputs.fields.values()]).T, axis=0, return_index=True
        )[1]
    )
    pool = distinct
    if len(pool) > _SHORTLIST + n:
        pool = pool[np.argsort(-fitted.posterior.map_rows(promise, inputs[pool]))[: _SHORTLIST + n]]
    draws = fitted.posterior.map_rows(draws_of, inputs[pool])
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
