"""Choose the rows to measure next: among candidates, or anywhere in a space of settings."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.inputs import SEEDS, Inputs
from dubito.design.space import Space
from dubito.model.likelihoods.distribution import Distribution
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import outcome_index
from dubito.prediction.table import beside, prediction_table

_DIRECTIONS = 4  # for each draw, towards the Pareto front
# Far from the data a few draws are extreme, and would pull every pick to the space's corners. So
# draws are shrunk towards their mean, and an improvement counts by its square root.
_SHRINKAGE = 0.6
_TAIL_WEIGHT = 1e-6
_AT_A_TIME = 256  # rows
_MARGIN = 0.25  # of the front's extent, by which its reference point lies behind it
NearDuplicates = Callable[[int], Mask | np.bool_]  # which rows nearly repeat that one
_SHORTLIST, _SLAB = 4000, 20_000
_FIRST_POOL, _POOL, _SPARE_PICKS = 2048, 512, 8
_STEPS = (0.2, 0.1, 0.05, 0.02, 0.005)  # as shares of each range


class Goal:
    """The objectives of a search. `worth` gives the rows' utilities, of which more is better."""

    def __init__(self, fitted: Fitted, goal: Any) -> None:
        targets, self.posterior = fitted.targets, fitted.posterior
        self.least_noise = 1e-3 * (targets.classes is not None)
        if isinstance(goal, Mapping) and goal:
            self.aims = {outcome_index(targets, name): aim for name, aim in goal.items()}
        else:
            self.aims = dict.fromkeys(range(len(targets.outcomes)), goal)
        for aim in self.aims.values():
            if not checks.is_number(aim):
                words = ["maximize", "minimize", "learn"]
                checks.one_of("goal", aim, words, "a number to hit, or a mapping by target")
        self.learns = all(aim == "learn" for aim in self.aims.values())
        self.smooth = None if self.learns else fitted.smooth
        if not (self.learns or isinstance(goal, Mapping)):
            if len(self.aims) > 1 + (targets.classes is not None):
                raise ValueError(
                    f"For the goal {goal!r}, a model needs one target or two classes. Use goal "
                    f"'learn', or give goals by name, as {{{targets.outcomes[0]!r}: {goal!r}}}."
                )
            self.aims = {len(self.aims) - 1: goal}

    def worth(self, inputs: Inputs) -> Floats:
        """Return draws of the utility, with shape (draws, goals, rows)."""
        # A measurement would not remove the uncertainty that comes from a missing input.
        values = inputs.filled()
        if self.smooth:
            return self._of_function(self.smooth.draws(values))
        return self.posterior.map_rows(self._of_block, Inputs(values, inputs.fields))

    def _of_block(self, each: Distribution, _: slice) -> Floats:
        function = each.mean()
        if self.learns:  # in units of the noise
            noise = np.sqrt(each.variance().mean(axis=0) + self.least_noise)
            return ((function - function.mean(axis=0)) / noise)[:, list(self.aims)]
        return self._of_function(function)

    def _of_function(self, function: Floats) -> Floats:
        utilities = []
        for index, aim in self.aims.items():
            draws = function[:, index]
            if aim == "learn":
                utilities.append(np.abs(draws - draws.mean(axis=0)))
            elif isinstance(aim, str):
                utilities.append(draws if aim == "maximize" else -draws)
            else:
                utilities.append(-np.abs(draws - aim))
        return np.stack(utilities, axis=1)

    def choose(
        self, worth: Floats, count: int, measured: int, pending: int, beside: NearDuplicates
    ) -> list[int]:
        """Pick `count` candidates. In `worth`, they follow the measured and the pending rows."""
        known = measured + pending
        count = min(count, worth.shape[-1] - known)
        if self.learns:
            return _most_informative(worth[..., measured:], count, pending)
        if not self.smooth:
            worth = worth.mean(axis=0) + _SHRINKAGE * (worth - worth.mean(axis=0))
        scenarios = worth[:, 0] if worth.shape[1] == 1 else _hypervolume_scalarisations(worth)
        given = scenarios[:, known:], count, scenarios[:, :known], bool(measured)
        return _greedy_batch(
            *given, _expected_improvement if self.smooth else _root_improvement, beside
        )


