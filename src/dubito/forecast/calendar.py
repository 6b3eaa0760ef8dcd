"""Seasonal periods, and the inferred frequency of a series. Dates are in days since 1970."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from dubito.common.arrays import Floats, Mask, Tensor
from dubito.io.cells.dates import localized

MONTH = 30.436875  # This is the mean length of a month, in days.
_CYCLE = np.arange(4801)  # The Gregorian calendar repeats after 4,800 months.
_FIRSTS = _CYCLE.astype("datetime64[M]").astype("datetime64[D]").astype(float)
_DAY = 86_400_000  # A day has this many milliseconds.


class Period(NamedTuple):
    """A seasonal period, whose length is in the times' unit or, if `monthly`, in months."""

    length: float
    monthly: bool = False

    @property
    def mean(self) -> float:
        """The mean length in the times' unit."""
        return self.length * MONTH**self.monthly

    def turns(self, times: Tensor) -> Tensor:
        """Return the times as a number of periods."""
        return (months(times) if self.monthly else times) / self.length


CALENDAR = {"day": Period(1), "week": Period(7), "month": Period(1, True), "year": Period(12, True)}


def months(days: Tensor) -> Tensor:
    """Convert days to months since 1970. The result is whole on the first of a month."""
    cycles = np.floor(days / _FIRSTS[-1])
    return cycles * _CYCLE[-1] + np.interp(days - cycles * _FIRSTS[-1], _FIRSTS, 1.0 * _CYCLE)


def first_day(month: Tensor) -> Tensor:
    """Convert months since 1970 to days, as the inverse of `months`."""
    cycles = np.floor(month / _CYCLE[-1])
    within = np.interp(month - cycles * _CYCLE[-1], 1.0 * _CYCLE, _FIRSTS)
    return cycles * _FIRSTS[-1] + np.rint(within)


def stamps(days: Any, zone: str | None = None, unit: Any = "us") -> pd.DatetimeIndex:
    """Return those instants as pandas' dates, rounded to the unit."""
    counts = np.rint(days * (np.timedelta64(1, "D") / np.timedelta64(1, unit)))
    dates = pd.DatetimeIndex(counts.astype(f"M8[{unit}]").astype("M8[us]"))
    return dates.tz_localize("UTC").tz_convert(zone) if zone else dates


