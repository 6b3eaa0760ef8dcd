import numpy as np
import pytest
from sklearn import metrics

from dubito.data.targets import ClassTarget
from dubito.estimators.base import fitted_of
from dubito.report.scores import class_scores, score


@pytest.mark.parametrize("classes", [2, 4])
def test_class_scores_match_scikit_learn(classes):
    rng = np.random.default_rng(0)
    probabilities, y = rng.dirichlet(np.ones(classes), 50), rng.integers(classes, size=50)
    found = class_scores(ClassTarget.of(y)[0], probabilities, y)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, probabilities))
    assert found["accuracy"] == metrics.accuracy_score(y, probabilities.argmax(axis=1))


def test_rows_without_a_target_are_not_scored(regressor, houses):
    inputs, price = houses
    with pytest.warns(UserWarning, match="10 rows with no target"):
        found = score(fitted_of(regressor), inputs, price.where(price.index >= 10))
    assert found["rows"] == 150
    expected = metrics.root_mean_squared_error(price[10:], regressor.predict(inputs[10:]))
    assert found["rmse"] == pytest.approx(expected)


def test_the_training_table_is_recognised(regressor, houses):
    assert fitted_of(regressor).observe(houses[0][::-1], houses[1][::-1]).seen
    assert not fitted_of(regressor).observe(houses[0][::-1], houses[1]).seen