def _hypervolume_scalarisations(worth: Floats) -> Floats:
    """Return (scenarios, rows), whose mean maximum over a set of rows is its hypervolume.

    The expected hypervolume is proportional to the mean, over random directions, of a power of how
    far the set reaches along each (Zhang and Golovin, 2020).
    """
    (draws, goals, _), mean = worth.shape, worth.mean(axis=0)
    scale = np.ptp(mean, axis=1, keepdims=True) + 1e-300
    points = scipy.stats.qmc.Halton(goals, seed=0).random(draws * _DIRECTIONS)
    directions = scipy.special.ndtri(0.5 + points / 2) + 1e-9
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    tilted = np.vstack([directions[:32], np.eye(goals) + 1e-3])
    front = mean[:, np.argmax(tilted @ (mean / scale), axis=1)]
    extent = np.maximum(np.ptp(front, axis=1, keepdims=True), 0.1 * scale)
    ahead = np.maximum((worth - front.min(axis=1, keepdims=True)) / extent + _MARGIN, 0)
    parts = np.split(directions[..., None], _DIRECTIONS)
    return np.vstack([np.min(ahead / part, axis=1) ** goals for part in parts])


def _root_improvement(improvement: Floats) -> Floats:
    return np.sqrt(np.maximum(improvement, 0)).mean(axis=0)


def _expected_improvement(improvement: Floats) -> Floats:
    """Return the expected improvement.

    Where no draw improves, a normal tail still ranks the rows, as in the log expected improvement
    of Ament et al. (2023).
    """
    mean, sd = improvement.mean(axis=0), improvement.std(axis=0) + 1e-300
    z = np.clip(mean / sd, -30, 0)
    tail = sd * (np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5 + z * scipy.special.ndtr(z))
    return np.maximum(improvement, 0).mean(axis=0) + _TAIL_WEIGHT * tail


def _greedy_batch(
    draws: Floats,
    count: int,
    known: Floats,
    any_measured: bool,
    gain_of: Callable[[Floats], Floats],
    beside: NearDuplicates,
) -> list[int]:
    """Greedily raise the batch's expected maximum. Near-duplicates of a chosen row come last."""
    chosen: list[int] = []
    mean, bounds = draws.mean(axis=0), np.full(draws.shape[1], np.inf)
    free, apart = np.ones((2, len(mean)), bool)
    best = known.max(axis=1, initial=-np.inf if any_measured else mean.max())

    def gains() -> Floats:
        """Return the gains lazily: a gain only falls as other rows are chosen."""
        stale, most = apart.copy(), -np.inf
        while len(rows := np.flatnonzero(stale & (bounds > most))):
            rows = rows[np.argsort(-bounds[rows])[:_AT_A_TIME]]
            bounds[rows], stale[rows] = gain_of(draws[:, rows] - best[:, None]), False
            most = max(most, bounds[rows].max())
        return np.where(apart & ~stale, bounds, 0)

    while len(chosen) < count:
        if not apart.any():
            apart[:] = free
        if not (gain := gains()).any():  # start over among the rest, from the best mean
            best[:], bounds[:] = mean[apart].max(), np.inf
            gain = gains()
        chosen.append(pick := int(np.lexsort((mean, gain, apart))[-1]))
        free[pick], best[:] = False, np.maximum(best, draws[:, pick])
        apart &= free & ~beside(pick)
    return chosen


def _most_informative(draws: Floats, count: int, pending: int) -> list[int]:
    """Repeatedly pick the row of greatest epistemic variance, and condition on measuring it."""
    spread = draws / len(draws) ** 0.5
    chosen: list[int] = []
    while len(chosen) < pending + count:
        variance = np.sum(spread**2, axis=(0, 1))
        variance[chosen] = -1
        chosen.append(len(chosen) if len(chosen) < pending else int(variance.argmax()))
        for outcome in range(spread.shape[1]):  # Potter's square-root Kalman update
            seen = spread[:, outcome, chosen[-1]].copy()
            total = 1 + seen @ seen
            spread -= np.multiply.outer(seen, np.tensordot(seen, spread, 1)) / (total + total**0.5)
    return [row - pending for row in chosen[pending:]]


def _has_rows(table: Any) -> bool:
    return table is not None and bool(table.shape[0] if hasattr(table, "shape") else len(table))


