"""Find rows that are dependent though no role says so: clusters, and spatial blocks."""

import numpy as np
from scipy.stats import spearmanr

from dubito.common.arrays import Floats, Ints
from dubito.data.location import Location
from dubito.data.schema import Schema
from dubito.data.support import clusters_of
from dubito.preprocessing.duplicates import firsts, labels

_LEAST_CLUSTERS, _LEAST_SIZE, _MOST_CLUSTERS = 8, 3, 10_000
_SAME_ORDER = 0.99  # From this rank correlation on, one number only restates another.
_MOST_BLOCKS, _ROWS_A_BLOCK = 60, 20
_PROBE_ROWS = 2000


def cluster_features(schema: Schema, x: Floats) -> tuple[int, ...]:
    """Return numbers that repeat together, as the properties of a site do in each of its rows.

    The factors of a designed experiment repeat too, but none of them determines another. Clusters
    that a category or a group already tells apart need no further term.
    """
    probe = x[:: 1 + len(x) // _PROBE_ROWS]
    counts = {feature: len(np.unique(probe[:, feature])) for feature in schema.number_features}
    repeating = [f for f, count in counts.items() if _LEAST_CLUSTERS <= count <= len(probe) / 2]
    coded = [feature for kind in schema.coded_features for feature in kind]
    for anchor in sorted(repeating, key=lambda feature: -counts[feature]):
        clusters = labels(probe[:, anchor])
        first = firsts(clusters)
        is_constant = np.all(probe == probe[first[clusters]], axis=0)
        others = [
            feature
            for feature in repeating
            if is_constant[feature]
            and counts[feature] >= counts[anchor] / 2
            and abs(spearmanr(probe[first, anchor], probe[first, feature])[0]) < _SAME_ORDER
        ]
        features = (anchor, *others)
        if not others or set(features) & set(schema.directions):
            continue
        clusters = labels(x[:, anchor])
        is_named = any(_determines(labels(x[:, feature]), clusters) for feature in coded)
        count = clusters.max() + 1
        if not is_named and count <= min(_MOST_CLUSTERS, len(x) / _LEAST_SIZE):
            return features
    return ()


def _determines(codes: Ints, clusters: Ints) -> bool:
    """Return whether rows with the same code are always in the same cluster."""
    return bool(np.all(clusters == clusters[firsts(codes)[codes]]))


def place_blocks(location: Location, x: Floats) -> Ints | None:
    """Return labels that join the rows of every other block of places, if there are enough.

    New rows may lie among the old ones or in new regions, so a fit is checked on both.
    """
    blocks = clusters_of(location.points(x.T).T, min(_MOST_BLOCKS, len(x) // _ROWS_A_BLOCK))
    if blocks.max() + 1 < 2 * _LEAST_CLUSTERS:
        return None
    return labels(np.where(blocks % 2, -blocks, np.arange(len(x))))
