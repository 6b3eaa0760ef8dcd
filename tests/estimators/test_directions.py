"""`monotonic_cst`: no draw may break a direction, wherever it is asked."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import dubito
from dubito import BNNClassifier, BNNRegressor, likelihoods
from dubito.fitting.fit import encode

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Extrapolation")
QUICK = {"monotonic_cst": {"age": 1, "bonus": -1}, "effort": "quick", "random_state": 0}


def policies(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    age, bonus = rng.lognormal(0, 0.7, rows), rng.normal(size=rows)
    X = pd.DataFrame({"age": age, "bonus": bonus, "wealth": age + rng.normal(0, 0.3, rows)})
    X["zone"] = rng.choice(["north", "south"], rows)
    mean = np.log(age) * np.where(X["zone"] == "north", 2, 0.5) - np.tanh(2 * bonus)
    return X, mean + 0.3 * rng.normal(size=rows), mean


def draws_along(model, name, others):
    """(draws, values), with all else held."""
    grid = np.sinh(np.linspace(-5, 5, 41))
    found = model.predict_distribution(pd.DataFrame(others | {name: grid}))
    if isinstance(model, BNNRegressor):
        return found.function_draws()
    return found.probability_draws()[..., 1]


def assert_keeps_to_them(model, others):
    for name, sign in QUICK["monotonic_cst"].items():
        draws = draws_along(model, name, others)
        assert np.min(sign * np.diff(draws)) >= -1e-9 * np.abs(draws).max()


USUAL = {"age": 1.0, "bonus": 0.0, "wealth": np.nan, "zone": "north"}


@pytest.fixture(scope="module")
def fitted():
    return BNNRegressor(**QUICK).fit(*policies()[:2])


@given(
    st.fixed_dictionaries(
        dict.fromkeys(["age", "bonus", "wealth"], st.floats(-50, 50) | st.just(np.nan))
        | {"zone": st.sampled_from(["north", "south", None])}
    )
)
def test_no_draw_breaks_a_direction_inside_or_beyond_the_data(fitted, others):
    assert_keeps_to_them(fitted, others)


def test_other_inputs_still_interact_and_the_error_is_small(fitted):
    X, _, mean = policies(1000, seed=1)
    assert np.std(fitted.predict(X) - mean) < 0.15
    older = [
        fitted.contrast(USUAL | {"age": 2.0, "zone": own}, USUAL | {"age": 0.5, "zone": own})
        for own in ("north", "south")
    ]
    assert older[0]["mean"].item() > 2.5 * older[1]["mean"].item()
    assert not fitted.diagnostics_.misfits


def test_it_survives_a_file_and_an_update_that_pulls_the_other_way(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    loaded, (X, y, _) = dubito.load(tmp_path / "m"), policies(seed=2)
    assert loaded.monotonic_cst == QUICK["monotonic_cst"]
    with pytest.warns(ConvergenceWarning):
        loaded.update(X, -y)
    assert_keeps_to_them(loaded, USUAL)


def test_data_that_contradict_a_direction_are_reported(fitted):
    X, y, _ = policies()
    with pytest.warns(ConvergenceWarning, match="contradict.*fall with 'bonus'"):
        model = clone(fitted).fit(X.assign(bonus=-X["bonus"]), y)
    assert "contradict" in str(model.diagnostics_)
    assert "'age'" not in str(model.diagnostics_)


@pytest.mark.parametrize(
    "likelihood",
    [likelihoods.Inflated(), likelihoods.Clipped(), likelihoods.NormalMixture(), "poisson"],
)
def test_the_prior_keeps_to_them_where_the_mean_has_several_parts(likelihood):
    X, y, _ = policies()
    X = pd.DataFrame(USUAL | {"wealth": 1.0, "age": np.sort(X["age"])}).assign(zone="north")
    model = BNNRegressor(likelihood=likelihood, monotonic_cst=[1, 0, 0, 0], random_state=0)
    draws = model.prior_predictive(X, np.round(np.maximum(y, 0))).function_draws()
    assert np.min(np.diff(draws)) >= -1e-9 * np.abs(draws).max()
    assert np.median(np.ptp(draws, axis=1)) > 0.05


@pytest.mark.slow
def test_classes_and_their_order():
    X, y, _ = policies()
    assert_keeps_to_them(BNNClassifier(**QUICK).fit(X, y > 0), USUAL)
    model = BNNClassifier(**QUICK).fit(X, pd.qcut(y, 3, ["low", "fair", "high"]))
    found = model.predict_distribution(pd.DataFrame(USUAL | {"age": np.linspace(0, 20, 50)}))
    low, high = (
        found.probability_draws()[..., list(model.classes_).index(k)] for k in ("low", "high")
    )
    assert np.diff(low).max() <= 1e-12
    assert np.diff(high).min() >= -1e-12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monotonic_cst": {"zone": 1}}, "Only an input number"),
        ({"monotonic_cst": {"agee": 1}}, "Did you mean"),
        ({"monotonic_cst": {"age": 2}}, "1, -1 or 0"),
        ({"monotonic_cst": [1, 0]}, "lists 2 directions"),
        ({"monotonic_cst": "age"}, "must map columns"),
        ({"activation": "relu"}, "needs the activation 'tanh'"),
        ({"hidden": "adaptive"}, "fixed widths"),
    ],
)
def test_what_cannot_hold_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        BNNRegressor(**QUICK | arguments).fit(*policies()[:2])


def test_a_series_of_directions_goes_by_its_names():
    model = BNNRegressor(monotonic_cst=pd.Series({"zone": 0, "wealth": 0, "bonus": -1, "age": 1}))
    table = encode(model._config(), model._targets, *policies()[:2], None)
    assert [own.direction for own in table.schema.columns[:3]] == [1, -1, 0]


def test_of_two_ordered_classes_a_direction_concerns_the_higher():
    age, noise = np.random.default_rng(0).logistic(size=(2, 300))
    y = pd.Categorical(np.where(age + noise > 0, "high", "low"), ["low", "high"], ordered=True)
    model = BNNClassifier(monotonic_cst=[1], effort="quick", random_state=0).fit(age[:, None], y)
    young, old = model.predict_proba([[-3], [3]])[:, list(model.classes_).index("high")]
    assert young < 0.15
    assert old > 0.85
