"""Seasons, and the steps by which times follow each other. Dates are in days since 1970."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Tensor

MONTH = 30.436875  # on average
_CYCLE = np.arange(4801)  # the calendar repeats after so many months
_FIRSTS = _CYCLE.astype("datetime64[M]").astype("datetime64[D]").astype(float)
_HOURS, _LEAST_WEEKS, _LEAST_FILLED = 168, 3, 0.8


class Period(NamedTuple):
    """Its length is in the times' own unit, or else in the calendar's months."""

    length: float
    monthly: bool = False

    @property
    def mean(self) -> float:
        return self.length * MONTH**self.monthly

    def turns(self, times: Tensor) -> Tensor:
        return (months(times) if self.monthly else times) / self.length


CALENDAR = {"day": Period(1), "week": Period(7), "month": Period(1, True), "year": Period(12, True)}


def months(days: Tensor) -> Tensor:
    """Whole on the first of a month."""
    cycles = np.floor(days / _FIRSTS[-1])
    return cycles * _CYCLE[-1] + np.interp(days - cycles * _FIRSTS[-1], _FIRSTS, 1.0 * _CYCLE)


def first_day(month: Tensor) -> Tensor:
    cycles = np.floor(month / _CYCLE[-1])
    within = np.interp(month - cycles * _CYCLE[-1], 1.0 * _CYCLE, _FIRSTS)
    return cycles * _FIRSTS[-1] + np.rint(within)


class Steps(NamedTuple):
    """How a table's times follow each other."""

    length: float
    months: int = 0  # if it is so many of the calendar's
    month_ends: bool = False
    hours: tuple[int, ...] = ()  # of the week, if the others never have a row

    @classmethod
    def of(cls, times: Floats, dated: bool) -> "Steps":
        """The times are distinct and in order."""
        gaps = np.diff(times)
        usual = np.quantile(gaps, 0.5, method="lower")
        length = float(gaps[np.abs(gaps / usual - 1) < 0.2].mean())
        if not dated:
            return cls(length)
        ends = bool(np.all(months(np.floor(times + 1e-6) + 1) % 1 == 0))
        count = round(length / MONTH)
        if count and (ends or np.ptp(_day_of_month(times)) <= 3):
            return cls(length, count, ends)
        steps = cls(round(usual * 86_400_000) / 86_400_000 if usual > 1e-7 else length)
        if steps.length > 1 or times[-1] - times[0] < 7 * _LEAST_WEEKS:
            return steps
        seen = np.unique(_hour_of_week(times))
        of_week = np.unique(_hour_of_week(times[0] + np.arange(0, 7, max(steps.length, 1 / 24))))
        slots = (times[-1] - times[0]) / steps.length * len(seen) / len(of_week)
        is_timetable = len(seen) < len(of_week) and len(times) > _LEAST_FILLED * slots
        return steps._replace(hours=tuple(seen.tolist())) if is_timetable else steps

    def after(self, time: float, count: int) -> Floats:
        """The next so many times."""
        numbers = np.arange(1, count + 1)
        if self.months:
            later = np.floor(months(time + 1e-6)) + self.months * numbers
            first, last = (first_day(later + k) - k for k in (0, 1))
            day = np.inf if self.month_ends else _day_of_month(time)
            return np.minimum(first + day, last) + (time + 1e-6) % 1 - 1e-6
        if not self.hours:
            return time + self.length * numbers
        most = (count / len(self.hours) + 1) * _HOURS + 7 / self.length
        times = time + self.length * np.arange(1, int(most))
        return times[np.isin(_hour_of_week(times), self.hours)][:count]


def _day_of_month(days: Tensor) -> Floats:
    """From 0."""
    return np.floor(days + 1e-6) - first_day(np.floor(months(days + 1e-6)))


def _hour_of_week(days: Floats) -> Tensor:
    return np.floor(days * 24 + 1e-4).astype(int) % _HOURS
