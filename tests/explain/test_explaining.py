import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses
from scipy import stats

import dubito

pytestmark = pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")


def test_relevance_is_each_columns_share_of_the_spread(regressor, houses):
    table, (inputs, price) = regressor.relevance(), houses
    assert list(table.index) == ["area", "age", "zone"]
    assert np.all((table["lower"] < table["mean"]) & (table["mean"] < table["upper"]))
    parts = [2 * inputs["area"], 0.02 * inputs["age"] ** 2, 60 * (inputs["zone"] == "south")]
    np.testing.assert_allclose(table["mean"], [part.std() / price.std() for part in parts], 0.2)


def test_partial_dependence_recovers_the_effects(regressor, classifier, houses):
    curve = regressor.partial_dependence(houses[0], "area")
    assert np.polyfit(curve["value"], curve["mean"], 1)[0] == pytest.approx(2, abs=0.1)
    levels = regressor.partial_dependence(houses[0], "zone").set_index("value")["mean"]
    assert levels["south"] - levels["north"] == pytest.approx(60, abs=8)
    chances = classifier.partial_dependence(houses[0], 0).groupby("value")["mean"].sum()
    np.testing.assert_allclose(chances, 1)


def test_leave_one_out_is_harsher_than_the_fit_and_agrees_with_arviz(regressor, houses):
    rows = regressor.leave_one_out(*houses)
    fitted = regressor.predict_distribution(houses[0]).log_density(houses[1])
    assert np.all(rows["log_density"] < fitted)
    assert 0.8 < rows["pit"].between(0.05, 0.95).mean() < 0.97

    arviz = pytest.importorskip("arviz")
    data = regressor.to_arviz(*houses)
    assert data.posterior["function"].shape == (2, 50, 160)
    with pytest.warns(UserWarning, match="Pareto"):
        found = arviz.loo(data, reff=1.0)
    elpd = found.elpd_loo if arviz.__version__.startswith("0.") else found.elpd
    assert elpd == pytest.approx(rows["log_density"].sum(), abs=1.0)


def test_calibration_repairs_coverage_and_keeps_widths_adaptive(regressor, tmp_path):
    inputs, price = make_houses(4000, seed=3)
    price += np.random.default_rng(0).normal(0, 40, 4000)  # far noisier than in training
    copy.deepcopy(regressor).calibrate(inputs[:2000], price[:2000]).save(tmp_path / "model")
    model = dubito.load(tmp_path / "model")
    for level in (0.5, 0.95):
        lower, upper = model.predict_interval(inputs[2000:], level).T
        assert price[2000:].between(lower, upper).mean() == pytest.approx(level, abs=0.03)
    before = np.diff(regressor.predict_interval(inputs[2000:])).ravel()
    assert np.corrcoef((upper - lower)[lower > 0], before[lower > 0])[0, 1] > 0.999


def test_the_conformal_rank_is_exact_and_too_few_rows_are_an_error(regressor, houses):
    inputs, price = make_houses(19, seed=3)
    model = copy.deepcopy(regressor).calibrate(inputs, price)
    lower, upper = model.predict_interval(inputs, 0.8).T
    assert price.between(lower - 1e-9, upper + 1e-9).sum() == 16
    assert np.isfinite(model.predict_interval(inputs, 0.95)).all()
    with pytest.raises(ValueError, match="at least 99 calibration rows"):
        model.predict_interval(inputs, 0.99)
    with pytest.raises(ValueError, match="was fitted on"):
        model.calibrate(*houses)


def test_suggestions_follow_the_goal_and_vary(regressor, classifier):
    inputs, price = make_houses(300, seed=4)
    assert price[regressor.suggest(inputs, 5)].min() > price.quantile(0.85)
    assert price[regressor.suggest(inputs, 5, "minimize")].max() < price.quantile(0.15)
    repeated = pd.concat([inputs] * 5)
    for goal in ("maximize", "learn"):
        assert len(set(regressor.suggest(repeated, 8, goal) % 300)) == 8
    assert sorted(regressor.suggest(inputs.iloc[[0, 0, 1]], 3)) == [0, 1, 2]
    found = regressor.predict_distribution(inputs.dropna())
    assert regressor.suggest(inputs.dropna(), 5, "learn")[0] == np.argmax(
        found.model_std / found.noise_std
    )
    assert len(classifier.suggest(inputs, 3, "learn")) == 3
    with pytest.raises(ValueError, match="Use goal 'learn'"):
        classifier.suggest(inputs)
    with pytest.raises(ValueError, match="only 2 candidates"):
        regressor.suggest(inputs[:2])


def test_many_levels_in_a_plain_network_are_learned_as_a_random_effect_would():
    rng = np.random.default_rng(0)
    shops = rng.integers(300, size=1200)
    y = rng.normal(size=300)[shops] + rng.normal(size=1200)
    x = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "other": rng.normal(size=1200)})
    model = dubito.BNNRegressor((8,), effort="quick", random_state=0).fit(x[:600], y[:600])
    counts, sums = (np.bincount(shops[:600], own, 300)[shops[600:]] for own in (None, y[:600]))
    best = stats.norm(sums / (counts + 1), np.sqrt(1 + 1 / (counts + 1))).logpdf(y[600:]).mean()
    with warnings.catch_warnings(action="ignore"):
        assert model.predict_distribution(x[600:]).log_density(y[600:]).mean() > best - 0.05
