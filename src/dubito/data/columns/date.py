"""Date columns, which give a trend and the seasonal cycles that the training rows can show."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.data.columns.base import Column, compressed, guess_levels, rounded_outwards, warn_if_far
from dubito.io.cells.dates import localized
from dubito.io.cells.interpret import parse
from dubito.io.cells.parser import SEVERAL_ZONES, Parser

_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0


@dataclass(frozen=True)
class Date(Column):
    """A date or time input, in days since 1970. Each of its `periods` gives a sine and a cosine."""

    kind = "date"
    fences = (-8.0, 8.0)

    center: float
    scale: float
    low: float
    high: float
    periods: tuple[float, ...]
    is_time: bool = False  # True if later rows are expected.
    parser: Parser = field(default=Parser("date"), kw_only=True, repr=False)

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> "Date":
        days = _days(values)
        seen = days[~np.isnan(days)]
        # Placeholders such as 1900-01-01 must not flatten the trend.
        lower, upper = np.quantile(distinct := np.unique(seen), [0.05, 0.95]).tolist()
        center = float(np.clip(distinct, lower, upper).mean())
        periods = tuple(
            period
            for period, least_span in ((_YEAR, 0.9), (_WEEK, 2), (_DAY, 2))
            if upper - lower > least_span * period * 0.9 and _recurs(seen, period)
        )
        low, high, missing = float(seen.min()), float(seen.max()), len(days) - len(seen)
        scale = (upper - lower) / 3.1 or 1.0
        return cls(name, len(days), missing, center, scale, low, high, periods)

    @property
    def zone(self) -> str | None:
        """Return the time zone whose local time the features follow."""
        return "UTC" if self.parser.zone == SEVERAL_ZONES else self.parser.zone

    def _stamps(self, days: Floats) -> pd.Series:
        return pd.Series(localized(np.rint(days * 864e8).astype("datetime64[us]"), self.zone))

    def _local(self, days: Any) -> Any:
        return days + np.interp(days, *_offsets(self.zone)) if self.zone else days

    def _read(self, values: pd.Series) -> Floats:
        return _days(parse(values, self.name, self.parser).values)

    def parse(self, values: pd.Series) -> Floats:
        days = self._read(values)
        warn_if_far(self.name, days, self.low, self.high, np.full(2, self.scale), self.is_time)
        return days

    def grid(self) -> pd.Series:
        """Return dates in steps of whole weeks or days if it can, so that faster cycles do not
        alias.
        """
        low, high = np.clip([self.low, self.high], *(self.center + np.array([-2, 2]) * self.scale))
        low, high = self._local(low), self._local(high)
        step = (high - low) / 40 or 1.0
        for period in (_WEEK, _DAY):
            if step > period / 2:
                step = period * np.ceil(step / period)
                break
        days = np.arange(
            low if _DAY in self.periods or step < 1 else np.floor(low), high + 1e-6, step
        )
        return self._stamps(days)

    def _spread(self, levels: Floats) -> pd.Series:
        days = self.center + self.scale * 3.4 * (levels - 0.5)
        return self._stamps(days if _DAY in self.periods else days.round())

    def widened(self, values: pd.Series) -> Column:
        known = np.append(self._read(values), [self.low, self.high])
        return replace(self, low=float(np.nanmin(known)), high=float(np.nanmax(known)))

    def concealed(self, counted: bool) -> Column:
        return self if self.is_time else replace(self, **rounded_outwards(self.low, self.high))

    def guesses(self) -> Floats:
        days = self.center + self.scale * 3.4 * (guess_levels() - 0.5)
        return self._features(days if _DAY in self.periods else np.round(days))

    def describe(self) -> dict[str, Any]:
        low, high = (
            str(np.datetime64(round(days * 86400), "s")).removesuffix("T00:00:00")
            for days in (self.low, self.high)
        )
        return super().describe() | {"min": low, "max": high}

    def _features(self, parsed: Floats) -> Floats:
        parsed = self._local(parsed)
        features = [compressed((parsed - self.center) / self.scale, self.fences)]
        for period in self.periods:
            angle = 2 * np.pi * (parsed % period) / period
            features += [1.4 * np.sin(angle), 1.4 * np.cos(angle)]
        return np.column_stack(features)


def _days(values: pd.Series) -> Floats:
    return (values.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


@cache
def _offsets(zone: str) -> Floats:
    """Return times on both sides of each change of clocks, and the UTC offsets, (2, points)."""

    def ahead(days: Floats) -> Floats:
        stamps = pd.to_datetime(np.rint(days * 86400), unit="s", utc=True)
        local = stamps.tz_convert(zone).tz_localize(None) - stamps.tz_localize(None)
        return np.asarray(local / pd.Timedelta(days=1))

    days = np.arange(-70 * _YEAR // 1, 130 * _YEAR)
    quarters = days[:-1][np.diff(ahead(days)) != 0, None] + np.arange(97) / 96
    moved = np.diff(ahead(quarters.ravel()).reshape(-1, 97)) != 0
    points = np.sort([days[0], days[-1], *(at := quarters[:, 1:][moved]), *(at - 1e-5)])
    return np.stack([points, ahead(points)])


def _recurs(days: Floats, period: float) -> bool:
    """Return whether the rows fall at different phases, and close enough to resolve the period."""
    phases = np.exp(2j * np.pi * (days % period) / period)
    spacing = np.median(np.diff(np.unique(days)))
    return bool(np.abs(phases.mean()) < 0.95 and spacing < 3 * period)
