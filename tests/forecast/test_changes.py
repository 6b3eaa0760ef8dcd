"""Forecasts after real changes: new levels, peaks, growth, and series that start, stop or lag."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dubito
from dubito import BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.fitting.fit import encode
from dubito.forecast.terms import level_shifts

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")


def seeds(count):
    return [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, count))]


def fit(x, y, **arguments):
    model = BNNRegressor(random_state=0, **arguments).fit(x, y)
    assert model.diagnostics_.ok
    return model


def dated(y, freq):
    return pd.DataFrame({"t": pd.date_range("2018", periods=len(y), freq=freq)}), y


@pytest.mark.parametrize("seed", seeds(3))
@pytest.mark.parametrize("level", [200, pytest.param(50, marks=pytest.mark.slow)])
def test_a_run_of_surprising_rows_moves_the_level(level, seed):
    y = np.append(np.full(195, 100), [level] * 5) + np.random.default_rng(seed).normal(0, 3, 200)
    found = fit(*dated(y, "D")).forecast(1).iloc[0]
    assert found["mean"] == pytest.approx(level, abs=8)
    assert 2 < found["sd"] < 20


@pytest.mark.parametrize("seed", seeds(3))
def test_one_surprising_row_does_not(seed):
    y = np.random.default_rng(seed).normal(100, 3, 200)
    y[-3] = 140
    assert fit(*dated(y, "D")).forecast(1)["mean"].item() == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("size", "run", "count"), [(12, 2, 1), (12, 40, 1), (12, 1, 0), (12, 60, 0), (3, 10, 0)]
)
def test_a_step_is_proposed_only_for_a_large_and_recent_run(size, run, count):
    y = np.random.default_rng(0).normal(size=200) + size * (np.arange(200) >= 200 - run)
    table = encode((model := BNNRegressor())._config(), model._targets, *dated(y, "D"), None)
    found = [
        start for own in level_shifts(table.time_index, table.x, table.y) for start in own.starts
    ]
    assert found == [(pytest.approx(table.time_index.end - run + 0.5, abs=0.01), 0)] * count


def test_an_update_follows_a_run_but_not_one_row():
    x, y = dated(np.random.default_rng(0).normal(100, 3, 205), "D")
    model = fit(x[:200], y[:200])
    passing = copy.deepcopy(model).update(x[200:], y[200:] + 40 * (np.arange(5) == 1))
    assert passing.forecast(1)["mean"].item() == pytest.approx(100, abs=5)
    assert model.update(x[200:201], y[200:201] + 100).forecast(1)["mean"].item() < 120
    found = model.update(x[201:], y[201:] + 100).forecast(1)
    assert not fitted_of(model).posterior.state_space.recent.cells[0].values.size  # it keeps no row
    assert found["mean"].item() == pytest.approx(200, abs=8)
    assert found["sd"].item() < 10


@pytest.mark.slow
def test_updates_of_one_row_follow_a_shift_and_discount_a_slipped_decimal_point():
    x, y = dated(np.random.default_rng(0).normal(100, 1, 204), "D")
    model = fit(x[:200], y[:200])
    with pytest.warns(UserWarning, match="discounted as an error"):
        slipped = copy.deepcopy(model).update(x[200:202], y[200:202] * [1, 10])
    assert slipped.forecast(1)["mean"].item() == pytest.approx(100, abs=2)
    for row in range(200, 204):
        model.update(x[row : row + 1], y[row : row + 1] + 200)
    assert model.forecast(1)["mean"].item() == pytest.approx(300, abs=15)


@pytest.mark.parametrize("seed", seeds(8))
def test_a_yearly_peak_is_no_noise(seed):
    y = 100 + 40 * (np.arange(60) % 12 == 11) + np.random.default_rng(seed).normal(0, 2, 60)
    found = fit(*dated(y, "MS")).forecast(12).iloc[-1]
    assert found["mean"] == pytest.approx(140, abs=4)
    assert found["upper"] - found["lower"] < 20


@pytest.mark.parametrize("seed", seeds(3))
def test_steady_growth_goes_on(seed):
    truth = 100 * 1.08 ** np.arange(60)
    y = truth[:48] * np.random.default_rng(seed).lognormal(0, 0.03, 48)
    found = fit(*dated(y, "MS")).forecast(12).iloc[-1]
    assert found["mean"] == pytest.approx(truth[-1], rel=0.1)
    assert found["lower"] < truth[-1] < found["upper"]


@pytest.mark.parametrize("seed", seeds(6))
def test_recent_customers_who_have_not_left_yet_are_no_trend(seed):
    rng = np.random.default_rng(seed)
    days = np.append(rng.integers(0, 730, 800), rng.integers(730, 830, 2000))
    x = pd.DataFrame({"signup": pd.Timestamp("2021") + pd.to_timedelta(days, "D")})
    x["spend"] = rng.normal(size=len(x))
    stay = rng.weibull(1.2, len(x)) * 350 * np.exp(0.4 * x["spend"].to_numpy())
    seen = x[:800].assign(left=(stay < 730 - days)[:800])
    model = fit(seen, np.minimum(stay, 730 - days)[:800], roles={"event": "left"})
    found = model.predict_distribution(x[800:])
    assert 0.86 < np.mean(np.abs(found.cdf(stay[800:]) - 0.5) < 0.45) < 0.95
    assert found.cdf(90).mean() == pytest.approx(np.mean(stay[800:] < 90), abs=0.06)


def test_two_targets_of_different_families_are_forecast_and_updated():
    rng = np.random.default_rng(0)
    y = np.column_stack([rng.normal(0, 1, 105), rng.poisson(np.repeat([3, 60], [100, 5]))])
    x = dated(y, "D")[0]
    model = BNNRegressor(effort="quick", random_state=0).fit(x[:100], y[:100])
    later = pd.DataFrame({"t": [x["t"].max() + pd.Timedelta(days=1)]})
    np.testing.assert_allclose(model.predict(later)[0], [0, 3], atol=1)
    found = model.update(x[100:], y[100:]).predict(later)[0]
    assert found[0] == pytest.approx(0, abs=1)
    assert found[1] == pytest.approx(60, rel=0.2)


def shops(months, levels, seed=0, first=0):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2020", periods=first + months, freq="MS")[first:]
    x = pd.MultiIndex.from_product([dates, levels], names=["month", "shop"]).to_frame(index=False)
    return x, x["shop"].map(levels) * rng.lognormal(0, 0.04, len(x))


SEVEN = dict(zip("abcdefg", np.geomspace(10, 1000, 7), strict=True))


@pytest.fixture(scope="module")
def chain():
    return fit(*shops(36, SEVEN))


@pytest.mark.parametrize("first", [36, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("level", [4950, pytest.param(2, marks=pytest.mark.slow)])
def test_a_new_series_is_not_capped_by_the_others(chain, first, level):
    found = copy.deepcopy(chain).update(*shops(6, {"new": level}, 1, first)).forecast(1)
    found = found.set_index("shop")["mean"]
    assert found["new"] == pytest.approx(level, rel=0.07)
    np.testing.assert_allclose(found[list(SEVEN)], list(SEVEN.values()), rtol=0.07)


@pytest.mark.parametrize("seed", seeds(3))
def test_a_series_of_one_row_is_forecast_near_that_row(seed):
    (x, y), new = shops(36, SEVEN, seed), shops(1, {"new": 4231}, 1, 35)
    is_open = (x["shop"] != "c") | (x["month"] < "2022")
    model = fit(pd.concat([x[is_open], new[0]]), np.append(y[is_open], new[1]))
    found = model.forecast(1).set_index("shop")
    assert found.loc["new", "mean"] == pytest.approx(4231, rel=0.25)
    assert found.loc["new", "lower"] < 4231 < found.loc["new", "upper"]
    assert found.loc["c", "mean"] == pytest.approx(SEVEN["c"], rel=0.1)


def test_a_date_far_beyond_an_updates_others_is_named_and_does_not_move_the_origin(chain):
    model, (x, y) = copy.deepcopy(chain), shops(1, SEVEN, 1, 36)
    x.loc[3, "month"] = pd.Timestamp("2033-01-01")
    with pytest.warns(UserWarning, match="row 4.*long after"):
        model.update(x, y)
    model.update(*shops(10, SEVEN, 2, 37))
    assert (model.forecast(1)["month"] == "2023-12-01").all()


@pytest.mark.slow
def test_the_order_in_which_series_arrive_does_not_matter(tmp_path):
    x, y = shops(42, {"a": 100, "b": 60, "c": 140})
    walks = np.random.default_rng(1).normal(0, 0.03, (42, 4)).cumsum(axis=0)
    y *= np.exp(walks[:, :1] + walks[:, 1:]).ravel()
    together = fit(x[:108], y[:108])
    apart = copy.deepcopy(together)
    for _, own in x[108:].groupby("shop"):
        apart.update(own, y[own.index]).save(tmp_path / "m")
        apart = dubito.load(tmp_path / "m")
    together.update(x[108:], y[108:])
    found, expected, refit = (own.forecast(1) for own in (apart, together, fit(x, y)))
    assert np.all(np.abs(found["mean"] - expected["mean"]) < 0.15 * expected["sd"])
    assert np.all(np.abs(found["mean"] - refit["mean"]) < 0.5 * refit["sd"])


@pytest.mark.parametrize(
    ("first_rows", "nats"), [(832, 0.25), (640, 0.4)], ids=["fitted", "updated"]
)
def test_a_forecast_keeps_two_modes_as_sharp_as_they_were(first_rows, nats):
    rng = np.random.default_rng(1)
    weeks = pd.date_range("2021", periods=110, freq="W")
    x = pd.MultiIndex.from_product([weeks, list("abcdefgh")], names=["week", "item"]).to_frame(
        False
    )
    level = np.arange(len(x)) // 8 / 50 + np.tile(rng.normal(10, 1, 8), 110)
    y = level + np.where(rng.random(len(x)) < 0.6, -2, 3) + rng.normal(0, 0.4, len(x))
    truth = 0.6 * stats.norm.pdf(y, level - 2, 0.4) + 0.4 * stats.norm.pdf(y, level + 3, 0.4)
    model = fit(x[:first_rows], y[:first_rows])
    if first_rows < 832:
        model.update(x[first_rows:832], y[first_rows:832])
    found = model.predict_distribution(x[-48:]).log_density(y[-48:])
    assert found.mean() > np.log(truth[-48:]).mean() - nats


def intermittent(seed):
    rng = np.random.default_rng(seed)
    weeks = pd.date_range("2021", periods=104, freq="W")
    x = pd.MultiIndex.from_product([weeks, list("abcdefgh")], names=["week", "item"]).to_frame(
        False
    )
    y = (rng.random(len(x)) < 0.2) * rng.poisson(12, len(x))
    y *= np.select(
        [x["item"] == "g", x["item"] == "h"], [x["week"] < "2022", x["week"] > "2022"], 1
    )
    return x, y


@pytest.mark.parametrize(("time", "family"), [("week", "negative_binomial"), (None, "mixture")])
def test_counts_in_time_get_no_mixture(time, family):
    config = BNNRegressor(roles={"time": time})._config()
    table = encode(config, BNNRegressor._targets, *intermittent(4), None)
    assert family in config.choice_for(table).likelihood.text()


@pytest.mark.parametrize("seed", seeds(3))
def test_intermittent_counts_keep_their_mean_beside_items_that_stop_or_start(seed):
    found = fit(*intermittent(seed)).forecast(1).set_index("item")
    steady = found.loc[list("abcdef")]
    assert steady["mean"].between(1.4, 3.8).all()
    assert steady["upper"].between(10, 18).all()
    assert found.loc["g", "mean"] < 0.7 * steady["mean"].min()
