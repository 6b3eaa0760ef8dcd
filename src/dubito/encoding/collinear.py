"""The joint spread of numbers that move together.

One of them tells much of another's missing value, and a model that follows their small differences
is lost on a row that breaks their usual relation. So a made-up value has to agree with the others.
"""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask

_JITTER = 1e-8
_LEAST_TOLD = 0.5  # the share of a feature's variance that the others tell
_MOST_ROWS, _MOST_FEATURES = 5000, 200


class Collinear(NamedTuple):
    features: Ints
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, x: Floats, features: list[int]) -> "Collinear":
        return cls(np.array(features), x[:, features].mean(axis=0), np.cov(x[:, features].T))

    @classmethod
    def among(cls, x: Floats, features: list[int]) -> "Collinear | None":
        """Of those features that the others tell, the closest first if the rows are too few."""
        x, most = x[:: 1 + len(x) // _MOST_ROWS], min(len(x) // 5, _MOST_FEATURES)
        own = np.array(features, int)[np.ptp(x[:, features], axis=0) > 0]
        if min(len(own), most) < 2:
            return None
        correlation = np.atleast_2d(np.corrcoef(x[:, own].T))
        closest = np.argsort(-np.abs(correlation - np.eye(len(own))).max(axis=0))[:most]
        precision = np.linalg.inv(
            correlation[np.ix_(closest, closest)] + 1e-6 * np.eye(len(closest))
        )
        told = np.sort(own[closest[1 - 1 / np.diag(precision) > _LEAST_TOLD]])
        return cls.of(x, told.tolist()) if len(told) > 1 else None

    def reconcile(self, x: Floats, made_up: Mask) -> None:
        """Turn the made-up cells, each a draw of its own column, into draws given their row.

        `x` is (..., features, rows), and is changed in place. `made_up` is (features, rows).
        """
        made_up, size = made_up[self.features], len(self.features)
        precision = np.linalg.inv(self.covariance + _JITTER * np.eye(size))
        sd = np.sqrt(np.diag(self.covariance) + _JITTER)
        for pattern in np.unique(made_up[:, made_up.any(axis=0)].T, axis=0):
            rows = np.flatnonzero(np.all(pattern == made_up.T, axis=1))
            centred = x[..., self.features[:, None], rows] - self.mean[:, None]
            spread = np.linalg.inv(precision[np.ix_(pattern, pattern)])
            expected = -spread @ precision[np.ix_(pattern, ~pattern)] @ centred[..., ~pattern, :]
            scatter = np.linalg.cholesky(spread) / sd[pattern] @ centred[..., pattern, :]
            x[..., self.features[pattern, None], rows] = (
                self.mean[pattern, None] + expected + scatter
            )
