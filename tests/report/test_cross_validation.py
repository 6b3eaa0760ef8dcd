import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dubito.report.cross_validation import _differences, group_folds, random_folds, time_folds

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


def test_a_difference_has_the_standard_error_of_a_paired_t_test():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 5))
    folds = [
        {"dubito": {"rows": 20, "nll": own}, "peer": {"rows": 20, "nll": other}}
        for own, other in zip(ours, theirs, strict=True)
    ]
    found = _differences(folds, "peer")["nll"]
    assert found["difference"] == pytest.approx(ours.mean() - theirs.mean())
    assert found["difference"] / found["se"] == pytest.approx(stats.ttest_rel(ours, theirs)[0])
