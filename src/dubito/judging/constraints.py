"""Linear constraints on points within a box."""

from typing import NamedTuple

import numpy as np
import scipy

from dubito.common.arrays import Floats, Mask

_ANCHORS, _PROJECTIONS = 12, 12
_TOLERANCE = 1e-12  # relative, on an equality
_DIGITS = 14


class Constraints(NamedTuple):
    """least ≤ matrix · point ≤ most, and low ≤ point ≤ high."""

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
        totals = points @ self.matrix.T
        slack = _TOLERANCE * (np.abs(points) @ np.abs(self.matrix.T)) * self._equal
        obey = (self.least - slack <= totals) & (totals <= self.most + slack)
        return obey.all(axis=1) & np.all((self.low <= points) & (points <= self.high), axis=1)

    def anchors(self, whole: Mask, values: dict[int, Floats]) -> Floats:
        """Some corners of the space. If there is none, the constraints at fault are named."""
        every, rng = list(range(len(self.matrix))), np.random.default_rng(0)
        if not every:
            return np.empty((0, len(self.low)))
        if self._solve(every, 0 * self.low, whole, values) is None:
            for index in every.copy():
                others = [own for own in every if own != index]
                if self._solve(others, 0 * self.low, whole, values) is None:
                    every = others
            raise ValueError(
                "The space is empty: no setting within the ranges and choices obeys "
                f"{' and '.join(self.texts[index] for index in every)}. Loosen it, or a range."
            )
        aims = rng.normal(size=(_ANCHORS, len(self.low))) / (self.high - self.low + 1e-9)
        return np.array([self._solve(every, aim, whole, values) for aim in (*aims, *-aims)])

    def _solve(
        self, lines: list[int], aim: Floats, whole: Mask, values: dict[int, Floats]
    ) -> Floats | None:
        """Each choice adds an indicator for each of its values."""
        size, extra = len(aim), sum(map(len, values.values()))
        ties, first = np.zeros((2 * len(values), size + extra)), size
        for line, (at, own) in enumerate(values.items()):
            ties[2 * line, at] = -1
            ties[2 * line : 2 * line + 2, first : first + len(own)] = own, np.ones(len(own))
            first += len(own)
        sums = np.tile([0, 1], len(values))
        found = scipy.optimize.milp(
            np.pad(aim, (0, extra)),
            integrality=np.append(whole, np.ones(extra)),
            bounds=(np.pad(self.low, (0, extra)), np.append(self.high, np.ones(extra))),
            constraints=(
                np.vstack([np.pad(self.matrix[lines], ((0, 0), (0, extra))), ties]),
                np.append(self.least[lines], sums),
                np.append(self.most[lines], sums),
            ),
            options={"mip_rel_gap": 0.1},
        )
        if found.x is None:
            return None
        point = np.where(
            whole, found.x[:size].round(), _tidied(found.x[:size], self.high - self.low)
        )
        return np.clip(point, self.low, self.high)

    def inside(
        self, points: Floats, anchors: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """Each moved to a point nearby that obeys them. With `rng`, half go on some way inwards."""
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
        """Make the equalities exact again, each by the least stiff column that it can move."""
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
    """Without the last digits, which are rounding's."""
    unit = 10.0 ** (_DIGITS - np.ceil(np.log10(np.maximum(np.abs(values), spans + 1e-30))))
    return np.round(values * unit) / unit
