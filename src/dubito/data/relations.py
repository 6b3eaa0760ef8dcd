"""The joint distribution of the training features, kept as a Gaussian copula without the rows.

It simulates rows like those, and imputes a missing value given the rest of its row. Its directions
of almost no variance are linear constraints (`laws`), such as proportions that sum to 1. The data
say nothing about rows that break one, though each value may be well within its own range.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dubito.common.array_api import alike
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.columns.base import blurred

_LEVELS = np.linspace(0, 1, 33)
_MOST_ROWS, _MOST_FACTORS, _MOST_IMPUTED, _MOST_CONSTRAINTS = 5000, 32, 200, 50
_JITTER = 1e-8
_LEAST_R_SQUARED = 0.5  # A feature is imputed from the others if they explain this much of it.
_TIGHT = 0.05  # The largest sd of a constraint's residual, with the numbers standardised.
# A constraint's tolerance is this multiple of the largest residual seen, and at least this much in
# standardised units.
_SLACK, _LEAST_TOLERANCE = 4.0, 0.2
_MOST_MISSING = 0.2


class Relations(NamedTuple):
    """The marginal quantiles, correlations and linear constraints of the training features."""

    quantiles: Floats  # (levels, features)
    mean: Floats
    sd: Floats
    factor: Floats  # A root of the correlations, (features, factors), exact among `filled`.
    filled: Ints  # The features whose missing values are imputed given each other.
    laws: Floats  # The coefficients of the constraints on the standardised features.
    limits: Floats  # The lowest and highest residual that each constraint allows, (2, laws).

    @classmethod
    def of(
        cls, x: Floats, weight: Floats, absent: dict[int, Mask], guessed: list[int], every: bool
    ) -> "Relations":
        """Fit the copula to the rows `x`. `absent` marks each numeric feature's missing values.

        The `guessed` features are imputed given each other: all of them if `every` is set, and else
        those that the others predict well.
        """
        numbers = [feature for feature, rows in absent.items() if rows.mean() <= _MOST_MISSING]
        whole = ~np.any([np.zeros(len(x), bool), *(absent[k] for k in numbers)], axis=0)
        if whole.sum() < 2 * len(numbers) + 10:  # Few rows obey some constraint by chance.
            numbers, whole = [], whole | True
        z = x[_sample(weight * whole)]
        mean, sd = z.mean(axis=0), np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), 1)
        z = (z - mean) / sd / len(z) ** 0.5
        filled = np.array(guessed, int) if every else _predictable(z, guessed)
        leading = np.linalg.svd(z, full_matrices=False)[0][:, :_MOST_FACTORS]
        factor = z.T @ np.linalg.qr(np.hstack([z[:, filled], leading]))[0]
        variances, directions = np.linalg.eigh(z[:, numbers].T @ z[:, numbers])
        tight = directions[:, variances < _TIGHT**2][:, : _MOST_CONSTRAINTS * (len(numbers) > 1)]
        laws = np.zeros((x.shape[1], tight.shape[1]))
        laws[numbers] = tight
        limits = np.outer([-1, 1], np.full(laws.shape[1], _LEAST_TOLERANCE))
        relations = cls(x[:0], mean, sd, factor, filled, laws, limits)
        return relations.widened(x, absent).spread_as(x, weight)

    def spread_as(self, x: Floats, weight: Floats) -> "Relations":
        """Return the copula with the marginal quantiles of those rows, with rare values blurred."""
        rows = np.unique(sample := _sample(weight))
        exact = np.quantile(x[sample], _LEVELS, axis=0, method="nearest")
        each = [blurred(*pair, weight[rows]) for pair in zip(exact.T, x[rows].T, strict=True)]
        return self._replace(quantiles=np.column_stack(each))

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        """Return simulated rows. A feature that has few values takes only those."""
        unique_sd = np.sqrt(np.maximum(1 - np.sum(self.factor**2, axis=1), 0))
        scores = rng.normal(size=(rows, self.factor.shape[1])) @ self.factor.T
        levels, steps = ndtr(scores + unique_sd * rng.normal(size=scores.shape)), len(_LEVELS) - 1
        is_discrete = np.count_nonzero(np.diff(self.quantiles, axis=0), axis=0) < 12
        levels = np.where(is_discrete, np.round(levels * steps) / steps, levels)
        pairs = zip(levels.T, self.quantiles.T, strict=True)
        return np.column_stack([np.interp(level, _LEVELS, values) for level, values in pairs])

    def reconcile(self, x: Floats, imputed: Mask) -> None:
        """Turn the imputed cells from marginal draws into draws conditional on their row.

        `x` is (..., rows, features), and is changed in place. `imputed` is (rows, features).
        """
        if not len(features := self.filled):
            return
        root, mean = (self.sd[:, None] * self.factor)[features], self.mean[features]
        covariance = root @ root.T + _JITTER * np.eye(len(features))
        precision, sd = np.linalg.inv(covariance), np.sqrt(np.diag(covariance))
        for rows, select in alike(imputed[:, features]):
            at, is_known = (..., rows[:, None], features), select.sum(axis=1) == 0
            coupling, unused = select @ precision, 1 - select.sum(axis=2)[..., None]
            place = select.swapaxes(1, 2)
            spread = np.linalg.inv(coupling @ place + unused * np.eye(select.shape[1]))
            change = np.linalg.cholesky(spread) @ (select / sd)
            change = change - spread @ (coupling * is_known[:, None, :])
            drawn = (place @ (change @ (x[at] - mean)[..., None]))[..., 0]
            x[at] = np.where(is_known, x[at], mean + drawn)

    def residuals(self, x: Floats, absent: dict[int, Mask]) -> Floats:
        """Return the residuals, (rows, constraints). They are 0 where an input is missing."""
        residuals = x @ (self.laws / self.sd[:, None]) - self.mean / self.sd @ self.laws
        residuals -= self.limits.mean(axis=0)
        for feature, rows in absent.items():
            residuals[np.ix_(rows, np.abs(self.laws[feature]) > _TIGHT / 5)] = 0
        return residuals

    def widened(self, x: Floats, absent: dict[int, Mask]) -> "Relations":
        """Return the copula with tolerances that are wide enough for those rows too."""
        reach = _SLACK * np.abs(self.residuals(x, absent)).max(axis=0)
        more = np.maximum(reach - np.ptp(self.limits, axis=0) / 2, 0)
        return self._replace(limits=self.limits + np.outer([-1, 1], more))

    def broken(self, x: Floats, absent: dict[int, Mask]) -> tuple[Mask, Ints]:
        """Return the rows that break a constraint, and the features at fault in the first."""
        residuals = self.residuals(x, absent)
        rows = np.any(np.abs(residuals) > np.ptp(self.limits, axis=0) / 2, axis=1)
        involved = np.abs(self.laws @ residuals[rows.argmax()])
        return rows, np.flatnonzero(involved > involved.max() / 8)


def _sample(weight: Floats) -> Ints:
    """Return all rows if they are few and of equal weight, and else a weighted sample."""
    rows = np.flatnonzero(weight)
    if len(rows) <= _MOST_ROWS and np.ptp(weight[rows]) == 0:
        return rows
    return np.random.default_rng(0).choice(len(weight), _MOST_ROWS, p=weight / weight.sum())


def _predictable(z: Floats, features: list[int]) -> Ints:
    """Return the features that the others predict well.

    If the rows are too few to judge all, only the most correlated features are considered.
    """
    varying, most = (
        np.array(features, int)[z[:, features].any(axis=0)],
        min(len(z) // 5, _MOST_IMPUTED),
    )
    if min(len(varying), most) < 2:
        return varying[:0]
    correlation = z[:, varying].T @ z[:, varying]
    closest = np.argsort(-np.abs(correlation - np.eye(len(varying))).max(axis=0))[:most]
    precision = np.linalg.inv(correlation[np.ix_(closest, closest)] + 1e-6 * np.eye(len(closest)))
    return np.sort(varying[closest[1 - 1 / np.diag(precision) > _LEAST_R_SQUARED]])
