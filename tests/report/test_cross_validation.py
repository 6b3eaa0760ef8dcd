import numpy as np
import pandas as pd
import pytest

from dubito.report.cross_validation import group_folds, random_folds, time_folds

VALUES = pd.Series(np.random.default_rng(0).integers(12, size=100), name="key")


def test_every_row_is_scored_once_and_classes_are_spread():
    folds = random_folds(VALUES % 2, 5, stratify=True, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert np.ptp([(VALUES[test] % 2).sum() for _, test in folds]) <= 1


def test_a_group_is_never_on_both_sides():
    for train, test in group_folds(VALUES, 4, seed=0):
        assert not set(VALUES[train]) & set(VALUES[test])
    with pytest.raises(ValueError, match="only 12 groups"):
        group_folds(VALUES, 20, seed=0)


def test_time_always_runs_forward():
    folds = time_folds(VALUES, 4)
    assert len(folds) == 4
    assert all(VALUES[train].max() < VALUES[test].min() for train, test in folds)
