"""What each level of a column says about the targets. A negative code is no level."""

import numpy as np

from dubito.common.arrays import Floats, Ints


def level_effects(codes: Ints, targets: Floats, levels: int) -> Floats:
    """(targets, levels): the posterior means of a random effect, its variance set by moments."""
    known = codes >= 0
    codes, targets = codes[known], targets[known]
    counts = np.bincount(codes, minlength=levels)
    effects = []
    for y in targets.T:
        means = np.bincount(codes, y, levels) / np.maximum(counts, 1)
        within = np.sum((y - means[codes]) ** 2) / max(1, len(y) - np.count_nonzero(counts))
        between = max(np.mean(y**2) - within, 0.01)
        effects.append(means * counts / (counts + within / between + 1e-9) / between**0.25)
    return np.array(effects)


def held_out_effects(codes: Ints, targets: Floats, levels: int, folds: int) -> Floats:
    """(rows, targets): each row's effects from other folds, or they would leak its own target."""
    result = np.zeros(targets.shape)
    fold_of = np.random.default_rng(0).permutation(len(codes)) % folds
    for fold in range(folds):
        effects = level_effects(codes[fold_of != fold], targets[fold_of != fold], levels)
        rows = (fold_of == fold) & (codes >= 0)
        result[rows] = effects.T[codes[rows]]
    return result
