import os

import joblib
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from dubito import BNNClassifier, BNNRegressor
from dubito.common.machine import worker_count
from dubito.inference.effort import EFFORTS, IN_ROUNDS, Effort

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": (
        "Weights are relative and exact copies are merged, so a weight of 2 does not stand for two "
        "rows. Even where it does, as in a table of frequencies, two runs of MCMC differ by more "
        "than the check allows."
    )
    for form in ("dense", "sparse")
}
# The chains here are cut short, so they need not converge.
pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note",
    "ignore::dubito.exceptions.Extrapolation",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
@pytest.mark.parametrize("short", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "estimator", [pytest.param(BNNRegressor(), marks=pytest.mark.slow), BNNClassifier()], ids=repr
)
def test_check_estimator(estimator, short, monkeypatch):
    """The quick form keeps the default arguments, with a small network and short chains."""
    if short:
        monkeypatch.setitem(EFFORTS, "standard", Effort(8, 2, 20, 200, 200, 10))
        monkeypatch.setitem(IN_ROUNDS, "standard", Effort(8, 2, 20, 200, 400, 32))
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
