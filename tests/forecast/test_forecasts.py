"""Later rows, as a user meets them."""

import copy

import numpy as np
import pandas as pd
import pytest

import dubito
from benchmarks.later import KINDS, on_simulated
from dubito import BNNClassifier, BNNRegressor
from dubito.fitting.fit import encode

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)
QUICK = {"effort": "quick", "random_state": 0}
PRICE = pd.DataFrame({"price": [0.0]})


def test_a_date_needs_no_role_and_doubt_grows_as_a_random_walks(forecaster, shops):
    found = forecaster.forecast(12, PRICE)
    assert list(found) == ["month", "shop", "mean", "sd", "lower", "upper"]
    assert found["month"].tolist() == list(pd.date_range("2022", periods=12, freq="MS")) * 3
    assert found["shop"].tolist() == sorted("abc" * 12)
    last = shops[0][-3:].eval("sales + 2 * price")
    assert np.abs(found["mean"][::12].to_numpy() - last).max() < 0.8
    ratio = found["sd"] / np.sqrt(1.25 * np.tile(np.arange(1, 13), 3) + 0.09)
    assert ratio.between(0.7, 1.7).all()
    named = BNNRegressor(roles={"time": "month"}, **QUICK)
    named.fit(shops[0].iloc[:, :-1], shops[0]["sales"])
    pd.testing.assert_frame_equal(named.forecast(12, PRICE), found)


def test_paths_hang_together_over_months_and_shops(forecaster, shops):
    later = forecaster.predict_distribution(shops[1].drop(columns="sales"))
    paths = later.sample(4000, 0)
    np.testing.assert_allclose(paths.std(axis=0), later.std, rtol=0.1)
    np.testing.assert_allclose((paths.mean(axis=0) - later.mean) / later.std, 0, atol=0.08)
    related = np.corrcoef(paths.T)  # truly 0.95 with the month before, and 0.8 between shops
    assert related[33, 30] > 0.9
    assert 0.6 < related[[33, 33, 34], [34, 35, 35]].mean() < 0.92


def test_a_row_alone_or_saved_is_answered_alike(forecaster, shops, tmp_path):
    rows = pd.concat(shops).drop(columns="sales")[100:120]
    forecaster.save(tmp_path / "m")
    each = [dubito.load(tmp_path / "m").predict_interval(rows[k : k + 1]) for k in (0, 9, 19)]
    np.testing.assert_allclose(np.vstack(each), forecaster.predict_interval(rows)[[0, 9, 19]])


def test_a_contrast_at_one_time_is_free_of_the_courses_doubt(forecaster, shops):
    rows = shops[1].drop(columns="sales")[-3:]
    found = forecaster.contrast(rows.assign(price=1.0), rows.assign(price=0.0))
    assert np.all((found["lower"] > -2.6) & (found["upper"] < -1.4))


def test_inputs_are_asked_for_by_name_and_matched_by_time_and_group(forecaster, shops):
    with pytest.raises(ValueError, match="needs 'price' for each 'month' from 2022-01-01 to"):
        forecaster.forecast(3)
    future = shops[1].drop(columns="sales")
    found = forecaster.forecast(3, future.sample(frac=1, random_state=0))
    ordered = future[:9].sort_values(["shop", "month"])
    found = found.sort_values(["shop", "month"])
    np.testing.assert_allclose(found["mean"], forecaster.predict(ordered))
    with pytest.raises(ValueError, match="no row for 'month' 2022-02-01 and 'shop' b"):
        forecaster.forecast(3, future.drop(index=112))
    by_index = future[::-1].assign(month=future["month"] + pd.offsets.MonthEnd()).set_index("month")
    same = forecaster.forecast(3, by_index).sort_values(["shop", "month"])
    np.testing.assert_allclose(same["mean"], found["mean"])
    with pytest.raises(ValueError, match="Add 'shop'"):
        forecaster.forecast(3, future.drop(columns="shop"))
    with pytest.raises(ValueError, match="Call them 'month'"):
        forecaster.forecast(3, future[:9].rename(columns={"month": "date"}))
    with pytest.raises(ValueError, match="needs 3 rows"):
        forecaster.forecast(3, pd.DataFrame({"price": [1.0, 2.0]}))


