"""The search space of an experiment: ranges and choices of settings, under linear constraints.

A point has a number for each column: its value or, for a non-numeric choice, its position.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from pandas.api.types import is_list_like

from dubito.common import checks
from dubito.common.arrays import Floats, Mask
from dubito.data.schema import Schema
from dubito.io.frames import find_columns

_ANCHORS, _PROJECTIONS = 12, 12
_TOLERANCE = 1e-12  # relative, on an equality
_SIGNIFICANT_DIGITS = 14
_MOST_LISTED = 20_000
_DIGITS = 3  # decimal places below a range's own size
_CLOSE = 0.02  # of a range


class Constraints(NamedTuple):
    """The constraints least ≤ matrix · point ≤ most, and low ≤ point ≤ high."""

    matrix: Floats
    least: Floats
    most: Floats
    texts: list[str]
    low: Floats
    high: Floats

    @property
    def _equal(self) -> Mask:
        return self.least == self.most

    def hold(self, points: Floats) -> Mask:
        """Return which points satisfy every constraint."""
        totals = points @ self.matrix.T
        slack = _TOLERANCE * (np.abs(points) @ np.abs(self.matrix.T)) * self._equal
        obey = (self.least - slack <= totals) & (totals <= self.most + slack)
        return obey.all(axis=1) & np.all((self.low <= points) & (points <= self.high), axis=1)

    def anchors(self, whole: Mask, values: dict[int, Floats]) -> Floats:
        """Return some feasible vertices, or raise an error that names conflicting constraints."""
        every, rng = list(range(len(self.matrix))), np.random.default_rng(0)
        if not every:
            return np.empty((0, len(self.low)))
        if self._solve(every, 0 * self.low, whole, values) is None:
            for index in every.copy():
                others = [other for other in every if other != index]
                if self._solve(others, 0 * self.low, whole, values) is None:
                    every = others
            raise ValueError(
                "The space is empty: no setting within the ranges and choices obeys "
                f"{' and '.join(self.texts[index] for index in every)}. Loosen it, or a range."
            )
        aims = rng.normal(size=(_ANCHORS, len(self.low))) / (self.high - self.low + 1e-9)
        return np.array([self._solve(every, aim, whole, values) for aim in (*aims, *-aims)])

    def _solve(
        self, lines: list[int], objective: Floats, whole: Mask, values: dict[int, Floats]
    ) -> Floats | None:
        """Solve a mixed-integer linear program with those constraints, or return None.

        Each choice adds an indicator for each of its values.
        """
        size, extra = len(objective), sum(map(len, values.values()))
        ties, first = np.zeros((2 * len(values), size + extra)), size
        for line, (at, choices) in enumerate(values.items()):
            ties[2 * line, at] = -1
            ties[2 * line : 2 * line + 2, first : first + len(choices)] = (
                choices,
                np.ones(len(choices)),
            )
            first += len(choices)
        sums = np.tile([0, 1], len(values))
        result = scipy.optimize.milp(
            np.pad(objective, (0, extra)),
            integrality=np.append(whole, np.ones(extra)),
            bounds=(np.pad(self.low, (0, extra)), np.append(self.high, np.ones(extra))),
            constraints=(
                np.vstack([np.pad(self.matrix[lines], ((0, 0), (0, extra))), ties]),
                np.append(self.least[lines], sums),
                np.append(self.most[lines], sums),
            ),
            options={"mip_rel_gap": 0.1},
        )
        if result.x is None:
            return None
        point = result.x[:size]
        point = np.where(whole, point.round(), _tidied(point, self.high - self.low))
        return np.clip(point, self.low, self.high)

    def inside(
        self, points: Floats, anchors: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """Move each point to a feasible one nearby. With `rng`, half move further inwards."""
        if not len(self.matrix):
            return np.clip(points, self.low, self.high)
        centre, spans = anchors.mean(axis=0), self.high - self.low
        lines, steps = self.matrix * spans, (points - centre) / np.where(spans > 0, spans, np.inf)
        least, most = self.least - self.matrix @ centre, self.most - self.matrix @ centre
        low, high = (
            (end - centre) / np.where(spans > 0, spans, np.inf) for end in (self.low, self.high)
        )
        level = np.eye(len(spans)) - np.linalg.pinv(lines[self._equal]) @ lines[self._equal]
        for _ in range(_PROJECTIONS):
            for line, *ends in zip(lines, least, most, strict=True):
                excess = steps @ line - np.clip(steps @ line, *ends)
                steps -= np.outer(excess, line / (line @ line or 1))
            steps = np.clip(steps, low, high) @ level
        # The rest of the way is back along the ray from the centre.
        loose = ~self._equal
        sizes = np.hstack([steps, steps @ lines[loose].T])
        room = np.where(sizes > 0, np.append(high, most[loose]), np.append(low, least[loose]))
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where(np.abs(sizes) > 1e-12, room / sizes, 1).min(axis=1, initial=1)
        if rng:
            reach[::2] *= rng.random(len(reach[::2])) ** (1 / len(spans))
        return centre + np.maximum(reach, 0)[:, None] * steps * spans

    def balanced(self, points: Floats, stiffness: Floats) -> Floats:
        """Make the equalities exact after rounding, by moving the columns of least `stiffness`."""
        lines, totals = self.matrix[self._equal], self.least[self._equal]
        if not len(lines):
            return points
        spans = self.high - self.low
        pivots: list[int] = []
        for at in np.lexsort((-spans, stiffness)):
            if spans[at] and np.linalg.matrix_rank(lines[:, [*pivots, at]]) > len(pivots):
                pivots.append(at)
        if pivots:
            change = (totals - points @ lines.T) @ np.linalg.pinv(lines[:, pivots]).T
            points[:, pivots] = _tidied(points[:, pivots] + change, spans[pivots])
        return points


def _tidied(values: Floats, spans: Floats) -> Floats:
    """Return the values without their last digits, which are rounding error."""
    size = np.maximum(np.abs(values), spans + 1e-30)
    unit = 10.0 ** (_SIGNIFICANT_DIGITS - np.ceil(np.log10(size)))
    return np.round(values * unit) / unit


class Space:
    """The settings that an experiment may take, from the user's ranges, choices and constraints."""

    def __init__(self, schema: Schema, settings: Any, constraints: Any) -> None:
        if not isinstance(settings, Mapping) or not settings:
            raise ValueError(
                "The space must map each input to a range or a list of choices, as "
                f"{{'days': (1, 28), 'mill': ['wet', 'dry']}}, not {settings!r}."
            )
        self.columns = [column.name for column in schema.columns]
        self.names = _names(self.columns, settings)
        needed = (k.name for k in (*schema.used, *schema.parts, *schema.roles) if schema.needs(k))
        if absent := [name for name in needed if name not in self.names]:
            raise ValueError(
                f"The space says nothing of {checks.listing(absent)}. Give each a range, or a list "
                "of choices; a list of one holds it fixed."
            )
        self.choices: dict[int, list[Any]] = {}
        self.values: dict[int, Floats] = {}  # the number that represents each choice in a point
        ends, whole = [], []
        for at, (name, given) in enumerate(zip(self.names, settings.values(), strict=True)):
            if isinstance(given, tuple):
                if len(given) != 2 or not all(map(checks.is_number, given)) or given[0] > given[1]:
                    raise ValueError(
                        f"The range of {name!r} must be two numbers, the lower first, not "
                        f"{given!r}. Give choices as a list."
                    )
            else:
                listed = given if is_list_like(given) else [given]
                self.choices[at] = choices = list(dict.fromkeys(listed))
                if not choices:
                    raise ValueError(
                        f"The list of choices for {name!r} is empty. Give one or more."
                    )
                are_numbers = all(map(checks.is_number, choices))
                self.values[at] = np.array(choices if are_numbers else range(len(choices)), float)
                given = self.values[at].min(), self.values[at].max()
            ends.append(given)
            whole.append(all(isinstance(end, Integral) for end in given))
        (self.low, self.high), self.whole = np.array(ends, float).T, np.array(whole)
        self.spans = np.where(self.high > self.low, self.high - self.low, 1)
        self.places = np.where(whole, 0, _DIGITS - np.floor(np.log10(self.spans))).astype(int)
        self.rules = self._rules(constraints)
        self.anchors = self.rules.anchors(self.whole, self.values)

    def _rules(self, constraints: Any) -> Constraints:
        lines, ends, texts = [], [], []
        for given in constraints or []:
            is_triple = isinstance(given, Sequence) and len(given) == 3
            if not (is_triple and isinstance(given[0], Mapping)):
                raise ValueError(
                    "Each constraint must be (coefficients, low, high), as "
                    f"({{'sand': 1, 'cement': 1}}, None, 900), not {given!r}."
                )
            line, (terms, low, high) = np.zeros(len(self.names)), given
            closed = [end for end in (low, high) if end not in (None, -np.inf, np.inf)]
            if not (terms and all(map(checks.is_number, [*terms.values(), *closed]))):
                raise ValueError(
                    f"A constraint's coefficients and ends must be numbers: {given!r}."
                )
            for name, coefficient in zip(_names(self.columns, terms), terms.values(), strict=True):
                at = self.names.index(find_columns(self.names, [name])[0])
                if not all(map(checks.is_number, self.choices.get(at, []))):
                    raise ValueError(
                        f"{name!r} is in a constraint, so its choices must be numbers."
                    )
                line[at] = coefficient
            lines.append(line)
            ends.append((-np.inf if low is None else low, np.inf if high is None else high))
            total = " + ".join(f"{'' if c == 1 else f'{c:g} '}{k}" for k, c in terms.items())
            left = f"{low} <= " * (low not in (None, high))
            right = f" <= {high}" * (high is not None)
            texts.append(f"{total} = {low}" if low == high else left + total + right)
        matrix, limits = np.reshape(lines, (-1, len(self.names))), np.reshape(ends, (-1, 2)).T
        return Constraints(matrix, limits[0], limits[1], texts, self.low, self.high)

    @property
    def is_listed(self) -> bool:
        """Whether the space is small enough for `points` to enumerate it."""
        return math.prod(map(self._count, range(len(self.names)))) <= _MOST_LISTED

    def _count(self, at: int) -> float:
        if at in self.values:
            return len(self.values[at])
        span = self.high[at] - self.low[at]
        return span + 1 if self.whole[at] or not span else np.inf

    def points(self, count: int, rng: np.random.Generator) -> Floats:
        """Return about `count` feasible points from all over the space, or all if it is small."""
        if self.is_listed:
            axes = (
                self.values.get(at, low + np.arange(self._count(at)))
                for at, low in enumerate(self.low)
            )
            points = np.array(list(itertools.product(*axes)))
            return np.vstack([points[self.rules.hold(points)], self.anchors])
        points = rng.uniform(self.low, self.high, (count, len(self.names)))
        points = self._redraw_choices(points, 1.0, rng)
        points = self._rounded(self.rules.inside(points, self.anchors, rng))
        return np.vstack([points, self.anchors])

    def near(self, centres: Floats, step: float, count: int, rng: np.random.Generator) -> Floats:
        """Return feasible points around the centres, with an sd of `step` times each range."""
        points = centres[rng.integers(len(centres), size=count)]
        sds = np.maximum(step * self.spans, 0.4 * self.whole)
        points = self._redraw_choices(
            points + sds * rng.normal(size=points.shape), step, rng, points
        )
        return self._rounded(self.rules.inside(points, self.anchors))

    def beside(self, points: Floats, which: int) -> Mask:
        """Return which points nearly repeat that one: the same choices, and close in each range."""
        reach = _CLOSE * self.spans * ~np.isin(range(len(self.names)), list(self.values))
        return np.asarray(np.all(np.abs(points - points[which]) <= reach, axis=1))

    def locate(self, frame: pd.DataFrame) -> Floats:
        """Return the rows as points. A missing or non-numeric value takes its range's lower end."""
        numbers = frame.reindex(columns=self.names).apply(pd.to_numeric, errors="coerce")
        return np.clip(np.nan_to_num(numbers.to_numpy(float), nan=-np.inf), self.low, self.high)

    def _redraw_choices(
        self, points: Floats, chance: float, rng: np.random.Generator, before: Floats | None = None
    ) -> Floats:
        """Draw each choice anew with that probability, and otherwise keep it as in `before`."""
        for at, values in self.values.items():
            kept = points[:, at] if before is None else before[:, at]
            is_new = rng.random(len(points)) < chance
            points[:, at] = np.where(is_new, rng.choice(values, len(points)), kept)
        return points

    def _rounded(self, points: Floats) -> Floats:
        """Round the points as they will be shown, and keep those that are still feasible."""
        columns = [column.round(k) for column, k in zip(points.T, self.places, strict=True)]
        points = np.clip(np.column_stack(columns), self.low, self.high)
        listed: Mask = np.isin(range(len(self.names)), list(self.values))
        for at, values in self.values.items():
            points[:, at] = values[np.abs(points[:, at, None] - values).argmin(axis=1)]
        stiffness = np.where(listed, np.inf, self.places - 100 * ~self.whole)
        points = self.rules.balanced(points, stiffness)
        points = np.where(self.whole, points.round(), points)
        allowed = [np.isin(points[:, at], values) for at, values in self.values.items()]
        return points[np.all([self.rules.hold(points), *allowed], axis=0)]

    def table(self, points: Floats) -> pd.DataFrame:
        """Return the points as a table of settings."""
        columns: dict[str, Any] = {}
        for at, (name, values) in enumerate(zip(self.names, points.T, strict=True)):
            if at in self.values:
                which = np.abs(values[:, None] - self.values[at]).argmin(axis=1)
                columns[name] = pd.Series(self.choices[at]).to_numpy()[which]
            else:
                columns[name] = values.astype(int) if self.whole[at] else values + 0.0
        return pd.DataFrame(columns)

    def inputs(self, points: Floats) -> pd.DataFrame:
        """Return the points as a table with all of the model's columns."""
        return self.table(points).reindex(columns=self.columns)


def _names(columns: list[str], given: Mapping[Any, Any]) -> list[str]:
    """Return the names of the columns that the keys of `given` name or number."""
    names = [columns[k] if k in range(len(columns)) else str(k) for k in given]
    return find_columns(columns, names)
