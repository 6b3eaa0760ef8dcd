"""A cheap stand-in for the network, its inputs, and the choice of whitening that it judges."""

import numpy as np

from dubito.common.arrays import Floats, Ints, snap

_LEAST_ROWS, _MOST_FEATURES = 2000, 200
_UNITS, _RIDGE = 300, 0.1
_FOLDS = 10
_RIDGES = 10.0 ** np.arange(-3, 4.5, 0.5)
_MOST_WHITENING_ROWS = 20_000
_FLOOR = 0.003  # added to each direction's variance, so none is magnified over 18 times
_NONE, _NARROW = 1e-9, 0.1  # variances of a direction
_LEAST_GAIN = 0.015  # of the mean absolute error


def can_judge(rows: int, features: int) -> bool:
    """With fewer rows or more features, the fit leaves too much over."""
    return rows >= _LEAST_ROWS and features <= _MOST_FEATURES


def left_over(x: Floats, y: Floats) -> Floats:
    """The leave-one-out residuals of a ridge regression on the features and on random tanh units.

    `y` and the result are (rows, targets).
    """
    design, y = _design(x), y - y.mean(axis=0)
    solved = design @ np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    leverage = np.einsum("ij,ij->i", solved, design)
    return np.asarray((y - solved @ (design.T @ y)) / (1 - leverage[:, None]))


class Smoother:
    """The same regression for any targets, each with the penalty that suits it best."""

    def __init__(self, x: Floats) -> None:
        design = _design(x, sharpest=1 + 9 / x.shape[1] ** 2)  # few inputs allow fine structure
        design[:, x.shape[1] :] *= 0.3  # so that a strong penalty leaves a line
        is_wide = design.shape[1] > len(design)
        values, vectors = np.linalg.eigh(design @ design.T if is_wide else design.T @ design)
        self.values = np.maximum(values, 1e-9)
        self.vectors = vectors if is_wide else design @ vectors / self.values**0.5
        self.shrinkage = self.values / (self.values + _RIDGES[:, None])
        self.leverage = self.shrinkage @ self.vectors.T**2

    def held_out(self, y: Floats) -> Floats:
        """(targets, rows): what is predicted of each row without its fold.

        Leaving out one row would not do: a weak fit's prediction is then minus a share of the row.
        """
        centred = y - y.mean(axis=1, keepdims=True)
        fitted = (centred @ self.vectors)[:, None] * self.shrinkage @ self.vectors.T
        errors = centred[:, None] - fitted
        best = np.sum((errors / (1 - self.leverage)) ** 2, axis=-1).argmin(axis=1)
        errors = errors[np.arange(len(y)), best]
        for fold in range(_FOLDS):
            own = self.vectors[fold::_FOLDS]
            left = np.eye(len(own)) - own * self.shrinkage[best, None] @ own.T
            errors[:, fold::_FOLDS] = np.linalg.solve(left, errors[:, fold::_FOLDS, None])[..., 0]
        return y - errors


def _design(x: Floats, sharpest: float = 1.0) -> Floats:
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(x.shape[1], _UNITS)) * 1.5 / x.shape[1] ** 0.5
    inverse_sd = np.geomspace(1, sharpest, _UNITS)
    design = np.hstack([x, np.tanh(inverse_sd * (x @ directions + rng.normal(size=_UNITS)))])
    return design - design.mean(axis=0)


def uncoded(x: Floats, coded: dict[int, int], y: Floats, most: int) -> Floats:
    """A level's effect on `y` takes its entry's place, and indicators of the commonest follow.

    `coded` has the entries of each such feature. `y` may be shorter: the later rows are new ones.
    """
    x, indicators = x.copy() if coded else x, []
    fold_of = np.append(
        np.random.default_rng(0).permutation(len(y)) % _FOLDS, [-1] * (len(x) - len(y))
    )
    for feature, entries in coded.items():
        codes, x[:, feature] = x[:, feature].astype(int), 0
        shown = codes[:, None] == np.arange(1 + (entries == 3), min(entries, 1 + most))
        indicators.append(1.4 * (shown - shown[: len(y)].mean(axis=0)))
        for fold in range(-1, _FOLDS) if entries > 1 + most else ():  # or a row's own would leak
            seen, rows = fold_of[: len(y)] != fold, fold_of == fold
            x[rows, feature] = _effects(codes[: len(y)][seen], y[seen], entries)[codes[rows]]
    return np.hstack([x, *indicators]) if indicators else x


def _effects(codes: Ints, y: Floats, levels: int) -> Floats:
    """The posterior means of a random effect, its variance set by moments."""
    counts = np.bincount(codes, minlength=levels)
    means = np.bincount(codes, y, levels) / np.maximum(counts, 1)
    within = np.sum((y - means[codes]) ** 2) / max(1, len(y) - int(np.count_nonzero(counts)))
    between = max(float(np.mean(y**2) - within), 0.01)
    return means * counts / (counts + within / between + 1e-9) / between**0.25


def find_whitening(x: Floats, numbers: list[int], y: Floats) -> Floats | None:
    """Numbers that move together, while the target follows their small differences.

    A network reaches such a difference only with large weights that cancel, which its prior
    dislikes and its sampler is slow to find. So it is given the numbers decorrelated. That also
    magnifies differences that are mere noise, so it is done only where a smooth fit gains by it.

    The symmetric matrix to multiply the features by, if they gain. It mixes only `numbers`.
    """
    if len(numbers) < 2 or not can_judge(*x.shape):
        return None
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_WHITENING_ROWS]
    x, y = snap(x[rows]), y[rows]
    variances, directions = np.linalg.eigh(np.cov(x[:, numbers].T))
    varies = variances > _NONE
    if not np.any(varies & (variances < _NARROW)):
        return None
    gains = np.where(varies, (variances + _FLOOR) ** -0.5, 1.0)
    matrix = np.eye(x.shape[1])
    matrix[np.ix_(numbers, numbers)] = directions * gains @ directions.T
    plain, whitened = (np.mean(np.abs(left_over(each, y))) for each in (x, x @ matrix))
    return matrix if whitened < (1 - _LEAST_GAIN) * plain else None
