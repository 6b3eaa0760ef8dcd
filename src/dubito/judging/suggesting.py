"""Choose the rows to measure next: among candidates, or anywhere in a space of settings."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.core.fitted.fitted import Fitted
from dubito.core.fitted.predictions import beside, prediction_table
from dubito.core.table.inputs import SEEDS, Inputs
from dubito.judging.goals import Beside, Goal
from dubito.judging.space import Space

_SHORTLIST, _SLAB = 4000, 20_000
_FIRST_POOL, _POOL, _SPARE_PICKS = 2048, 512, 8
_STEPS = (0.2, 0.1, 0.05, 0.02, 0.005)  # as shares of each range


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
        """The rows that it has not met before."""
        fields = (own for name, own in inputs.fields.items() if name != SEEDS)
        rows = []
        for row, values in enumerate(np.vstack([inputs.values.T, *fields]).T + 0.0):
            if (key := values.tobytes()) not in self.taken:
                self.taken.add(key)
                rows.append(row)
        return np.array(rows, int)

    def shortlist(self, inputs: Inputs, rows: Ints, n: int) -> tuple[Ints, Floats]:
        """The more promising for any goal, if they are many, and their worth."""
        if len(rows) > _SHORTLIST + n:
            parts = (
                self.goal.worth(inputs[own]) for own in np.array_split(rows, 1 + len(rows) // _SLAB)
            )
            promise = np.hstack([own.mean(axis=0) + 2 * own.std(axis=0) for own in parts])
            ranks = np.argsort(-promise).argsort()
            ranks = np.minimum(ranks.min(axis=0), ranks.max(axis=0).argsort().argsort())
            rows = rows[np.argsort(ranks)[: _SHORTLIST + n]]
        return rows, self.goal.worth(inputs[rows])

    def choose(self, worth: Floats, count: int, near: Beside = lambda _: np.False_) -> list[int]:
        (measured, pending), worth = self.counts, np.concatenate([*self.known, worth], axis=-1)
        return self.goal.choose(worth, count, measured, pending, near)


def suggest(
    fitted: Fitted, inputs: Inputs, n: int, goal: Any, measured: Any = None, pending: Any = None
) -> Ints:
    """A repeat, of another candidate or of a known row, is offered only once the rest run out."""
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
    """Start from points all over the space, and look ever more closely around the best batch."""
    search, schema = _Search(fitted, n, goal, measured, pending), fitted.schema
    rng = np.random.default_rng(int(fitted.tables[-1][:8], 16))
    points, worths, picks = np.empty((0, len(space.names))), list[Floats](), list[int]()
    for step in (None, *_STEPS * (not space.is_listed)):
        if step is None:
            more = space.points(max(_FIRST_POOL, 4 * n), rng)
            if _has_rows(measured) and not space.is_listed:
                near = space.near(space.locate(schema.as_given(measured)), 0.05, _POOL, rng)
                more = np.vstack([more, near])
        else:
            more = space.near(points[picks], step, _POOL, rng)
        if len(more):
            with notes.silenced():  # those of the picks are given below
                inputs = schema.encode(space.inputs(more))
            if len(rows := search.fresh(inputs)):
                rows, worth = search.shortlist(inputs, rows, n)
                points, worths = np.vstack([points, more[rows]]), [*worths, worth]
        if not len(points):
            break
        worth = np.concatenate(worths, axis=-1)
        picks = search.choose(worth, n + _SPARE_PICKS, partial(space.beside, points))
    if len(picks) < n:
        notes.note(
            f"The space has only {checks.counted(len(picks), 'distinct setting')} left that "
            f"{'exist' if space.is_listed else 'could be found'}, and {n} were asked for."
        )
    chosen = points[picks[:n]] if picks else space.points(1, rng)[:1]
    found = beside(space.table(chosen), prediction_table(fitted, space.inputs(chosen), [level]))
    return found[: len(picks)]