def test_update_moves_the_origin_and_learns_a_new_series(forecaster, shops):
    later = shops[1].assign(sales=shops[1]["sales"] + np.arange(36) / 4)
    opened = later[-18::3].assign(shop="d", sales=later["sales"] - 8)
    new = pd.concat([later, opened])
    model = copy.deepcopy(forecaster).update(new.drop(columns="sales"), new["sales"])
    found = model.forecast(1, PRICE)
    assert (found["month"] == "2023-01-01").all()
    last = pd.concat([later[-3:], opened[-1:]]).eval("sales + 2 * price")
    assert np.abs(found["mean"].to_numpy() - last).max() < 1.5
    assert found["sd"].iloc[-1] < 1.15 * found["sd"].iloc[:-1].max()
    assert found["sd"].max() < 0.6 * forecaster.forecast(13, PRICE)["sd"].max()


def test_a_series_row_may_come_after_the_others(forecaster, shops):
    model, new = copy.deepcopy(forecaster), shops[1][:3].copy()
    new.loc[110, "sales"] += 2.5
    for rows in (new[:2], new[2:]):
        model.update(rows.drop(columns="sales"), rows["sales"])
    last = new.eval("sales + 2 * price").to_numpy()
    assert np.abs(model.forecast(1, PRICE)["mean"] - last).max() < 1


def test_numbers_as_times_that_are_uneven_and_repeated_find_their_period():
    rng = np.random.default_rng(0)
    times = rng.integers(90, size=200) * 0.5
    truth = lambda t: 0.3 * t + 2 * np.sin(t * 2 * np.pi / 3.5)  # noqa: E731
    model = BNNRegressor(roles={"time": 0}, **QUICK)
    found = model.fit(times[:, None], truth(times) + rng.normal(0, 0.3, 200)).forecast(14)
    assert found.iloc[:, 0].tolist() == (times.max() + 0.5 * np.arange(1, 15)).tolist()
    assert np.abs(found["mean"] - truth(found.iloc[:, 0])).max() < 0.8


def test_counts_with_an_exposure_follow_their_rate():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"week": np.arange(80), "hours": rng.uniform(5, 50, 80)})
    y = rng.poisson(rows["hours"] * np.exp(np.where(rows["week"] < 60, 0, 1.0)))
    model = BNNRegressor(roles={"time": "week", "exposure": "hours"}, **QUICK).fit(rows, y)
    with pytest.raises(ValueError, match="needs 'hours'"):
        model.forecast(1)
    found = model.forecast(2, {"hours": [10.0, 100.0]})
    np.testing.assert_allclose(found["mean"], np.e * np.array([10, 100]), rtol=0.2)


def test_classes_follow_their_latest_share_and_then_grow_unsure():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"year": np.arange(1980, 2020).repeat(25)})
    odds = 2 * np.cos((rows["year"] - 2019) / 4)
    y = np.where(rng.logistic(size=1000) < odds, "up", "down")
    found = BNNClassifier(roles={"time": "year"}, **QUICK).fit(rows, y).forecast(30)
    assert list(found) == ["year", "predicted", "p_down", "p_up"]
    assert found["p_up"][0] == pytest.approx(0.87, abs=0.08)
    assert 0.25 < found["p_up"][29] < 0.75


def test_two_dates_in_step_keep_their_difference():
    rng = np.random.default_rng(0)
    stays, start = rng.integers(1, 30, 300), pd.date_range("2020", periods=300, freq="2D")
    rows = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(stays, "D")})
    model = BNNRegressor(**QUICK).fit(rows[:240], stays[:240] + rng.normal(size=240))
    assert np.sqrt(np.mean((model.predict(rows[260:]) - stays[260:]) ** 2)) < 2


def test_hours_follow_their_zones_clocks():
    hours = pd.date_range("2023-03-15", "2023-03-25 23:00", freq="h", tz="Europe/Berlin")
    y = 10 * (hours.hour == 8) + np.random.default_rng(0).normal(0, 0.3, len(hours))
    found = BNNRegressor(**QUICK).fit(pd.DataFrame({"t": hours}), y).forecast(48)
    peaks = found["t"][found["mean"] > 5]
    assert peaks.astype(str).tolist() == ["2023-03-26 08:00:00+02:00", "2023-03-27 08:00:00+02:00"]


