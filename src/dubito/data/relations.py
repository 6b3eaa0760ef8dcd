"""How the training rows' features spread and move together, kept without the rows.

It is a Gaussian copula. It makes up rows like those, and fills a gap so that it agrees with the
rest of its row. Its directions of next to no spread are laws, such as shares that sum to 1: the
data say nothing of what happens off them, though each number may be well within its own range.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dubito.common.array_api import alike
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.columns.base import blurred

_LEVELS = np.linspace(0, 1, 33)
_MOST_ROWS, _MOST_FACTORS, _MOST_FILLED, _MOST_LAWS = 5000, 32, 200, 50
_JITTER = 1e-8
_LEAST_TOLD = 0.5  # the share of a feature's variance that the others tell
_TIGHT = 0.05  # the sd of a law's residual, with the numbers standardised
_SLACK, _LEAST_TOLERANCE = 4.0, 0.2  # times the largest residual seen; and in those same units
_MOST_MISSING = 0.2


class Relations(NamedTuple):
    quantiles: Floats  # (levels, features)
    mean: Floats
    sd: Floats
    factor: Floats  # (features, factors), of the correlations; exact among the `filled`
    filled: Ints  # the features whose gaps are drawn given each other
    laws: Floats  # (features, laws), on the standardised features
    limits: Floats  # (2, laws)

    @classmethod
    def of(
        cls, x: Floats, weight: Floats, absent: dict[int, Mask], guessed: list[int], every: bool
    ) -> "Relations":
        """`absent` has each number's gaps. All that are `guessed` are filled, if `every` is set."""
        numbers = [own for own, rows in absent.items() if rows.mean() <= _MOST_MISSING]
        whole = ~np.any([np.zeros(len(x), bool), *(absent[k] for k in numbers)], axis=0)
        if whole.sum() < 2 * len(numbers) + 10:  # few rows obey some law by chance
            numbers, whole = [], whole | True
        z = x[_sample(weight * whole)]
        mean, sd = z.mean(axis=0), np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
        z = (z - mean) / sd / len(z) ** 0.5
        filled = np.array(guessed, int) if every else _told(z, guessed)
        leading = np.linalg.svd(z, full_matrices=False)[0][:, :_MOST_FACTORS]
        factor = z.T @ np.linalg.qr(np.hstack([z[:, filled], leading]))[0]
        variances, directions = np.linalg.eigh(z[:, numbers].T @ z[:, numbers])
        tight = directions[:, variances < _TIGHT**2][:, : _MOST_LAWS * (len(numbers) > 1)]
        laws = np.zeros((x.shape[1], tight.shape[1]))
        laws[numbers] = tight
        limits = np.outer([-1, 1], np.full(laws.shape[1], _LEAST_TOLERANCE))
        found = cls(x[:0], mean, sd, factor, filled, laws, limits)
        return found.widened(x, absent).spread_as(x, weight)

    def spread_as(self, x: Floats, weight: Floats) -> "Relations":
        rows = np.unique(sample := _sample(weight))
        exact = np.quantile(x[sample], _LEVELS, axis=0, method="nearest")
        each = [blurred(*own, weight[rows]) for own in zip(exact.T, x[rows].T, strict=True)]
        return self._replace(quantiles=np.column_stack(each))

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        """Made-up rows. A feature of few values takes only those."""
        own = np.sqrt(np.maximum(1 - np.sum(self.factor**2, axis=1), 0))
        scores = rng.normal(size=(rows, self.factor.shape[1])) @ self.factor.T
        levels, steps = ndtr(scores + own * rng.normal(size=scores.shape)), len(_LEVELS) - 1
        is_discrete = np.count_nonzero(np.diff(self.quantiles, axis=0), axis=0) < 12
        levels = np.where(is_discrete, np.round(levels * steps) / steps, levels)
        pairs = zip(levels.T, self.quantiles.T, strict=True)
        return np.column_stack([np.interp(level, _LEVELS, values) for level, values in pairs])

    def reconcile(self, x: Floats, made_up: Mask) -> None:
        """Turn the made-up cells, each a draw of its own column, into draws given their row.

        `x` is (..., rows, features), and is changed in place. `made_up` is (rows, features).
        """
        if not len(own := self.filled):
            return
        root, mean = (self.sd[:, None] * self.factor)[own], self.mean[own]
        covariance = root @ root.T + _JITTER * np.eye(len(own))
        precision, sd = np.linalg.inv(covariance), np.sqrt(np.diag(covariance))
        for rows, select in alike(made_up[:, own]):
            at, is_known = (..., rows[:, None], own), select.sum(axis=1) == 0
            coupling, unused = select @ precision, 1 - select.sum(axis=2)[..., None]
            place = select.swapaxes(1, 2)
            spread = np.linalg.inv(coupling @ place + unused * np.eye(select.shape[1]))
            change = np.linalg.cholesky(spread) @ (select / sd)
            change = change - spread @ (coupling * is_known[:, None, :])
            drawn = (place @ (change @ (x[at] - mean)[..., None]))[..., 0]
            x[at] = np.where(is_known, x[at], mean + drawn)

    def residuals(self, x: Floats, absent: dict[int, Mask]) -> Floats:
        """(rows, laws). A row with a gap in a number that a law needs obeys it."""
        found = x @ (self.laws / self.sd[:, None]) - self.mean / self.sd @ self.laws
        found -= self.limits.mean(axis=0)
        for feature, rows in absent.items():
            found[np.ix_(rows, np.abs(self.laws[feature]) > _TIGHT / 5)] = 0
        return found

    def widened(self, x: Floats, absent: dict[int, Mask]) -> "Relations":
        reach = _SLACK * np.abs(self.residuals(x, absent)).max(axis=0)
        more = np.maximum(reach - np.ptp(self.limits, axis=0) / 2, 0)
        return self._replace(limits=self.limits + np.outer([-1, 1], more))

    def broken(self, x: Floats, absent: dict[int, Mask]) -> tuple[Mask, Ints]:
        """The rows that break a law, and the features by which the first of them does."""
        residuals = self.residuals(x, absent)
        rows = np.any(np.abs(residuals) > np.ptp(self.limits, axis=0) / 2, axis=1)
        involved = np.abs(self.laws @ residuals[rows.argmax()])
        return rows, np.flatnonzero(involved > involved.max() / 8)


def _sample(weight: Floats) -> Ints:
    rows = np.flatnonzero(weight)
    if len(rows) <= _MOST_ROWS and np.ptp(weight[rows]) == 0:
        return rows
    return np.random.default_rng(0).choice(len(weight), _MOST_ROWS, p=weight / weight.sum())


def _told(z: Floats, features: list[int]) -> Ints:
    """Those features that the others tell, the closest first if the rows are too few."""
    own, most = np.array(features, int)[z[:, features].any(axis=0)], min(len(z) // 5, _MOST_FILLED)
    if min(len(own), most) < 2:
        return own[:0]
    correlation = z[:, own].T @ z[:, own]
    closest = np.argsort(-np.abs(correlation - np.eye(len(own))).max(axis=0))[:most]
    precision = np.linalg.inv(correlation[np.ix_(closest, closest)] + 1e-6 * np.eye(len(closest)))
    return np.sort(own[closest[1 - 1 / np.diag(precision) > _LEAST_TOLD]])
