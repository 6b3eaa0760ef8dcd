"""Learn a length scale for each input, and lay random grids in the metric that they define.

The scales start from each column's relevance to the network. They are then moved to lower the
leave-one-out loss of a kernel smoother of the residuals, over each row's nearest neighbours.
"""

import numpy as np
from scipy.spatial import cKDTree

from dubito.common.arrays import Floats, Ints
from dubito.data.columns.base import Column
from dubito.data.columns.category import Category, Group
from dubito.data.columns.number import Number
from dubito.data.columns.text import Text
from dubito.data.schema import Schema
from dubito.fitting.local.residuals import Residuals
from dubito.prediction.local import Grids

_MOST_COLUMNS, _LEAST_RELEVANCE = 16, 0.02
_WAVES = 1.0 + np.array([0.236, 0.732, 1.414])  # frequencies that set a category's codes apart
_NEIGHBOURS, _QUERIES, _CANDIDATES = 24, 3000, 24_000
_ROUNDS, _STEPS, _FIRST_STEP, _PENALTY = 2, 12, 0.3, 2.0
_REACH = 2.5  # length scales, at which a typical row has its 16th neighbour
_GRIDS, _CUTS, _CUTS_OF_A_GRID = 64, 128, 8
_FINENESS = np.geomspace(0.5, 2, 4)  # the grids come in four sizes
_HASH_BITS = 24


def learn_grids(
    schema: Schema, relevance: Floats, x: Floats, residuals: Residuals, rng: np.random.Generator
) -> Grids | None:
    """Return grids for rows like `x`, or None if no column can serve."""
    grids, columns, scales = _coordinates(schema, relevance)
    if not len(columns) or len(x) <= _NEIGHBOURS:
        return None
    points = grids.coordinates(x[:_CANDIDATES])
    start = logs = np.log(scales)
    for turn in range(_ROUNDS + 1):
        distances, neighbours = _nearest(points * np.exp(logs)[columns])
        if not distances.any():
            return None
        apart = distances[:, 15]
        change = np.log(_REACH / np.median(apart[apart > 0] if apart.any() else distances.max()))
        start, logs = start + change, logs + change
        if turn < _ROUNDS:
            gaps = (points[: len(neighbours), None] - points[neighbours]).astype(np.float32) ** 2
            gaps = gaps @ np.eye(len(logs), dtype=np.float32)[columns]
            logs = _improved(logs, start, gaps, neighbours, residuals)
    return _with_cuts(grids, np.exp(logs)[columns], rng)


def _coordinates(schema: Schema, relevance: Floats) -> tuple[Grids, Ints, Floats]:
    """Return grids with no cuts yet, each coordinate's column, and each column's first scale.

    A number with a monotonic constraint is left out, so that the term cannot break it.
    """
    usable = [
        (share, column, place)
        for share, (column, place) in zip(relevance, schema.of_kind(Column), strict=True)
        if not (isinstance(column, Group | Text) or place.start in schema.directions)
    ]
    usable = sorted(usable, key=lambda entry: -entry[0])[:_MOST_COLUMNS]
    features, frequencies, columns, scales = [], [], [], []
    for index, (share, column, place) in enumerate(usable):
        waves = _WAVES if isinstance(column, Category) else [0.0]
        is_skewed = isinstance(column, Number) and column.bend is not None
        features += [place.start + is_skewed] * len(waves)
        frequencies += list(waves)
        columns += [index] * len(waves)
        scales.append(share / (usable[0][0] or 1) + _LEAST_RELEVANCE)
    none = np.zeros(0)
    grids = Grids(np.array(features, int), np.array(frequencies), none, none, none)
    return grids, np.array(columns, int), np.array(scales)


def _nearest(points: Floats) -> tuple[Floats, Ints]:
    """Return the distances and the positions of the first rows' approximate nearest neighbours."""
    tree = cKDTree(points, balanced_tree=False)
    distances, neighbours = tree.query(points[:_QUERIES], _NEIGHBOURS + 1, eps=1.0)
    return distances[:, 1:], neighbours[:, 1:]


def _improved(
    logs: Floats, start: Floats, gaps: Floats, neighbours: Ints, residuals: Residuals
) -> Floats:
    """Take steps of Rprop (Riedmiller and Braun, 1993) on the logarithms of the scales.

    `gaps` holds squared differences, (rows, neighbours, columns). Exact repeats are left out,
    since they say nothing of any scale.
    """
    here, there = residuals.of_rows(np.arange(len(gaps))), residuals.of_rows(neighbours)
    dispersion = np.sum(here.scores**2) / (np.sum(here.information) + 1e-300) + 1e-300
    steps, before = np.full(len(logs), _FIRST_STEP), np.zeros(len(logs))
    for _ in range(_STEPS):
        squares = np.exp(2 * logs).astype(np.float32)
        distances = np.sqrt(gaps @ squares)
        kernel = np.exp(-distances) * (distances > 0)
        precision = np.sum(kernel * there.information, axis=-1, keepdims=True) + 1
        means = np.sum(kernel * there.scores, axis=-1, keepdims=True) / precision
        misses = here.information[..., None] * means - here.scores[..., None]
        of_kernel = np.sum(misses * (there.scores - means * there.information) / precision, axis=0)
        of_squares = (of_kernel * kernel / np.maximum(distances, 1e-9)).astype(np.float32)
        slopes = -np.tensordot(of_squares, gaps, 2) * squares / dispersion
        signs = np.sign(slopes + _PENALTY * (logs - start))
        steps *= np.where(signs * before < 0, 0.5, np.where(signs * before > 0, 1.2, 1))
        logs, before = logs - signs * steps, signs
    return logs


def _with_cuts(grids: Grids, scales: Floats, rng: np.random.Generator) -> Grids:
    """Draw the planes. Rows at a distance d then share a cell with a chance of about exp(-d)."""
    sizes = len(_FINENESS)
    fineness = np.resize(_FINENESS, _CUTS) * np.sqrt(np.pi / 2) / _CUTS_OF_A_GRID
    projections = scales[:, None] * rng.normal(size=(len(scales), _CUTS)) * fineness
    is_used = np.ones((_CUTS + 1, _GRIDS), bool)
    for grid in range(_GRIDS):
        cuts = rng.permutation(np.arange(grid % sizes, _CUTS, sizes))[:_CUTS_OF_A_GRID]
        is_used[:-1, grid] = np.isin(np.arange(_CUTS), cuts)
    multipliers = is_used * rng.integers(2**_HASH_BITS, size=is_used.shape) / 2**_HASH_BITS
    return grids._replace(
        projections=projections, offsets=rng.random(_CUTS), multipliers=multipliers
    )
