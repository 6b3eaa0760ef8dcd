"""The doubt about a sum of means, against the information that the training rows hold."""

import numpy as np
import pytest
from scipy.special import expit

from dubito import BNNClassifier, BNNRegressor

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)
X = np.random.default_rng(0).normal(size=(4000, 3))
F = 0.5 * X[:, 0] + 0.5 * np.tanh(X[:, 1] * (1 + X[:, 2]))


@pytest.mark.parametrize(
    "kind",
    ["counts", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("normal", "classes"))],
)
def test_the_sum_of_the_training_rows_means_is_as_unsure_as_their_own_sum(kind):
    rng = np.random.default_rng(1)
    if kind == "classes":
        y, variance = rng.random(len(F)) < expit(F), expit(F) * expit(-F)
        found = BNNClassifier(draws=150, random_state=0).fit(X, y).predict_distribution(X)
        sums = found.probability_draws()[..., 1].sum(axis=1)
    else:
        variance = np.exp(F) if kind == "counts" else np.full(len(F), 0.01)
        y = rng.poisson(variance) if kind == "counts" else rng.normal(F, 0.1)
        found = BNNRegressor(draws=150, random_state=0).fit(X, y).predict_distribution(X)
        sums = found.function_draws().sum(axis=1)
    sd = variance.sum() ** 0.5
    assert 0.88 < sums.std() / sd < 1.15
    assert abs(sums.mean() - y.sum()) < 0.5 * sd
