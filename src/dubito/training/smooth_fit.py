"""A cheap stand-in for the network, by which to judge a choice before anything is sampled."""

import numpy as np

from dubito.common.arrays import Floats

_LEAST_ROWS, _MOST_FEATURES = 2000, 200
_UNITS, _RIDGE = 300, 0.1
_FOLDS = 10
_RIDGES = 10.0 ** np.arange(-3, 4.5, 0.5)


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
    sharpness = np.geomspace(1, sharpest, _UNITS)
    design = np.hstack([x, np.tanh(sharpness * (x @ directions + rng.normal(size=_UNITS)))])
    return design - design.mean(axis=0)
