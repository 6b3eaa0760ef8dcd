"""What users count on from the defaults. The tables share shapes, and so compiled code."""

import numpy as np
import pytest
from helpers import make_houses
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from dubito import BNNClassifier, BNNRegressor


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def fit(x, y, **arguments):
    return BNNRegressor(random_state=0, **arguments).fit(x[:190], y[:190])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_intervals_hold_on_a_mixed_table(regressor):
    inputs, price = make_houses(1000, seed=1)
    lower, upper = regressor.predict_interval(inputs).T
    assert 0.85 < np.mean((lower < price) & (price < upper)) < 0.96
    assert regressor.score(inputs, price) > 0.95
    inner = regressor.predict_interval(inputs, of="mean")
    assert np.all((lower < inner[:, 0]) & (inner[:, 1] < upper))
    assert regressor.diagnostics_.ok


def test_it_matches_the_linear_model_on_a_linear_truth(rng):
    x = rng.normal(size=(2000, 5))
    y = x @ [1, -0.5, 0.3, 0.2, 0] + rng.normal(size=2000)
    linear = LinearRegression().fit(x[:190], y[:190])
    assert rmse(fit(x, y).predict(x[190:]), y[190:]) < 1.01 * rmse(linear.predict(x[190:]), y[190:])


def test_it_matches_the_mean_on_pure_noise(rng):
    x, y = rng.normal(size=(2000, 5)), rng.normal(size=2000)
    assert rmse(fit(x, y).predict(x[190:]), y[190:]) < 1.01 * rmse(y[:190].mean(), y[190:])


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_repeated_ratings_do_not_collapse_the_noise(rng):
    x = rng.normal(size=(2000, 5))
    y = np.clip(np.round(3 + x[:, 0] + rng.normal(0, 0.6, 2000)), 1, 5)
    x[:190], y[:190] = np.tile(x[:38], (5, 1)), np.tile(y[:38], 5)
    with pytest.warns(UserWarning, match="152 rows of 190 repeat others"):
        found = fit(x, y, likelihood="heteroscedastic").predict_distribution(x[190:])
    assert found.noise_std.min() > 0.28
    assert found.log_density(y[190:]).min() > -12


def test_noise_follows_the_input_and_doubt_grows_away_from_the_data(rng):
    x = rng.uniform(-2, 2, size=(190, 1))
    y = np.sin(2 * x[:, 0]) + np.where(x[:, 0] < 0, 0.05, 0.5) * rng.normal(size=190)
    model = fit(x, y)
    quiet, loud = np.diff(model.predict_interval([[-1.0], [1.0]])).ravel()
    assert loud > 4 * quiet
    with pytest.warns(UserWarning, match="far outside"):
        near, far, farther = model.predict_distribution([[-1.0], [-4.0], [-12.0]]).model_std
    assert 5 * near < far < farther


def test_units_change_nothing_else(regressor, houses):
    inputs, price = houses
    other = inputs.assign(area=inputs["area"] * 1.0764e-6, age=inputs["age"] * 1.8 + 32)
    refit = clone(regressor).fit(other, price * 1e9)
    expected = regressor.predict_interval(inputs) * 1e9
    np.testing.assert_allclose(refit.predict_interval(other), expected, rtol=1e-6)


def test_a_starved_fit_warns(regressor, houses):
    with pytest.warns(ConvergenceWarning, match="Too few draws"):
        model = clone(regressor).set_params(draws=6).fit(*houses)
    assert not model.diagnostics_.ok


def test_the_output_bound_is_in_the_targets_units(houses):
    with pytest.warns(ConvergenceWarning, match="predictions average.*output bound"):
        model = BNNRegressor((4,), output_bound=250, effort="quick", random_state=0).fit(*houses)
    assert model.predict_distribution(houses[0]).function_draws().max() == pytest.approx(250)


def test_the_classifier_learns_labels(classifier):
    inputs, price = make_houses(500, seed=1)
    assert list(classifier.classes_) == ["cheap", "dear", "fair"]
    np.testing.assert_allclose(classifier.predict_proba(inputs).sum(axis=1), 1)
    assert np.mean(classifier.predict(inputs[price > 280]) == "dear") > 0.95
    assert np.mean(classifier.predict(inputs[price < 120]) == "cheap") > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"effort": "fast"}, "Choose from 'quick'"),
        ({"hidden": 32}, "tuple of widths"),
        ({"hidden": (8, 0)}, "at least 1"),
        ({"negative_slope": 1}, "below 1"),
        ({"activation": "gelu"}, "Unknown activation"),
        ({"likelihood": "bernoulli"}, "BNNClassifier"),
        ({"chains": 0}, "chains"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"output_bound": -1}, "output_bound"),
    ],
)
def test_bad_arguments_are_named(houses, arguments, message):
    with pytest.raises(ValueError, match=message):
        BNNRegressor(**arguments).fit(*houses)


def test_fine_structure_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (400, 1))
    truth = np.sin(20 * x[:, 0])
    model = BNNRegressor(random_state=0).fit(x, truth + 0.1 * rng.normal(size=400))
    assert np.sqrt(np.mean((model.predict(x) - truth) ** 2)) < 0.08


@pytest.mark.filterwarnings("ignore:The inputs give the target away")
@pytest.mark.parametrize(("seed", "column"), [(1, 0), (0, 1), (2, 1)])
def test_no_chain_is_thrown_off_by_classes_that_are_separable(seed, column):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 5))
    X[:, 1] = rng.integers(2, size=1500)
    y = X[:, 0] > 1 if column == 0 else X[:, 1] > 0
    model = BNNClassifier(random_state=0).fit(X, y)
    assert model.diagnostics_.ok
    assert np.median(np.abs(model.predict_proba(X)[:, 1] - y)) < 0.002
