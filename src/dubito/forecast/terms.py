"""Terms for time within the training rows: random walks, seasons, holidays and level shifts.

Beyond the data, a random walk stays at its last value and a season repeats. The model's
`StateSpace` extrapolates from there.
"""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import pandas as pd

from dubito.common.arrays import Features, Floats
from dubito.common.specs import hidden
from dubito.data.columns.base import unstandardised
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number
from dubito.data.schema import Schema
from dubito.forecast.calendar import CALENDAR, Period, first_day, months
from dubito.forecast.time_index import Series, TimeIndex
from dubito.model.model import Numbers
from dubito.model.priors.scales import LogNormal, Run, Scaling
from dubito.model.terms.base import Lookup, Term
from dubito.model.terms.curve import Hats

# These are the priors on the terms' scales, and the weight of the heavy tail (see `Run`).
_RANDOM_WALK, _SEASON, _TAIL = LogNormal(0.1, 1.5), LogNormal(0.015, 1.6), 0.15
_MOST_INTERVALS, _MOST_ENTRIES = 256, 4096
_MOST_SERIES, _LEAST_CYCLES = 4096, 1.8
_HOLIDAY = LogNormal(0.005, 1.6)
_DAYS = 35  # A holiday term has this many entries for each month.
_WIDE_START, _FEW_ROWS = 2.5, 8
_SHIFT, _SUDDEN, _MOST_SHIFTS = LogNormal(1.0, 1.0), 3.0, 8
_LEAST_CORRELATION = 0.9  # A date that correlates more with the time moves with it.
_CLEAR_GAIN = 2.0  # Multiplicative changes must gain this much log likelihood.
_EARLY = 1e-3  # Rounding may bring midnight forward by this share of a day.
_SHORT = 2.0**-8  # This keeps a time inside its series' last interval, in float32 too.


@dataclass(frozen=True)
class RandomWalk(Hats):
    """Brownian motion in Lévy's construction, with a path for each series and one for new ones."""

    ends: tuple[float, float] = hidden(
        (0.0, 1.0), compare=False
    )  # They are in the feature's units.
    series: tuple[tuple[float, ...], ...] = hidden((), compare=False)  # It holds a `Series`.

    holds = True

    def basis(self, x: Features) -> Features:
        (first, last), each = self.ends, self.size // self.roots
        along = np.clip((x[..., self.feature, :] - first) / (last - first) * each, 0, each - _SHORT)
        before = each * Series(*self.series).numbers(x) if self.series else 0  # type: ignore[arg-type]
        return (before + along)[..., None, :]

    def scaling(self) -> Scaling:
        runs = [Run(2 ** (-self.depths / 2) / 2, output) for output in range(self.outputs)]
        return Scaling(runs, [self._on_outputs(_RANDOM_WALK)] * self.outputs)


@dataclass(frozen=True)
class Season(Hats):
    """A periodic curve with a heavy-tailed prior, so that a single day can stand out."""

    period: str = hidden("year", compare=False)
    units: tuple[float, float] = hidden((0.0, 1.0), compare=False)
    # This offset keeps times away from the period's boundary, where rounding would matter.
    lead: float = hidden(0.0, compare=False)

    def basis(self, x: Features) -> Features:
        times = unstandardised(x[..., self.feature, :], self.units, Date.fences)
        turns = CALENDAR[self.period].turns(times + self.lead)
        return np.minimum(turns % 1 * self.size, self.size - _SHORT)[..., None, :]

    def scaling(self) -> Scaling:
        runs = [Run(2 ** (-self.depths / 4), output, tail=_TAIL) for output in range(self.outputs)]
        return Scaling(runs, [self._on_outputs(_SEASON)] * self.outputs)


@dataclass(frozen=True)
class Holiday(Lookup):
    """A sparse effect for each day of the year, which can also feed the network.

    A day is known by its `rule`: its "date", or its weekday and which such of its month it is,
    counted from the "first" or the "last".
    """

    rule: str = hidden("date", compare=False)
    units: tuple[float, float] = hidden((0.0, 1.0), compare=False)
    _: KW_ONLY
    feeds: int = 0  # type: ignore[misc]

    def basis(self, x: Features) -> Features:
        times = unstandardised(x[..., self.feature, None, :], self.units, Date.fences)
        days = np.floor(times + _EARLY)
        month = np.floor(months(days + 0.5))
        before, after = days - first_day(month), first_day(month + 1) - 1 - days
        weeks = np.floor((after if self.rule == "last" else before) / 7)
        return _DAYS * (month % 12) + (before if self.rule == "date" else 7 * weeks + days % 7)

    def scaling(self) -> Scaling:
        scales = [_HOLIDAY] * self.feeds + [self._on_outputs(_HOLIDAY)] * self.outputs
        runs = [Run(np.ones(self.size), k, tail=_TAIL) for k in range(len(scales))]
        return Scaling(runs, [*scales])