def days_of(dates: Any) -> Floats:
    """Return the instants of pandas' dates, with NaN for those that are missing."""
    return (dates.to_numpy("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def instants(times: Floats, zone: str | None) -> Floats:
    """Return the first instants at which the zone's clocks show those times."""
    return days_of(localized(stamps(times, unit="ms"), zone)) if zone else times


def on_clocks(times: Floats, zone: str | None) -> Floats:
    """Return the times that the zone's clocks show at those instants."""
    return days_of(stamps(times, zone).tz_localize(None)) if zone else times


class Steps(NamedTuple):
    """The frequency of a series: the rule that gives each time from the one before.

    A calendar has `days` in every so many `months`, or else `slots` in every `cycle`. Both count
    from the `origin`. With neither, each step starts from the time before it.
    """

    length: float  # This is the usual interval between times.
    origin: float = 0.0
    cycle: float = 0.0
    slots: tuple[float, ...] = ()
    months: int = 0
    days: tuple[int | str, ...] = ()  # These are days of the month, or pandas' offset names.
    zone: str | None = None  # With a zone, steps follow local time, not elapsed time.

    @classmethod
    def of(cls, times: Floats, dated: bool, zone: str | None = None) -> "Steps":
        """Infer the calendar that best predicts each of these sorted times from the one before."""
        if zone:
            local = np.unique(on_clocks(times, zone))
            steps = cls.of(local, dated)
            elapsed, shown = (cls(steps.length)._misses(each).sum() for each in (times, local))
            if (
                steps.length < 1
                and not steps.slots[1:]
                and (steps.length < 0.05 or elapsed <= shown)
            ):
                return cls.of(times, dated)
            return steps._replace(zone=zone)
        intervals = np.diff(times)
        usual = float(np.quantile(intervals, 0.5, method="lower"))
        length, dated = (
            float(intervals[np.abs(intervals / usual - 1) < 0.2].mean()),
            dated and usual > 1e-7,
        )
        recent = times[(times > times[-1] - 70) | (np.arange(len(times)) >= len(times) - 100)]
        for sample in (recent, _without_jitter(recent, length) if dated else recent):
            if (
                len(sample) > 2
                and (missed := (best := _best(sample, dated))._misses(sample)).mean() < 0.5
            ):
                since = sample[
                    len(sample) - missed[::-1].argmin() :
                ]  # The calendar may have changed.
                if len(since) > 3 and not (new := _best(since, dated))._misses(since).any():
                    return new
                return best
        if dated and abs((count := round(length / MONTH)) * MONTH / length - 1) < 0.05:
            return cls(length, months=count)
        return cls(round(usual * _DAY) / _DAY if dated else length)

    def after(self, time: float, count: int) -> Floats:
        """Return the next `count` times. A time just before a step stands for that step."""
        start = on_clocks(np.array([time]), self.zone)
        spare = int(0.05 / self.length) if self.zone else 0  # Daylight saving may skip an hour.
        upcoming = self._at(start, np.arange(count + spare + 3))
        is_early = upcoming[1] - start[0] < 0.499 * min(self.length, upcoming[1] - upcoming[0])
        upcoming = upcoming[1 + is_early :]
        if not spare:
            return np.unique(instants(upcoming, self.zone))[:count]
        local = stamps(upcoming, unit="ms")
        both = [local.tz_localize(self.zone, np.full(len(local), k), "NaT") for k in (True, False)]
        return np.unique(days_of(both[0].append(both[1])))[:count]

    def _misses(self, times: Floats) -> Mask:
        """Return whether each time after the first differs from the predicted one."""
        return np.abs(self._at(times[:-1], 1) - times[1:]) > 1e-4 * self.length

    def _at(self, times: Floats, ahead: Any) -> Floats:
        """Return the times `ahead` steps after these. Step 0 is the last one at or before them."""
        since = times + 1e-4 * self.length
        if self.slots:
            turns, within = np.divmod(since - self.origin, self.cycle)
            turn, slot = np.divmod(np.searchsorted(self.slots, within) + ahead - 1, len(self.slots))
            return self.origin + (turns + turn) * self.cycle + np.take(self.slots, slot)
        if not self.months:
            return times + self.length * ahead
        if not self.days:
            month = np.floor(months(times + 1e-6))
            day = np.floor(times + 1e-6) - first_day(month) + 1
            return _day_in(month + self.months * ahead, day) + _time_of_day(times)
        first, *ends = np.floor(months(np.array([self.origin, times.min(), times.max()]) + 1e-6))
        low, high = (np.array(ends) - first) // self.months
        each = first + self.months * np.arange(low - 1, high + np.max(ahead) + 2)
        grid = np.unique([_day_in(each, day) for day in self.days]) + _time_of_day(self.origin)
        return grid[np.searchsorted(grid, since) + ahead - 1]


def _best(times: Floats, dated: bool) -> Steps:
    candidates = _calendars(times, dated)
    return min(candidates, key=lambda pair: pair[0] * (1 + pair[1]._misses(times).sum()))[1]


def _calendars(times: Floats, dated: bool) -> Iterator[tuple[float, Steps]]:
    """Yield candidate calendars, each with a cost per miss that grows with its flexibility.

    Of two that do equally well, the earlier is the likelier.
    """
    usual = float(np.quantile(np.diff(times), 0.5, method="lower"))
    usual = round(usual * _DAY) / _DAY if dated else usual
    if dated and usual > 6:
        count, dates = max(1, round(usual / MONTH)), stamps(times, unit="ms")
        origin = _modal(times, dates.month % count + _time_of_day(times))
        day = _modal(dates, dates.weekday + 7 * ((dates.day - 1) // 7))
        week, weekday = min(4, (day.day + 6) // 7), day.day_name()[:3].upper()
        for cost, days in (
            (1, _recurring(np.where(dates.is_month_end, 31, dates.day)).tolist()),
            (1, _recurring(dates.day).tolist()),
            *((1, [name]) for name in ("BME", "BMS")),
            *((1.1, [name]) for name in (f"WOM-{week}{weekday}", f"LWOM-{day.weekday()}")),
        ):
            if days:
                yield cost, Steps(count * MONTH / len(days), origin, months=count, days=tuple(days))
    yield 1, Steps(usual, _modal(times, ((times - times[-1]) / usual + 0.5001) % 1), usual, (0.0,))
    if dated and usual < 7:
        moments = np.rint(times * _DAY).astype(np.int64)
        hours, weekdays = _recurring(moments % _DAY), _recurring(np.unique(moments // _DAY) % 7)
        for cost, slots in (  # The first day of 1970 was a Thursday.
            (1, np.add.outer(np.array([0, 1, 4, 5, 6]) * _DAY, hours)),
            (1, np.add.outer(np.arange(7) * _DAY, hours)),
            (1.5, np.add.outer(weekdays * _DAY, hours)),
            (1.5, _recurring(moments % (7 * _DAY))),
        ):
            if slots.size:
                yield cost, Steps(usual, 0.0, 7.0, tuple((slots.ravel() / _DAY).tolist()))


def _without_jitter(times: Floats, length: float) -> Floats:
    """Move the times to their usual time of day, or to an even number of steps in a day."""
    if length > 0.8:
        return np.unique(np.floor(times + 1e-6)) + np.quantile(times % 1, 0.5, method="lower")
    count = round(1 / length)
    phase = np.angle(np.exp(2j * np.pi * count * times).sum()) / (2 * np.pi)
    return np.unique(np.rint(times * count - phase) + round(phase * 60) / 60) / count


def _recurring(values: Any) -> Any:
    """Return the values that recur, at least half as often as the most frequent one."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts >= max(2, counts.max() / 2)]


def _modal(values: Any, keys: Any) -> Any:
    """Return the last of the values that have the most frequent key."""
    _, which, counts = np.unique(np.asarray(keys).round(3), return_inverse=True, return_counts=True)
    return values[np.argsort(counts[which], kind="stable")[-1]]


def _day_in(month: Floats, day: Any) -> Floats:
    """Return a day of each month, by an offset's name or a number, which stops at the last."""
    if isinstance(day, str):  # pandas 2 has no name for the last such weekday.
        last = day.startswith("LWOM") and pd.offsets.LastWeekOfMonth(weekday=int(day[-1]))
        return days_of(stamps(first_day(month)).map(to_offset(last or day).rollforward))
    return np.minimum(first_day(month) + day, first_day(month + 1)) - 1


def _time_of_day(days: Any) -> Any:
    return days - np.floor(days + 1e-6)
