"""Cheap surrogate regressions for the network, and the choice of whitening that they decide."""

import numpy as np

from dubito.common.arrays import Floats, Ints, snap

_LEAST_ROWS, _MOST_FEATURES = 2000, 200
_UNITS, _RIDGE = 300, 0.1
_FOLDS = 10
_RIDGES = 10.0 ** np.arange(-3, 4.5, 0.5)
_MOST_WHITENING_ROWS = 20_000
_FLOOR = 0.003  # This is added to each variance, so no direction is magnified over 18 times.
_ZERO_VARIANCE, _SMALL_VARIANCE = 1e-9, 0.1
_LEAST_GAIN = 0.015  # Whitening must lower the mean absolute error by this proportion.


def _has_enough_rows(rows: int, features: int) -> bool:
    """Return whether the surrogate is accurate enough to judge by, for a table of that shape."""
    return rows >= _LEAST_ROWS and features <= _MOST_FEATURES


def left_over(x: Floats, y: Floats) -> Floats:
    """Return the leave-one-out residuals of a ridge regression on `x` and on random tanh units.

    `y` and the result are (rows, targets).
    """
    design, y = _design(x), y - y.mean(axis=0)
    solved = design @ np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    leverage = np.einsum("ij,ij->i", solved, design)
    return np.asarray((y - solved @ (design.T @ y)) / (1 - leverage[:, None]))


class Smoother:
    """Ridge regression on random features, with each target's penalty chosen by leave-one-out."""

    def __init__(self, x: Floats) -> None:
        design = _design(x, sharpest=1 + 9 / x.shape[1] ** 2)  # Few inputs allow fine structure.
        design[:, x.shape[1] :] *= 0.3  # A strong penalty then leaves a linear fit.
        is_wide = design.shape[1] > len(design)
        values, vectors = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
        self.values = np.maximum(values, 1e-9)
        self.vectors = vectors if is_wide else design @ vectors / self.values**0.5
        self.shrinkage = self.values / (self.values + _RIDGES[:, None])
        self.leverage = self.shrinkage @ self.vectors.T**2

    def held_out(self, y: Floats) -> Floats:
        """Return the out-of-fold predictions of `y`, (targets, rows).

        Leave-one-out would not do: a weak fit's prediction is then negatively correlated with the
        row.
        """
        centred = y - y.mean(axis=1, keepdims=True)
        fitted = (centred @ self.vectors)[:, None] * self.shrinkage @ self.vectors.T
        errors = centred[:, None] - fitted
        best = np.sum((errors / (1 - self.leverage)) ** 2, axis=-1).argmin(axis=1)
        errors = errors[np.arange(len(y)), best]
        for fold in range(_FOLDS):
            vectors = self.vectors[fold::_FOLDS]
            left = np.eye(len(vectors)) - vectors * self.shrinkage[best, None] @ vectors.T
            errors[:, fold::_FOLDS] = np.linalg.solve(left, errors[:, fold::_FOLDS, None])[..., 0]
        return y - errors


def _design(x: Floats, sharpest: float = 1.0) -> Floats:
    """Return the centred design matrix: the features, and then the random tanh units."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(x.shape[1], _UNITS)) * 1.5 / x.shape[1] ** 0.5
    inverse_sd = np.geomspace(1, sharpest, _UNITS)
    design = np.hstack([x, np.tanh(inverse_sd * (x @ directions + rng.normal(size=_UNITS)))])
    return design - design.mean(axis=0)


def uncoded(x: Floats, coded: dict[int, int], y: Floats, most: int) -> Floats:
    """Replace each category's code by its out-of-fold effect on `y` (target encoding).

    Indicators of the `most` common levels are appended. `coded` gives each such feature's number of
    entries. `y` may be shorter than `x`, whose later rows are then new ones.
    """
    x, indicators = x.copy() if coded else x, []
    fold_of = np.append(
        np.random.default_rng(0).permutation(len(y)) % _FOLDS, [-1] * (len(x) - len(y))
    )
    for feature, entries in coded.items():
        codes, x[:, feature] = x[:, feature].astype(int), 0
        shown = codes[:, None] == np.arange(1 + (entries == 3), min(entries, 1 + most))
        indicators.append(1.4 * (shown - shown[: len(y)].mean(axis=0)))
        for fold in range(-1, _FOLDS) if entries > 1 + most else ():  # Folds stop leakage.
            seen, rows = fold_of[: len(y)] != fold, fold_of == fold
            x[rows, feature] = _effects(codes[: len(y)][seen], y[seen], entries)[codes[rows]]
    return np.hstack([x, *indicators]) if indicators else x


def _effects(codes: Ints, y: Floats, levels: int) -> Floats:
    """Return the posterior means of a random effect, whose variance is estimated by moments."""
    counts = np.bincount(codes, minlength=levels)
    means = np.bincount(codes, y, levels) / np.maximum(counts, 1)
    within = np.sum((y - means[codes]) ** 2) / max(1, len(y) - int(np.count_nonzero(counts)))
    between = max(float(np.mean(y**2) - within), 0.01)
    return means * counts / (counts + within / between + 1e-9) / between**0.25


def find_whitening(x: Floats, numbers: list[int], y: Floats) -> Floats | None:
    """Return a symmetric matrix that decorrelates the features `numbers`, or None if no use.

    Numbers may move together while the target follows their small differences. A network reaches
    such a difference only with large weights that cancel, which its prior penalises and its sampler
    is slow to find. Whitening also magnifies differences that are mere noise, so it is done only
    where a surrogate regression gains by it.
    """
    if len(numbers) < 2 or not _has_enough_rows(*x.shape):
        return None
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_WHITENING_ROWS]
    x, y = snap(x[rows]), y[rows]
    variances, directions = np.linalg.eigh(np.cov(x[:, numbers].T))
    varies = variances > _ZERO_VARIANCE
    if not np.any(varies & (variances < _SMALL_VARIANCE)):
        return None
    gains = np.where(varies, (variances + _FLOOR) ** -0.5, 1.0)
    matrix = np.eye(x.shape[1])
    matrix[np.ix_(numbers, numbers)] = directions * gains @ directions.T
    plain, whitened = (np.mean(np.abs(left_over(each, y))) for each in (x, x @ matrix))
    return matrix if whitened < (1 - _LEAST_GAIN) * plain else None