@dataclass(frozen=True)
class Shifts(Term):
    """Level shifts: step functions of learned size, which a random walk would blur."""

    count: int
    # Each step has a starting time and a series, where 0 means all series.
    starts: tuple[tuple[float, float], ...] = hidden((), compare=False)
    feature: int = hidden(0, compare=False)
    units: tuple[float, float] = hidden((0.0, 1.0), compare=False)
    fences: tuple[float, float] | None = hidden(None, compare=False)
    series: tuple[tuple[float, ...], ...] = hidden((), compare=False)  # It holds a `Series`.

    @property
    def lines(self) -> int:  # type: ignore[override]
        return self.count

    def basis(self, x: Features) -> Features:
        starts, owners = np.transpose(self.starts)[..., None]
        numbers = Series(*self.series).numbers(x)[..., None, :]  # type: ignore[arg-type]
        times = unstandardised(x[..., self.feature, None, :], self.units, self.fences)
        return np.where((times > starts) & (owners * (numbers - owners) == 0), 1.0, 0.0)

    def scaling(self) -> Scaling:
        scaling = Scaling()
        scaling.add_matrix((self.outputs, self.count), 1.0, scaling.add(_SHIFT, self.outputs))
        return scaling


def level_shifts(time_index: TimeIndex, x: Floats, y: Floats) -> list[Shifts]:
    """Propose a step where the latest rows of a series, or of all, leave the level for good.

    Only the last quarter of the span is searched. The random walk follows a longer run by itself.
    """
    times, changes = time_index.times(x.T), []
    is_usual = (time_index.start - time_index.steps.length < times) & ~time_index.is_after(
        times, time_index.end
    )
    for values in y:
        means = _series_means(time_index, x[is_usual], values[is_usual])
        means = means.apply(np.log) if np.all(means > 0) else means
        shared = (means - means.groupby("series").transform("median")).groupby("time").median()
        changes.append(_sudden_changes(pd.concat({0: shared}, names=["series"])))
        if (count := len(time_index.series.codes)) > 1:
            changes.append(_sudden_changes(means.sub(shared * (count > 2), level="time")))
    steps = pd.concat(changes).query(
        f"size > {_SUDDEN} and start > {time_index.end - time_index.span / 4}"
    )
    steps = steps.drop_duplicates(["start", "series"]).nlargest(_MOST_SHIFTS, "size")
    starts = tuple(zip(steps["start"].tolist(), steps["series"].tolist(), strict=True))
    column = time_index.feature, time_index.units, time_index.fences
    return [Shifts(len(starts), starts, *column, time_index.series)] if starts else []


def _sudden_changes(means: pd.Series) -> pd.DataFrame:
    """Return each time's jump between the three rows before and the two or three from then on.

    Its size is in units of the wider of their ranges, or of a usual change if that is more.
    """
    each, rows = means.groupby("series"), means.index.to_frame()
    before, after = (np.array([each.shift(k) for k in lags]) for lags in ((1, 2, 3), (0, -1, -2)))
    after[2] = np.where(np.isnan(after[2]), after[1], after[2])
    jump = np.maximum(
        after.min(axis=0) - before.max(axis=0), before.min(axis=0) - after.max(axis=0)
    )
    usual = 1.5 * each.diff().abs().groupby("series").transform("median").to_numpy()
    unit = np.max([usual, np.ptp(before, axis=0), np.ptp(after, axis=0)], axis=0)
    start = (rows["time"] + rows["time"].groupby(level="series").shift()) / 2
    return rows.assign(size=jump / np.where(usual > 0, unit, np.inf), start=start)


def _series_means(time_index: TimeIndex, x: Floats, y: Floats) -> pd.Series:
    rows = pd.DataFrame(
        {"series": time_index.series.numbers(x.T), "time": time_index.times(x.T), "y": y}
    )
    return rows.groupby(["series", "time"])["y"].mean().dropna()


