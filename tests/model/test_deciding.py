import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special
from sklearn import metrics

import dubito
from dubito.estimators.base import fitted_of
from dubito.report.page import write_report
from dubito.report.scores import score


def table(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, np.where(rng.random(rows) < special.expit(1.5 * x[:, 0] - 3 + shift), "yes", "no")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("deciding") / "model"
    dubito.BNNClassifier(effort="quick", random_state=0).fit(*table(500, 0)).save(path)
    return path


def test_a_decision_has_the_least_expected_cost(saved):
    model, (x, _) = dubito.load(saved), table(500, 1)
    chance = model.predict_proba(x)[:, 1]
    np.testing.assert_array_equal(model.decide(x, {"yes": 9}) == "yes", chance > 0.1)
    np.testing.assert_array_equal(model.decide(x, {}), model.predict(x))
    with pytest.raises(ValueError, match="Unknown class 'maybe'"):
        model.decide(x, {"maybe": 2})
    with pytest.raises(ValueError, match="0 or more"):
        model.decide(x, {"yes": -1})


def test_sets_cover_as_promised_although_the_model_is_off(saved, tmp_path):
    model, (x, y) = dubito.load(saved), table(20_000, 1, shift=2)
    truth = y[:, None] == model.classes_
    assert model.predict_set(x, 0.8)[truth][y == "yes"].mean() < 0.7
    with pytest.raises(ValueError, match="Calibrate the model first"):
        model.predict_set(x, per_class=True)
    model.calibrate(*table(5000, 2, shift=2)).save(tmp_path / "model")
    model = dubito.load(tmp_path / "model")
    assert model.predict_set(x)[truth].mean() == pytest.approx(0.9, abs=0.015)
    by_class = np.sum(model.predict_set(x, 0.8, per_class=True) & truth, axis=0) / truth.sum(axis=0)
    np.testing.assert_allclose(by_class, 0.8, atol=0.025)


def test_a_class_with_too_few_rows_is_in_every_set(saved):
    x, y = table(40, 3)
    with pytest.warns(UserWarning, match="needs 9 calibration rows of each class.*'yes'"):
        sets = dubito.load(saved).calibrate(x, y).predict_set(x, per_class=True)
    assert sets[:, 1].all()
    assert sets[y == "no", 0].sum() == np.ceil(0.9 * (np.sum(y == "no") + 1))


def test_scores_and_the_report_see_a_rare_class(saved, tmp_path):
    model, (x, y) = dubito.load(saved), table(800, 1)
    scores, chance = score(fitted_of(model), x, y), model.predict_proba(x)[:, 1]
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, chance))
    assert scores["average_precision"] == metrics.average_precision_score(y == "yes", chance)
    write_report(tmp_path / "page", model, pd.DataFrame(x, columns=["x0", "x1"]), y, 0.9)
    missed = np.sum((y == "yes") & (chance < 0.5))
    assert f"misses {missed} of the {np.sum(y == 'yes')} rows" in (tmp_path / "page").read_text(
        "utf-8"
    )
    precision, recall, _ = dubito.plots.thresholds(model, x, y, ax=Figure().subplots()).lines
    flagged = chance >= precision.get_xdata()[99] - 1e-12
    assert precision.get_ydata()[99] == pytest.approx(metrics.precision_score(y == "yes", flagged))
    assert recall.get_ydata()[99] == pytest.approx(metrics.recall_score(y == "yes", flagged))
