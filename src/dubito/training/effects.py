"""Categories as plain numbers, for the regressions that stand in for a model or beside it."""

import numpy as np

from dubito.common.arrays import Floats, Ints

_FOLDS = 10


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
