"""Find a table's time column, and the series that its rows fall into."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.core.columns.base import Encoded
from dubito.core.columns.date import Date
from dubito.core.columns.number import Number, fences
from dubito.core.table.schema import Schema
from dubito.core.time.calendar import Steps
from dubito.core.time.clock import Clock, Series, times_of

LEAST_TIMES, _MOST_KEYS = 3, 3
_TOLD_APART, _LEAST_SERIES_ROWS = 0.95, 3
_IN_STEP = 0.9  # a correlation
_CLEAR_GAIN = 2.0


def find_clock(
    schema: Schema, encoded: Mapping[str, Encoded], x: Floats, name: str | None
) -> tuple[Schema, Clock | None]:
    """Unless one is named, it is the latest of the dates, as a sale is later than a birth."""
    dates = [own for own, _ in schema.of_kind(Date) if own.missing < own.rows / 2]
    if not name and not dates:
        return schema, None
    latest = name or max(dates, key=lambda own: own.center).name
    column: Any = next(own for own in schema.columns if own.name == latest)
    times = np.zeros(0)
    if isinstance(column, Number | Date):
        feature, units = schema.find(latest)[1].start, (column.center, column.scale)
        x = x[~encoded[latest].absent]
        times = np.unique(times_of(x[:, feature], units, column.fences))
    elif column.kind == "category":
        raise ValueError(
            f"The time column {name!r} holds labels such as {column.levels[0]!r}, which have no "
            "order. Write them as dates or numbers."
        )
    low, high = fences(times)
    usual = times[(low <= times) & (times <= high)]
    if len(usual) < LEAST_TIMES:
        if name:
            raise ValueError(
                f"The time column {name!r} has fewer than {LEAST_TIMES} different times, which "
                "cannot show how anything moves. Add rows, or leave the role out."
            )
        return schema, None
    dated, ends = isinstance(column, Date), usual[[0, -1, -1]].tolist()
    far = float(times[times > high][0]) if times[-1] > high else None
    series = Series(_keys(schema, x, feature)).widened(x.T)
    place = feature, units, column.fences
    clock = Clock._make([latest, dated, *place, *ends, far, Steps.of(usual, dated), series])
    columns = (replace(own, is_time=True) if own is column else own for own in schema.columns)  # type: ignore[call-arg]
    return replace(schema, columns=tuple(columns)), clock


def _keys(schema: Schema, x: Floats, time: int) -> tuple[int, ...]:
    """The groups, and the fewest categories that then leave a series with one row at a time."""
    levels, groups = schema.coded_features

    def count(*features: int) -> int:
        return len(np.unique(x[:, features] @ np.random.default_rng(0).random(len(features))))

    keys = list(groups)[:_MOST_KEYS]
    while count(time, *keys) < _TOLD_APART * len(x):
        if len(keys) == _MOST_KEYS or not (others := [own for own in levels if own not in keys]):
            return tuple(groups)[:_MOST_KEYS]
        keys.append(max(others, key=lambda own: count(time, *keys, own)))
    # Where most times have one row, any category would part the others by chance.
    recur = len(x) >= max(_LEAST_SERIES_ROWS * count(*keys), 1.5 * count(time, *list(groups)))
    return tuple(keys if recur else list(groups)[:_MOST_KEYS])


def is_panel(clock: Clock, x: Floats) -> bool:
    """Whether most series have a row at most times."""
    times = pd.factorize(x[:, clock.feature])[0]
    cells = pd.unique(times * (1 + len(clock.series.codes)) + clock.series.numbers(x.T))
    return bool(2 * len(cells) > (1 + times.max()) * len(clock.series.codes))


def in_proportion(clock: Clock, x: Floats, y: Floats) -> bool:
    """Whether a target moves through time by factors, more than by amounts."""
    rows = pd.DataFrame({"series": clock.series.numbers(x.T), "time": clock.times(x.T), "y": y})
    means = rows.groupby(["series", "time"])["y"].mean().dropna()
    if not np.all(means > 0) or len(means) <= len(clock.series.codes):
        return False
    logs = means.apply(np.log)
    steps, factors = (own.groupby("series").diff().dropna() for own in (means, logs))
    departures = logs - logs.groupby("series").transform("mean")
    if not np.mean(factors**2) < 1.5 * np.mean(departures**2):  # 2, if no value follows the last
        return False
    # The gain in log likelihood, if either has a Laplace distribution.
    middle = (logs - factors / 2).mean()
    sizes = [np.abs(own - own.median()).mean() + 1e-300 for own in (steps, factors)]
    return bool(len(steps) * (np.log(sizes[0] / sizes[1]) - middle) > _CLEAR_GAIN)


def limits(schema: Schema, x: Floats, clock: Clock) -> Floats:
    """(2, features): the least and the most that the terms see, where nothing is to extrapolate.

    That is the time, and any date that keeps in step with it, but not their seasons.
    """
    found, times = np.outer([-np.inf, np.inf], np.ones(x.shape[1])), clock.times(x.T)
    usual = x[np.abs(times - (clock.start + clock.end) / 2) <= 0.501 * clock.span]
    for column, own in schema.of_kind(Number | Date):
        if column.is_time or (isinstance(column, Date) and _in_step(usual, own.start, clock)):
            rising = slice(own.start, own.start + 1 + bool(getattr(column, "bend", None)))
            found[1, rising] = usual[:, rising].max(axis=0)
    return found


def _in_step(x: Floats, feature: int, clock: Clock) -> bool:
    both = x.T[[feature, clock.feature]]
    return bool(np.ptp(both[0]) and np.min(np.corrcoef(both)) > _IN_STEP)
