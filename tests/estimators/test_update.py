import copy

import helpers
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import dubito
from dubito import BNNRegressor


def test_a_linear_model_updates_to_the_posterior_of_all_rows(tmp_path):
    x, y, new = helpers.linear_problem(rows=60)
    model = BNNRegressor((), prior="gaussian", likelihood="gaussian:scale=0.5", standardize=False)
    model.set_params(chains=2, draws=1000, random_state=0).fit(x[:30], y[:30]).save(tmp_path / "m")
    model = dubito.load(tmp_path / "m").update(x[30:], y[30:])
    helpers.assert_agrees(model, new, helpers.linear_posterior(x, y, new, 1, 0.5))
    for seen in (slice(30), slice(30, 60)):
        with pytest.raises(ValueError, match="was fitted on"):
            model.calibrate(x[seen], y[seen])


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [1, 3])
def test_half_the_range_and_then_the_other_is_close_to_a_refit(inputs):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1400, inputs))
    y = np.sin(2 * x[:, 0]) + 0.1 * x[:, 0] * x[:, -1] + rng.normal(0, 0.15, 1400)
    left, right = (np.flatnonzero(side[:400]) for side in (x[:, 0] < 0, x[:, 0] >= 0))
    refit = BNNRegressor(random_state=0).fit(x[:400], y[:400])
    updated = clone(refit).fit(x[left], y[left]).update(x[right], y[right])
    found, best = (
        m.predict_distribution(x[400:]).log_density(y[400:]).mean() for m in (updated, refit)
    )
    assert found > best - 0.15


def test_an_update_cannot_add_a_class(classifier, houses):
    with pytest.raises(ValueError, match="cannot add a class"):
        classifier.update(houses[0][:2], ["cheap", "priceless"])


def sites(rng, rows, among):
    x = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    site = rng.choice(among, rows)
    y = np.sin(x["a"]) + np.where(site == 99, 5, np.cos(site)) + 0.3 * rng.normal(size=rows)
    return x.assign(site=[f"site {own}" for own in site]), y.to_numpy()


def error_and_width(model, x, y):
    return np.sqrt(np.mean((model.predict(x) - y) ** 2)), np.diff(model.predict_interval(x)).mean()


@pytest.mark.parametrize(
    "count", [3, pytest.param(12, marks=pytest.mark.slow)], ids=["indicators", "entries"]
)
def test_a_new_site_is_learned_and_the_old_ones_stay(count, tmp_path):
    rng = np.random.default_rng(0)
    model = BNNRegressor(draws=20, random_state=0).fit(*sites(rng, 400, range(count)))
    old, new = sites(rng, 1000, range(count)), sites(rng, 1000, [99])
    before = error_and_width(model, *old)
    model.update(*sites(rng, 60, [99])).save(tmp_path / "m")
    model = dubito.load(tmp_path / "m")
    np.testing.assert_allclose(error_and_width(model, *old), before, rtol=0.04)
    assert error_and_width(model, *new)[0] < 0.38


def test_small_updates_lose_nothing_and_keep_a_calibration():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1)) + 0.4 * rng.normal(size=(1500, 5))
    y = np.sin(3 * (x[:, 0] - x[:, 1])) + x[:, 2] + 0.1 * rng.normal(size=1500)
    model = BNNRegressor(effort="quick", draws=20, random_state=0).fit(x[:400], y[:400])
    before = error_and_width(model.calibrate(x[420:500], y[420:500]), x[500:], y[500:])
    for rows in np.arange(400, 420).reshape(4, 5):
        with pytest.warns(UserWarning, match="calibration was made before this update"):
            model.update(x[rows], y[rows])
    assert model._fitted.conformal_scores is not None
    assert np.all(np.divide(error_and_width(model, x[500:], y[500:]), before) < 1.03)


@pytest.mark.slow
def test_an_update_discounts_a_typing_error_and_tells_of_noisier_rows():
    rng = np.random.default_rng(0)
    model = BNNRegressor(draws=20, random_state=0).fit(*sites(rng, 400, range(3)))
    x, y = sites(rng, 60, range(3))
    y = np.append(1e4, y[1:] + rng.normal(size=59))
    with pytest.warns(UserWarning, match="discounted|cover only") as said:
        model.update(x, y)
    assert len(said) == 2
    assert model.diagnostics_.strays == [0]
    assert not model.diagnostics_.ok
    assert error_and_width(model, *sites(rng, 1000, range(3)))[0] < 0.36


def test_calibration_is_not_fooled_by_training_rows(regressor, houses):
    model, (x, y), (new_x, new_y) = copy.deepcopy(regressor), houses, helpers.make_houses(seed=1)
    with pytest.raises(ValueError, match="fitted on most of these rows"):
        model.calibrate(x[1:], y[1:])
    with pytest.warns(UserWarning, match="fitted on some of these rows"):
        model.calibrate(pd.concat([x[:70], new_x]), pd.concat([y[:70], new_y]))
    assert 120 < len(model._fitted.conformal_scores) <= 160


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The weights were taken as frequencies")
def test_more_counts_for_a_table_of_frequencies_count_in_full():
    dose, dead = np.repeat([[1.0], [2], [4], [8]], 2, 0), np.tile([1, 0], 4)
    model = dubito.BNNClassifier(effort="quick", draws=20, random_state=0)
    model.fit(dose, dead, [10, 190, 40, 160, 120, 80, 190, 10])
    model.update(dose, dead, [10, 190, 80, 120, 120, 80, 190, 10]).update([[4.0]], [1], [400])
    np.testing.assert_allclose(model.predict_proba([[2.0], [4.0]])[:, 1], [0.3, 0.8], atol=0.04)


def test_a_linear_update_may_lack_a_target():
    x, y, new = helpers.linear_problem(rows=60)
    y = np.column_stack([y, y[::-1]])
    model = BNNRegressor((), likelihood="gaussian", effort="quick", random_state=0).fit(x, y)
    before = model.predict_distribution(new)
    with pytest.warns(UserWarning, match="nothing new"):
        model.update(x, y)
    after = model.update(new[:1], [[before.mean[0, 0], np.nan]]).predict_distribution(new)
    assert np.all(np.abs(after.mean - before.mean) < before.model_std)
    np.testing.assert_allclose(after.model_std, before.model_std, rtol=0.4)
