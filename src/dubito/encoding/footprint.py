"""Where the training rows lie, kept without the rows: a Gaussian copula of their features."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from dubito.common.arrays import Floats

_LEVELS = np.linspace(0, 1, 33)
_MOST_ROWS = 5000
_MOST_FACTORS = 32


class Footprint(NamedTuple):
    quantiles: Floats  # (levels, features)
    discrete: Floats  # (features,): 1 where a feature takes few values
    factor: Floats  # (features, factors): of the correlations of the normal scores

    @classmethod
    def of(cls, x: Floats, weight: Floats) -> "Footprint":
        if len(x) > _MOST_ROWS or np.ptp(weight) > 0:
            x = x[np.random.default_rng(0).choice(len(x), _MOST_ROWS, p=weight / weight.sum())]
        scores = ndtri(scipy.stats.rankdata(x, axis=0) / (len(x) + 1))
        scores -= scores.mean(axis=0)
        scores /= np.linalg.norm(scores, axis=0) + 1e-12
        _, singular, directions = np.linalg.svd(scores, full_matrices=False)
        discrete = np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0), axis=0) < 12
        nearest = np.quantile(x, _LEVELS, axis=0, method="nearest")
        quantiles = np.where(discrete, nearest, np.quantile(x, _LEVELS, axis=0))
        return cls(quantiles, 1.0 * discrete, (directions.T * singular)[:, :_MOST_FACTORS])

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        """Made-up rows with the training rows' marginals and rank correlations."""
        own = np.sqrt(np.maximum(1 - np.sum(self.factor**2, axis=1), 0))
        scores = rng.normal(size=(rows, self.factor.shape[1])) @ self.factor.T
        levels = ndtr(scores + own * rng.normal(size=scores.shape))
        steps = len(_LEVELS) - 1
        levels = np.where(self.discrete, np.round(levels * steps) / steps, levels)
        pairs = zip(levels.T, self.quantiles.T, strict=True)
        return np.column_stack([np.interp(level, _LEVELS, values) for level, values in pairs])
