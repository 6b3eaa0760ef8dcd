"""A cheap stand-in for the network, by which to judge an encoding before anything is sampled."""

import numpy as np

from dubito.common.arrays import Floats

_LEAST_ROWS, _MOST_FEATURES = 2000, 200
_UNITS, _RIDGE = 300, 0.1


def can_judge(rows: int, features: int) -> bool:
    """With fewer rows or more features, the fit leaves too much over."""
    return rows >= _LEAST_ROWS and features <= _MOST_FEATURES


def left_over(x: Floats, y: Floats) -> Floats:
    """The leave-one-out residuals of a ridge regression on the features and on random tanh units.

    `y` and the result are (rows, targets).
    """
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(x.shape[1], _UNITS)) * 1.5 / x.shape[1] ** 0.5
    design = np.hstack([x, np.tanh(x @ directions + rng.normal(size=_UNITS))])
    design, y = design - design.mean(axis=0), y - y.mean(axis=0)
    solved = design @ np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
    leverage = np.einsum("ij,ij->i", solved, design)
    return np.asarray((y - solved @ (design.T @ y)) / (1 - leverage[:, None]))
