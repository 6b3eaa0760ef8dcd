import os

import joblib
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from dubito import BNNClassifier, BNNRegressor
from dubito.common.workers import worker_count

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weighted and repeated rows have one posterior, but their chains take different paths. "
        "tests/model/test_model.py compares the log densities instead."
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "estimator",
    [
        BNNRegressor((), likelihood="gaussian", effort="quick", chains=1),
        BNNClassifier((), effort="quick", chains=1),
        pytest.param(BNNRegressor(), marks=pytest.mark.slow),
        pytest.param(BNNClassifier(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES, on_fail=None)
    assert len(results) > 40
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


def test_pipelines_searches_and_parallel_cross_validation(regressor, houses):
    pipeline = make_pipeline(FunctionTransformer(), clone(regressor))
    search = GridSearchCV(pipeline, {"bnnregressor__chains": [1, 2]}, cv=2).fit(*houses)
    assert search.best_score_ > 0.9
    scores = cross_val_score(regressor, *houses, cv=2, n_jobs=2)
    assert scores.mean() == search.cv_results_["mean_test_score"][1]


def test_parallel_workers_share_the_cores():
    counts = joblib.Parallel(2)(joblib.delayed(worker_count)(-1) for _ in range(2))
    assert sum(counts) <= max(2, os.cpu_count())