class _Search:
    """A goal, and the rows that are measured or pending."""

    def __init__(self, fitted: Fitted, n: int, goal: Any, measured: Any, pending: Any) -> None:
        checks.whole("n", n)
        self.goal, self.taken = Goal(fitted, goal), set[bytes]()
        self.counts, self.known = [0, 0], []
        for index, table in enumerate((measured, pending)):
            if _has_rows(table):
                inputs = fitted.schema.encode(table)
                rows = self.fresh(inputs)
                if len(rows):
                    self.known.append(self.shortlist(inputs, rows, 0)[1])
                    self.counts[index] = self.known[-1].shape[-1]

    def fresh(self, inputs: Inputs) -> Ints:
        """Return the rows that the search has not met before, and remember them."""
        fields = (field for name, field in inputs.fields.items() if name != SEEDS)
        rows = []
        for row, values in enumerate(np.vstack([inputs.values.T, *fields]).T + 0.0):
            if (key := values.tobytes()) not in self.taken:
                self.taken.add(key)
                rows.append(row)
        return np.array(rows, int)

    def shortlist(self, inputs: Inputs, rows: Ints, n: int) -> tuple[Ints, Floats]:
        """Return the rows, or of many only the most promising for any goal, and their utilities."""
        if len(rows) > _SHORTLIST + n:
            slabs = np.array_split(rows, 1 + len(rows) // _SLAB)
            parts = (self.goal.worth(inputs[slab]) for slab in slabs)
            promise = np.hstack([part.mean(axis=0) + 2 * part.std(axis=0) for part in parts])
            ranks = np.argsort(-promise).argsort()
            ranks = np.minimum(ranks.min(axis=0), ranks.max(axis=0).argsort().argsort())
            rows = rows[np.argsort(ranks)[: _SHORTLIST + n]]
        return rows, self.goal.worth(inputs[rows])

    def choose(
        self, worth: Floats, count: int, near: NearDuplicates = lambda _: np.False_
    ) -> list[int]:
        (measured, pending), worth = self.counts, np.concatenate([*self.known, worth], axis=-1)
        return self.goal.choose(worth, count, measured, pending, near)


def suggest(
    fitted: Fitted, inputs: Inputs, n: int, goal: Any, measured: Any = None, pending: Any = None
) -> Ints:
    """Return the positions of the n candidates to measure next.

    A repeat, of another candidate or of a known row, is offered only once the rest run out.
    """
    search = _Search(fitted, n, goal, measured, pending)
    if n > len(inputs):
        raise ValueError(f"n is {n}, but there are only {len(inputs)} candidates. Lower n.")
    chosen = fresh = search.fresh(inputs)
    if len(fresh):
        rows, worth = search.shortlist(inputs, fresh, n)
        chosen = rows[search.choose(worth, n)]
    return np.concatenate([chosen, np.setdiff1d(np.arange(len(inputs)), fresh)])[:n]


def propose(
    fitted: Fitted, space: Space, n: int, goal: Any, measured: Any, pending: Any, level: float = 0.9
) -> pd.DataFrame:
    """Return n settings to measure next, with their predictions.

    The search starts from points all over the space, and looks ever more closely around the best
    batch.
    """
    search, schema = _Search(fitted, n, goal, measured, pending), fitted.schema
    rng = np.random.default_rng(int(fitted.tables[-1][:8], 16))
    points, utilities, picks = np.empty((0, len(space.names))), list[Floats](), list[int]()
    for step in (None, *_STEPS * (not space.is_listed)):
        if step is None:
            more = space.points(max(_FIRST_POOL, 4 * n), rng)
            if _has_rows(measured) and not space.is_listed:
                near = space.near(space.locate(schema.as_given(measured)), 0.05, _POOL, rng)
                more = np.vstack([more, near])
        else:
            more = space.near(points[picks], step, _POOL, rng)
        if len(more):
            with notes.silenced():  # the notes on the picks are given below
                inputs = schema.encode(space.inputs(more))
            if len(rows := search.fresh(inputs)):
                rows, worth = search.shortlist(inputs, rows, n)
                points, utilities = np.vstack([points, more[rows]]), [*utilities, worth]
        if not len(points):
            break
        worth = np.concatenate(utilities, axis=-1)
        picks = search.choose(worth, n + _SPARE_PICKS, partial(space.beside, points))
    if len(picks) < n:
        notes.note(
            f"The space has only {checks.counted(len(picks), 'distinct setting')} left that "
            f"{'exist' if space.is_listed else 'could be found'}, and {n} were asked for."
        )
    chosen = points[picks[:n]] if picks else space.points(1, rng)[:1]
    table = beside(space.table(chosen), prediction_table(fitted, space.inputs(chosen), [level]))
    return table[: len(picks)]
