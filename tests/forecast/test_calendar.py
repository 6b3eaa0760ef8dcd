"""Steps and holidays, against pandas's calendar."""

import numpy as np
import pandas as pd
import pytest

from dubito.forecast.calendar import Steps
from dubito.forecast.terms import Holiday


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


def test_numbers_step_as_they_mostly_did():
    times = np.array([0, 0.25, 0.5, 1.5, 1.75])
    assert Steps.of(times, False).after(1.75, 2).tolist() == [2, 2.25]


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