def test_a_trend_passes_a_guessed_end_and_packed_months_are_months():
    months = pd.date_range("2019", periods=60, freq="MS").strftime("%Y%m").astype(int)
    y = 20 - 0.3 * np.arange(60) + np.random.default_rng(0).normal(0, 0.5, 60)
    model = BNNRegressor(roles={"time": "t"}, **QUICK).fit(pd.DataFrame({"t": months}), y)
    last = model.forecast(30).iloc[-1]
    assert last["t"] == pd.Timestamp("2026-06-01")
    assert last["lower"] < 20 - 0.3 * 89 < last["upper"]
    assert last["mean"] < -3


def time_index_of(rows, y):
    model = BNNRegressor()
    return encode(model._config(), model._targets, rows, y, None).time_index


def test_the_time_is_the_latest_date_that_the_target_follows():
    rng = np.random.default_rng(0)
    first, second = (pd.date_range(own, periods=150) for own in ("2020", "2022"))
    rows = pd.DataFrame({"sold": first, "expires": rng.permutation(second)})
    assert time_index_of(rows, rng.normal(size=150).cumsum()).name == "sold"
    assert time_index_of(rows, rng.normal(size=150)).name == "expires"


def test_a_mistyped_year_neither_moves_the_origin_nor_ends_the_doubt():
    days = pd.date_range("2020", periods=100).append(pd.DatetimeIndex(["2021-06-01"]))
    with pytest.warns(UserWarning, match="1 value of 't' came long after all others"):
        clock = time_index_of(pd.DataFrame({"t": days}), np.random.default_rng(0).normal(size=101))
    assert clock.span == pytest.approx(99)
    assert clock.is_after(clock.end + 600, clock.end)


def test_a_time_that_cannot_be_one_is_refused(regressor, shops):
    with pytest.raises(ValueError, match="no time column"):
        regressor.forecast()
    past = shops[0]
    for rows, name, cause in [
        (past, "shop", "labels such as 'a'"),
        (past[:6], "month", "fewer than 3 different times"),
        (past, "day", "'day'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            BNNRegressor(roles={"time": name}).fit(rows.iloc[:, :-1], rows["sales"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:.*got stuck")  # Of so many fits, one may; its coverage counts.
def test_rows_and_totals_are_covered_at_every_horizon(kind):
    """The range is the promised one, and two standard errors of so few tables."""
    each = np.array([list(on_simulated(kind, seed).values()) for seed in range(100, 140)])
    slack = 2 * each.std(axis=0) / len(each) ** 0.5
    assert np.all(np.abs(each.mean(axis=0) - 0.9) < 0.05 + slack)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["amount", "count", "share", "zeros", "rating", "two"])
def test_every_shape_of_target_is_covered(shape):
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"day": pd.date_range("2020", periods=130).repeat(4)})
        level = rng.normal(0, 0.12, 130).cumsum().repeat(4)
        noisy = level + rng.normal(0, 0.3, 520)
        y = {
            "amount": np.exp(noisy),
            "count": rng.poisson(20 * np.exp(level)),
            "share": 1 / (1 + np.exp(-noisy)),
            "zeros": np.exp(noisy) * (rng.random(520) < 0.7),
            "rating": np.clip(np.rint(5 + 2 * noisy), 1, 9),
            "two": np.column_stack([noisy, np.exp(rng.normal(0, 0.3, 520) - level)]),
        }[shape]
        later = BNNRegressor(**QUICK).fit(rows[:400], y[:400]).predict_distribution(rows[400:])
        below, through = later._cdf_limits(y[400:])
        covered.append(np.mean(np.abs(rng.uniform(below, through) - 0.5) < 0.45))
    assert abs(np.mean(covered) - 0.9) < 0.05 + 2 * np.std(covered) / 12**0.5


@pytest.mark.slow
def test_holidays_are_learned():
    days = pd.DataFrame({"day": pd.date_range("2010", "2020")})
    date = days["day"].dt
    closed = (date.month == 11) & (date.dayofweek == 3) & date.day.between(22, 28)
    closed |= (date.month == 7) & (date.day == 4)
    y = 10 - 6 * closed - 3 * (date.dayofweek > 4) + np.random.default_rng(0).normal(size=len(days))
    found = BNNRegressor(random_state=0).fit(days[:-730], y[:-730]).predict(days[-730:])
    assert np.abs(found[closed[-730:]] - 4).max() < 1.5