def time_terms(time_index: TimeIndex, rows: int, feeding: bool) -> list[Lookup]:
    """Return the random walks, seasons and holiday effects that the rows can identify."""
    step, (center, scale) = time_index.steps.length, time_index.units
    ends = (time_index.start - center) / scale, (time_index.end - center) / scale
    most = min(_MOST_INTERVALS, rows / 2)
    shared = RandomWalk(time_index.feature, _power_of_two(time_index.span / step, most), ends=ends)
    terms: list[Lookup] = [shared]
    if 2 < (count := 1 + len(time_index.series.codes)) <= _MOST_SERIES:
        # With a state for each row, the inputs' effects are learned from changes within a series.
        each = _power_of_two(
            min(time_index.span / step, rows / count), min(most, _MOST_ENTRIES / count)
        )
        terms.append(replace(shared, size=count * each, series=time_index.series, roots=count))
    for name, period in seasons(time_index).items():
        size, lead = _power_of_two(period.mean / step, most), min(step, 1.0) / 2
        terms.append(
            Season(time_index.feature, size, period=name, units=time_index.units, lead=lead)
        )
    if step <= 1 and "year" in seasons(time_index):
        day = Holiday(time_index.feature, 12 * _DAYS, units=time_index.units)
        terms.append(replace(day, feeds=int(feeding)))  # A date may matter less at a weekend.
        terms += [replace(day, rule=rule) for rule in ("first", "last")]
    return [term if term.holds else _started(term, rows) for term in terms]


def _started(term: Lookup, rows: int) -> Lookup:
    """Start a term's scale wide if few rows share an entry, lest the noise absorb their peak."""
    return replace(term, first_scale=_WIDE_START * min(1, _FEW_ROWS * term.size / rows))


def seasons(time_index: TimeIndex) -> dict[str, Period]:
    """Return the calendar's periods that are long enough, and recur often enough, to estimate."""
    longest, shortest = time_index.span / _LEAST_CYCLES, 1.9 * time_index.steps.length
    return {
        name: period
        for name, period in CALENDAR.items()
        if time_index.dated and shortest < period.mean < longest
    }


def _power_of_two(wanted: float, most: float | Floats) -> int:
    return 2 ** max(1, int(min(np.ceil(np.log2(wanted)), np.log2(most))))


def movement(time_index: TimeIndex, x: Floats, y: Floats) -> str | None:
    """Return "factors" if a target changes multiplicatively in time, or "amounts" if additively.

    Return None if it has little serial correlation.
    """
    means = _series_means(time_index, x, y)
    is_positive = bool(np.all(means > 0))
    values = means.apply(np.log) if is_positive else means
    steps, changes = (each.groupby("series").diff().dropna() for each in (means, values))
    departures = values - values.groupby("series").transform("mean")
    if not (changes**2).mean() < 1.5 * (departures**2).mean():  # Independence gives 2.
        return None
    # This is the gain in log likelihood from taking logarithms, under Laplace changes.
    sizes = [(each - each.median()).abs().mean() + 1e-300 for each in (steps, changes)]
    gain = len(steps) * (np.log(sizes[0] / sizes[1]) - (values - changes / 2).mean())
    return "factors" if is_positive and gain > _CLEAR_GAIN else "amounts"


def held_in(numbers: Numbers, schema: Schema, x: Floats, time_index: TimeIndex) -> Numbers:
    """Return the model's constants with the time capped at its last training value.

    Dates that move with the time are set back by as much. The network and the linear term take such
    a date as its distance from the time.
    """
    mixing = numbers.whitening
    limits, times = np.outer([-np.inf, np.inf], np.ones(x.shape[1])), time_index.times(x.T)
    usual = x[np.abs(times - (time_index.start + time_index.end) / 2) <= 0.501 * time_index.span]
    pace = np.outer([1, 0], np.arange(x.shape[1]) == time_index.feature) * 1.0
    for column, features in schema.of_kind(Number | Date):
        follows = isinstance(column, Date) and _tracks_time(usual, features.start, time_index)
        if column.is_time or (follows and not time_index.dated):
            rising = slice(features.start, features.start + 1 + bool(getattr(column, "bend", None)))
            limits[1, rising] = usual[:, rising].max(axis=0)
        elif follows:
            pace[1, features.start] = time_index.units[1] / column.scale
            lag = np.eye(x.shape[1])[features.start] - pace[1, features.start] * pace[0]
            if (sd := np.std(usual @ lag)) > 1e-4 and not schema.directions:
                mixing = np.eye(x.shape[1]) if mixing is None else mixing.copy()
                mixing[features.start] = lag / sd
    return numbers._replace(whitening=mixing, limits=limits, pace=pace if pace[1].any() else None)


def _tracks_time(x: Floats, feature: int, time_index: TimeIndex) -> bool:
    both = x.T[[feature, time_index.feature]]
    return bool(np.ptp(both[0]) and np.min(np.corrcoef(both)) > _LEAST_CORRELATION)
