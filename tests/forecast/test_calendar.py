"""Steps and holidays, against pandas's calendar."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dubito
from dubito import BNNRegressor
from dubito.common.specs import to_json, tupled
from dubito.forecast.calendar import Steps, days_of, stamps
from dubito.forecast.terms import Holiday
from dubito.persistence.migrations import migrated


def days(dates):
    return np.asarray((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))


@pytest.mark.parametrize("first", ["1961-03-04", "2023-11-30"])
@pytest.mark.parametrize(
    "step", ["D", "B", "W", "2W", "MS", "ME", "QS", "QE", "YS", "YE", "h", "bh", "15min", "s"]
)
def test_the_next_times_are_those_of_the_calendar_despite_gaps(first, step):
    times = days(pd.date_range(first, periods=230, freq=step))
    seen = np.delete(times[:200], [3, 50, 51, 198])
    found = Steps.of(seen, True).after(seen[-1], 30)
    np.testing.assert_allclose(found, times[200:], rtol=0, atol=1e-8)


def following(dates, count):
    """The steps pass through JSON, as in a model file."""
    zone, times = dates.tz and str(dates.tz), np.sort(days_of(dates))
    steps = Steps(*tupled(json.loads(json.dumps(to_json(Steps.of(times, True, zone))))))
    return stamps(steps.after(times[-1], count), zone, "ms").tolist()


def moved(dates, row, by):
    return dates.delete(row).insert(row % len(dates), dates[row] + pd.Timedelta(by))


def on(weekdays, periods=130):
    return pd.bdate_range("2023-01-02", periods=periods, freq="C", weekmask=weekdays)


def at(dates, *times):
    return pd.DatetimeIndex([day + pd.Timedelta(f"{own}:00") for day in dates for own in times])


MONTH_ENDS = pd.date_range("2018", periods=70, freq="ME")
WORKING = on("Mon Tue Wed Thu Fri")
HALF_HOURS = [f"{k // 2}:{k % 2 * 30:02}" for k in range(19, 33)]
SHOP = at(on("Mon Tue Wed Thu Fri Sat", 30), "9:00", "10:00", "11:00", "14:00", "15:00")
CALENDARS = {
    "last working day": pd.date_range("2018", periods=70, freq="BME"),
    "three weekdays": on("Mon Wed Fri"),
    "a week from Sunday": on("Sun Mon Tue Wed Thu"),
    "1st and 15th": pd.date_range("2020", periods=70, freq="SMS"),
    "5th and 20th": pd.date_range("2020", periods=70, freq="SMS-16") + pd.Timedelta(days=4),
    "30th until February": MONTH_ENDS[:60].map(lambda day: day.replace(day=min(30, day.day))),
    "half hours from 09:30": at(WORKING[:20], *HALF_HOURS)[:-5],
    "a few days of half hours": at(WORKING[:4], *HALF_HOURS),
    "a short Saturday": SHOP[(SHOP.weekday < 5) | (SHOP.hour < 12)],
    "uneven times of day": at(pd.date_range("2023", periods=20), "8:00", "8:30", "19:10"),
    "a new weekday": pd.date_range("2020", periods=60, freq="W-MON").append(
        pd.date_range("2021-03", periods=16, freq="W-TUE")
    ),
    "a new day of the month": MONTH_ENDS[:40].append(MONTH_ENDS[40:56] + pd.Timedelta(days=10)),
    "an early century": pd.date_range("1500", periods=40, freq="BME", unit="s"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_goes_on(name):
    dates = CALENDARS[name]
    assert following(dates[:-10], 10) == dates[-10:].tolist()


@pytest.mark.parametrize("row", [0, 20, -2, -1])
def test_a_month_end_that_is_a_week_early_changes_no_step(row):
    assert following(moved(MONTH_ENDS[:60], row, "-7D"), 10) == MONTH_ENDS[60:].tolist()


@pytest.mark.parametrize("stray", ["2023-02-04", "2023-06-17", "2023-06-18"])
def test_a_stray_weekend_row_changes_no_step(stray):
    assert following(WORKING[:120].insert(0, pd.Timestamp(stray)), 10) == WORKING[120:].tolist()


@pytest.mark.parametrize("step", ["15min", "h", "2h", "6h", "D"])
@pytest.mark.parametrize("change", ["2023-03-26", "2023-10-29"])
@pytest.mark.parametrize("seen", [-4, 1, 2, 30])
def test_each_instant_comes_once_over_a_change_of_clocks(step, change, seen):
    before = pd.date_range(end=change, periods=200, freq=step, tz="Europe/Berlin")
    dates = pd.date_range(before[0], periods=260, freq=step)
    assert following(dates[: 200 + seen], 30) == dates[200 + seen : 230 + seen].tolist()


def test_hours_that_have_kept_to_the_clocks_go_on_doing_so():
    dates = pd.date_range("2023-03", "2023-11-02", freq="6h").tz_localize("Europe/Berlin")
    assert following(dates[:-30], 30) == dates[-30:].tolist()


@pytest.mark.parametrize("last", ["2023-03-27", "2023-10-30"])
def test_a_night_shift_has_each_instant_once(last):
    hours = pd.date_range(end=last, periods=1000, freq="30min", tz="Europe/Berlin")
    dates = hours[hours.hour < 6]
    assert following(dates[:-20], 20) == dates[-20:].tolist()


@pytest.mark.parametrize(("step", "jitter"), [("B", 3600), ("bh", 20), ("BME", 3600)])
def test_times_that_are_a_little_off_keep_their_calendar(step, jitter):
    dates = pd.date_range("2010-01-04 12:00", periods=170, freq=step)
    off = pd.to_timedelta(np.random.default_rng(0).integers(-jitter, jitter, 150), "s")
    found = pd.DatetimeIndex(following(dates[:150] + off, 20))
    assert abs(found - dates[150:]).max() < pd.Timedelta(seconds=jitter)


def test_rows_that_are_missing_at_random_close_no_hour():
    hours = pd.date_range("2023", periods=700, freq="h")
    seen = hours[:499][np.random.default_rng(0).random(499) < 0.75].append(hours[499:500])
    assert following(seen, 200) == hours[500:].tolist()


OFFSETS = [
    *("s", "7min", "30min", "h", "5h", "bh", "D", "3D", "36h", "B", "W-WED", "2W", "4W", "30D"),
    *("SMS", "SME", "MS", "ME", "BMS", "BME", "2MS", "WOM-3FRI", "QS-FEB", "QE"),
    *("BQE", "BQS", "6ME", "YS", "YE-JUN", "BYE", "2YS"),
    pd.offsets.CustomBusinessDay(weekmask="Tue Sat"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"),
    pd.offsets.BusinessHour(start="09:30", end="16:30"),
    pd.offsets.LastWeekOfMonth(weekday=3),
    pd.DateOffset(months=1, day=29),
]


@settings(max_examples=200)
@given(
    st.sampled_from(OFFSETS),
    st.dates(datetime.date(1900, 1, 1), datetime.date(2030, 1, 1)),
    st.integers(40, 90),
    st.sets(st.integers(2, 39), max_size=3),
    st.dictionaries(st.integers(1, 39), st.floats(-0.3, 0.3), max_size=3),
)
def test_any_regular_calendar_goes_on_despite_a_few_rows(offset, first, count, dropped, shifts):
    dates = pd.date_range(first, periods=count + 13, freq=offset)[1:]
    seen, gap = dates[:count], (dates[1:] - dates[:-1]).min()
    for back, share in shifts.items():
        seen = moved(seen, -back, (share * gap).round("D" if gap.days > 6 else "ms"))
    assert following(seen.delete([count - k for k in dropped]), 12) == dates[count:].tolist()


@pytest.mark.parametrize(
    ("former", "dates"),
    [
        ([1.0, 0, False, [0, 24, 96, 120, 144]], WORKING),
        ([1 / 24, 0, False, [24 * k + 9 for k in range(7)]], at(on("1111111"), "9:30")),
        ([30.4, 1, True, []], MONTH_ENDS),
        ([91.3, 3, False, []], MONTH_ENDS[::3] + pd.Timedelta(days=5)),
        ([2.0, 0, False, []], pd.date_range("2020", periods=30, freq="2D")),
    ],
)
def test_the_steps_of_earlier_formats_go_on_as_they_did(former, dates):
    now, *later = days(dates)
    clock = ["t", True, 0, [0, 1], None, 0, now, now, None, former, [[], [0]], None]
    header = {"terms": [], "columns": [], "course": {"clock": clock}}
    header, _ = migrated(header, {"course/ranks": np.zeros((1, 1), int)})
    found = Steps(*tupled(header["course"]["clock"][-3])).after(now, len(later))
    np.testing.assert_allclose(found, later, rtol=0, atol=1e-8)


def test_a_number_that_is_off_changes_no_step():
    assert Steps.of(np.append(np.arange(20.0), 19.9), False).after(19.9, 2).tolist() == [21, 22]
    rounded = (1950 + np.arange(61) / 12).round(3)
    assert Steps.of(rounded, False).after(1955, 12)[-1] == pytest.approx(1956)


def test_numbers_step_as_they_mostly_did():
    times = np.array([0, 0.25, 0.5, 1.5, 1.75])
    assert Steps.of(times, False).after(1.75, 2).tolist() == [2, 2.25]


def fitted_to(dates):
    y = np.random.default_rng(0).normal(size=len(dates)).cumsum()
    model = BNNRegressor((), effort="quick", draws=10, random_state=0)
    return model.fit(pd.DataFrame({"t": dates}), y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_forecast_follows_the_calendar_or_else_the_times_given(tmp_path):
    fitted_to(CALENDARS["last working day"][:60]).save(tmp_path / "m")
    model = dubito.load(tmp_path / "m")
    assert model.forecast(3)["t"].astype(str).tolist() == ["2023-01-31", "2023-02-28", "2023-03-31"]
    future = pd.DataFrame({"t": pd.to_datetime(["2023-01-03", "2023-01-30", "2023-06-01"])})
    found = model.forecast(3, future[::-1])
    assert found["t"].tolist() == future["t"].tolist()
    np.testing.assert_allclose(found["mean"], model.predict(future))
    with pytest.raises(
        ValueError, match=r"no row for 't' 2023-06-30\. Add it, or set the horizon to 3"
    ):
        model.forecast(4, future)
    with pytest.raises(ValueError, match="no row for 't' 2023-01-31"):
        model.forecast(1, {"t": ["2020-01-01", None]})
    months = pd.DataFrame(index=pd.period_range("2022-11", periods=5, freq="M")).assign(other=0)
    found = model.forecast(3, months)
    assert found["t"].astype(str).tolist() == ["2023-01-01", "2023-02-01", "2023-03-01"]
    np.testing.assert_allclose(found["mean"], model.forecast(3)["mean"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_forecast_passes_a_repeated_hour_with_or_without_the_times():
    hours = pd.date_range(end="2023-10-29 06:00", periods=67, freq="h", tz="Europe/Berlin")
    model = fitted_to(hours[:60])
    for future in (None, {"t": hours}):
        assert model.forecast(7, future)["t"].tolist() == hours[60:].tolist()
    for row in (61, 62):  # the first and the second 02:00
        model.update({"t": hours[row : row + 1]}, [row / 100])
        assert model.forecast(3)["t"].tolist() == hours[row + 1 : row + 4].tolist()


@pytest.mark.parametrize(
    ("rule", "offset"),
    [
        ("date", pd.DateOffset(month=12, day=25)),
        ("first", pd.DateOffset(month=11, day=22, weekday=3)),  # the fourth Thursday
        ("last", pd.DateOffset(month=5, day=25, weekday=0)),  # the last Monday
    ],
)
def test_a_holiday_has_one_entry_in_every_year_and_at_every_hour(rule, offset):
    hours = pd.date_range("1965-01-01", "1977-12-31", freq="11h")
    wanted = [year + offset for year in pd.date_range("1965", "1977", freq="YS")]
    term = Holiday(0, 420, rule=rule, units=(1000.0, 1500.0))
    entries = term.basis((days(hours)[None] - 1000) / 1500)[0]
    is_wanted = hours.normalize().isin(wanted)
    assert np.array_equal(entries == entries[is_wanted][0], is_wanted)
    assert 0 <= entries.min() <= entries.max() < 420
