"""When a row lies, and which series it belongs to."""

from typing import Any, NamedTuple

import numpy as np

from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.specs import tupled
from dubito.data.columns.base import unstandardised
from dubito.forecast.calendar import Steps

_SAME_TIME = 0.01  # of a step
NO_TIME = 30  # spans after the last row, from where a time is taken for a placeholder


class Series(NamedTuple):
    """The known sets of labels in some columns, numbered from 1. Any other is number 0."""

    features: tuple[int, ...] = ()
    codes: tuple[float, ...] = ()

    def widened(self, x: Features) -> "Series":
        """With the sets that those rows have."""
        new = np.setdiff1d(self._codes(x), self.codes)
        return self._replace(codes=(*self.codes, *new.tolist()))

    def numbers(self, x: Features) -> Tensor:
        """(..., rows), as floats."""
        order, codes = np.argsort(self.codes), self._codes(x)
        known, flat = np.array(self.codes)[order], codes.reshape(-1)
        nearest = (
            np.searchsorted((known[1:] + known[:-1]) / 2, flat) if len(known) > 1 else 0 * flat
        )
        found, number = (
            np.take_along_axis(a, nearest.astype(int), 0) for a in (known, order + 1.0)
        )
        return (number * (found == flat)).reshape(codes.shape)

    def entries(self) -> Floats:
        """(features, series): each label's entry in its column."""
        places = self._base ** np.arange(len(self.features))
        return np.array(self.codes) // places[:, None] % self._base

    @property
    def _base(self) -> float:
        return 2.0 ** (52 // max(1, len(self.features)))

    def _codes(self, x: Features) -> Tensor:
        entries = (np.maximum(np.rint(x[..., own, :]), 0) for own in self.features)
        each = (own * self._base**k for k, own in enumerate(entries))
        return sum(each, 0 * x[..., 0, :])


class TimeIndex(NamedTuple):
    """A table's time column. Times are the column's numbers, or days since 1970."""

    name: str
    dated: bool
    feature: int
    units: tuple[float, float]
    fences: tuple[float, float] | None
    start: float
    end: float  # of the fit's rows. The other terms hold what they do there.
    now: float  # the same, with the rows of any updates
    far: float | None  # where the training rows' placeholders begin, such as the year 9999
    steps: Steps
    series: Series = Series()
    zone: str | None = None

    @classmethod
    def from_json(cls, record: Any) -> "TimeIndex":
        *plain, steps, series, zone = tupled(record)
        return cls._make([*plain, Steps(*steps), Series(*series), zone])

    @property
    def span(self) -> float:
        return self.end - self.start

    def times(self, x: Features) -> Tensor:
        return unstandardised(x[..., self.feature, :], self.units, self.fences)

    def is_after(self, times: Tensor, limit: float) -> Tensor:
        slack = _SAME_TIME * self.steps.length
        return (times > limit + slack) & (
            times < (np.inf if self.far is None else self.far - slack)
        )
