"""The time index, which gives each row's time and the series that it belongs to."""

from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.specs import tupled
from dubito.data.columns.base import unstandardised
from dubito.forecast.calendar import Steps

_SAME_TIME = 0.01  # Times within this share of a step count as equal.
NO_TIME = 30  # A time this many spans after the last row is taken for a placeholder.


class Series(NamedTuple):
    """The known combinations of labels in some columns, numbered from 1. Any other is 0."""

    features: tuple[int, ...] = ()
    codes: tuple[float, ...] = ()

    def widened(self, x: Features) -> "Series":
        """Return these series, together with any new ones in the rows."""
        new = np.setdiff1d(self._codes(x), self.codes)
        return self._replace(codes=(*self.codes, *new.tolist()))

    def numbers(self, x: Features) -> Tensor:
        """Return each row's series number as a float, in the shape (..., rows)."""
        order, codes = np.argsort(self.codes), self._codes(x)
        known, flat = np.array(self.codes)[order], codes.reshape(-1)
        nearest = (
            np.searchsorted((known[1:] + known[:-1]) / 2, flat) if len(known) > 1 else 0 * flat
        )
        matched, number = (
            np.take_along_axis(a, nearest.astype(int), 0) for a in (known, order + 1.0)
        )
        return (number * (matched == flat)).reshape(codes.shape)

    def entries(self) -> Floats:
        """Return the code of each series' label in each column, as (features, series)."""
        places = self._base ** np.arange(len(self.features))
        return np.array(self.codes) // places[:, None] % self._base

    @property
    def _base(self) -> float:
        return 2.0 ** (52 // max(1, len(self.features)))

    def _codes(self, x: Features) -> Tensor:
        entries = (np.maximum(np.rint(x[..., feature, :]), 0) for feature in self.features)
        each = (entry * self._base**k for k, entry in enumerate(entries))
        return sum(each, 0 * x[..., 0, :])


class TimeIndex(NamedTuple):
    """A table's time column. Times are the column's numbers, or days since 1970.

    `units` are the centre and scale of its `feature`, and `fences` its winsorising limits. `start`
    and `end` are the first and last times of the fit; the model's terms are held at their values at
    `end`. `now` is the last time including any updates. Placeholder times, such as the year 9999,
    begin at `far`.
    """

    name: str
    dated: bool
    feature: int
    units: tuple[float, float]
    fences: tuple[float, float] | None
    start: float
    end: float
    now: float
    far: float | None
    steps: Steps
    series: Series = Series()
    zone: str | None = None

    @classmethod
    def from_json(cls, record: Any) -> "TimeIndex":
        *plain, steps, series, zone = tupled(record)
        return cls._make([*plain, Steps(*steps), Series(*series), zone])

    @property
    def span(self) -> float:
        """The time from the fit's first row to its last, which is the unit of horizons."""
        return self.end - self.start

    def times(self, x: Features) -> Tensor:
        """Return each row's time, in the column's units."""
        return unstandardised(x[..., self.feature, :], self.units, self.fences)

    def is_after(self, times: Tensor, limit: float) -> Tensor:
        """Return whether each time lies after the limit and is not a placeholder."""
        slack = _SAME_TIME * self.steps.length
        return (times > limit + slack) & (
            times < (np.inf if self.far is None else self.far - slack)
        )
