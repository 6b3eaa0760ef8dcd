"""The region that the training rows cover, kept as centres of clusters of at least three rows."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints, Mask

_MOST_ROWS, _ITERATIONS, _LEAST_MEMBERS = 4000, 6, 3
_CENTRES, _PLACE_CENTRES, _ROWS_A_CENTRE = 32, 96, 10
_MARGIN = 2.0  # The radius is this times the greatest distance of a row from its centre.
_RIDGE = 0.01  # This is added to every variance, for inputs that obey an exact relation.


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """Return the squared distances, (points, centres)."""
    squares = np.sum(points**2, axis=1)[:, None] + np.sum(centres**2, axis=1)
    return np.maximum(squares - 2 * points @ centres.T, 0)


def _sample(points: Floats) -> Floats:
    """Return some points in a seeded random order, which does not depend on the order given."""
    rng = np.random.default_rng(0)
    order = np.argsort(points @ rng.normal(size=points.shape[1]))
    return points[order[rng.permutation(len(points))[:_MOST_ROWS]]]


def _blocks(points: Floats) -> list[Floats]:
    return np.array_split(points, 1 + len(points) // _MOST_ROWS)


def cluster_centres(points: Floats, count: int) -> Floats:
    """Return up to so many centres by k-means. Each is the mean of at least three rows."""
    points = _sample(points)
    centres = np.unique(points[: max(1, count)], axis=0)
    for _ in range(_ITERATIONS):
        labels = squared_distances(points, centres).argmin(axis=1)
        sizes = np.bincount(labels)
        kept = sizes >= min(_LEAST_MEMBERS, sizes.max())
        centres = np.transpose([np.bincount(labels, axis)[kept] / sizes[kept] for axis in points.T])
    return centres


def clusters_of(points: Floats, count: int) -> Ints:
    """Return each point's cluster among up to so many."""
    centres = cluster_centres(points, count)
    return np.concatenate([squared_distances(b, centres).argmin(axis=1) for b in _blocks(points)])


def _least_distances(points: Floats, transform: Floats, centres: Floats) -> Floats:
    """Return each transformed point's distance from its nearest centre."""
    each = (squared_distances(centres, block @ transform).min(axis=0) for block in _blocks(points))
    return np.sqrt(np.concatenate(list(each)))


class Support(NamedTuple):
    """A union of balls that holds every training row with a wide margin."""

    features: Ints
    transform: Floats  # The square matrix into the space in which distance is measured.
    centres: Floats
    radius: Floats  # (1,)

    @classmethod
    def of(cls, features: Ints, points: Floats, whiten: bool) -> "Support":
        """Cover those points. Numbers are whitened, so that their distance is Mahalanobis's.

        The covariance comes from at most half of the rows. The others then show how far new rows
        lie in directions that it underrates, which are many where the rows are few.
        """
        transform, sample = np.eye(points.shape[1]), _sample(points)
        if whiten:
            half = sample[: -(-len(points) // 2)]
            variances, axes = np.linalg.eigh(np.cov(half.T, bias=True))
            transform = axes / np.sqrt(np.maximum(variances, 0) + _RIDGE)
        count = min(_CENTRES if whiten else _PLACE_CENTRES, len(points) // _ROWS_A_CENTRE)
        centres = cluster_centres(sample @ transform, count)
        farthest = _least_distances(points, transform, centres).max()
        return cls(features, transform, centres, np.array([_MARGIN * farthest + 1e-6]))

    def is_far(self, points: Floats) -> Mask:
        return _least_distances(points, self.transform, self.centres) > self.radius

    def widened(self, points: Floats) -> "Support":
        """Return the support with further centres, for those of an update's rows that are far."""
        if not (is_far := self.is_far(points)).any() or is_far.sum() < _LEAST_MEMBERS:
            return self
        count = min(_CENTRES, int(is_far.sum()) // _ROWS_A_CENTRE)
        more = cluster_centres(points[is_far] @ self.transform, count)
        return self._replace(centres=np.vstack([self.centres, more]))
