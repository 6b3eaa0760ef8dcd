"""Tables as they come in Python."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from dubito import BNNClassifier, BNNRegressor
from dubito.data.targets import ClassTarget

QUICK = {"effort": "quick", "random_state": 0}


def width(model, inputs):
    return np.diff(model.predict_interval(inputs)).mean()


def small(rows=30):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, size=(rows, 2))
    return x, x[:, 0] + rng.normal(0, 0.2, rows)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"zone": "category"}),
        lambda frame: frame.astype(str),
        lambda frame: pytest.importorskip("polars").from_pandas(frame),
    ],
)
def test_every_container_gives_the_same_model(regressor, houses, convert):
    inputs, price = houses
    model = clone(regressor).fit(convert(inputs), price.tolist())
    np.testing.assert_allclose(model.predict(convert(inputs)), regressor.predict(inputs))


def test_missing_inputs_and_unseen_categories_widen_the_interval(regressor, houses):
    inputs = houses[0].dropna()
    usual = width(regressor, inputs)
    assert width(regressor, inputs.assign(age=np.nan)) > 1.2 * usual  # often missing in training
    assert width(regressor, inputs.assign(area=None)) > 3 * usual  # never missing in training
    with pytest.warns(UserWarning, match="not seen in training.*'west'"):
        assert width(regressor, inputs.assign(zone="west")) > 1.5 * usual


def test_rows_without_a_target_or_weight_do_not_count(regressor, houses):
    inputs, price = houses
    more = pd.concat([inputs, inputs[:3].assign(area=1e4)])
    with pytest.warns(UserWarning, match="3 rows with no target"):
        unlabelled = clone(regressor).fit(more, [*price, None, None, np.nan])
    weightless = clone(regressor).fit(more, [*price, 0, 0, 0], [1] * 160 + [0] * 3)
    for model in (unlabelled, weightless):
        np.testing.assert_array_equal(model.predict(inputs), regressor.predict(inputs))


def test_one_wild_target_does_not_ruin_the_fit(regressor, houses):
    inputs, price = houses
    with pytest.warns(UserWarning, match="1e\\+06 in row 4"):
        model = clone(regressor).fit(inputs, price.mask(price.index == 3, 1e6))
    assert width(model, inputs) < 1.2 * width(regressor, inputs)


def test_several_targets_each_in_its_own_units():
    x, y = small()
    other = x[:, 0] + np.random.default_rng(1).normal(0, 0.2, len(x))
    targets = pd.DataFrame({"small": 1e-12 * y, "large": 1e12 - 1e9 * other})
    targets.loc[0, "small"] = np.nan
    model = BNNRegressor(**QUICK).fit(x, targets)
    found = model.predict_distribution(x)
    assert found.quantile([0.1, 0.5, 0.9]).shape == (30, 2, 3)
    assert model.predict_interval(x).shape == (30, 2, 2)
    assert found.sample(4).shape == (4, 30, 2)
    assert found.function_draws().shape == (100, 30, 2)
    assert found.crps(targets.fillna(0)).shape == (30, 2)
    np.testing.assert_allclose(found.noise_std.mean(axis=0), [0.2e-12, 0.2e9], rtol=0.5)


@pytest.mark.parametrize("value", [0.0, 7.0])
def test_a_constant_target(value):
    x, _ = small()
    interval = BNNRegressor(**QUICK).fit(x, np.full(30, value)).predict_interval(x)
    np.testing.assert_allclose(interval, value, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_constant_and_empty_columns_are_harmless_when_filled_later():
    x, y = small()
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(same=1, empty=np.nan)
    with pytest.warns(UserWarning, match="'empty' as empty"):
        model = BNNRegressor(**QUICK).fit(frame, y)
    np.testing.assert_array_equal(
        model.predict(frame.assign(same=5, empty="x")), model.predict(frame)
    )


def test_three_rows_give_wide_intervals():
    x, y = small(3)
    assert np.ptp(y) < width(BNNRegressor(**QUICK).fit(x, y), x) * 3 < 30 * np.ptp(y)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(330, 100))
    y = 3 * x[:, 0] + rng.normal(0, 0.3, 330)
    lower, upper = BNNRegressor(**QUICK).fit(x[:30], y[:30]).predict_interval(x[30:]).T
    assert np.mean((lower < y[30:]) & (y[30:] < upper)) > 0.8


def test_separable_classes_and_a_class_with_one_row():
    x, _ = small()
    labels = np.where(x.sum(axis=1) > 0, 10, -5)
    labels[0] = 99
    model = BNNClassifier(**QUICK).fit(x, labels)
    assert model.classes_.tolist() == [-5, 10, 99]
    assert model.score(x, labels) > 0.9
    assert model.predict_proba(x).min() > 0


def test_infinities_and_one_class_name_the_column(regressor, houses):
    inputs, price = houses
    infinite = inputs.assign(age=np.where(inputs.index == 4, np.inf, 1.0))
    for call in (
        lambda: clone(regressor).fit(infinite, price),
        lambda: regressor.predict(infinite),
    ):
        with pytest.raises(ValueError, match="'age' holds infinity: inf in row 5"):
            call()
    with pytest.raises(ValueError, match="'price' holds infinity"):
        clone(regressor).fit(inputs, price / 0)
    with pytest.raises(ValueError, match="'sold' has only one class"):
        BNNClassifier().fit(inputs, pd.Series("yes", inputs.index, name="sold"))
    with pytest.raises(ValueError, match="Too many classes"):
        BNNClassifier().fit(np.ones((600, 1)), np.arange(600))


def test_labels_that_differ_in_spaces_are_one_class():
    described, (values, *_) = ClassTarget.of(["no", "yes", "yes ", ""])
    assert described.classes.tolist() == ["no", "yes"]
    np.testing.assert_array_equal(values, [[0, 1, 1, np.nan]])
