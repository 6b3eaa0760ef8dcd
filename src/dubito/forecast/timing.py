"""Find a table's time column, and the series that its rows fall into."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.core.columns.base import unstandardised
from dubito.core.columns.date import Date
from dubito.core.columns.number import Number, fences
from dubito.core.table.schema import Schema
from dubito.forecast.calendar import Steps, instants
from dubito.forecast.clock import NO_TIME, Clock, Series
from dubito.training.table import Training

LEAST_TIMES, _MOST_KEYS = 3, 3
_TOLD_APART, _LEAST_SERIES_ROWS = 0.95, 3


def with_clock(table: Training, name: str | None) -> Training:
    """The table with its time, which is the column of that name if one is given."""
    schema, clock = find_clock(table.schema, table.x, table.targets.summary(table.y)[:, 0], name)
    return table._replace(
        schema=schema, clock=clock, is_panel=bool(clock and is_panel(clock, table.x))
    )


def find_clock(
    schema: Schema, x: Floats, y: Floats, name: str | None
) -> tuple[Schema, Clock | None]:
    """Unless one is named, it is the latest of the dates that `y` follows, or else of all.

    The latest, since a sale is later than a birth.
    """
    dates = [own for own, _ in schema.of_kind(Date) if own.missing < own.rows / 2]
    if not name and not dates:
        return schema, None

    def merit(own: Date) -> tuple[bool, float]:
        return bool(dates[1:]) and _runs_along(x[:, schema.find(own.name)[1].start], y), own.center

    latest = name or max(dates, key=merit).name
    column: Any = next(own for own in schema.columns if own.name == latest)
    times = np.zeros(0)
    if isinstance(column, Number | Date):
        feature, units = schema.find(latest)[1].start, (column.center, column.scale)
        x = x[x[:, schema.find(latest)[1].stop - 1] <= 0] if column.missing else x
        times = np.unique(unstandardised(x[:, feature], units, column.fences))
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
    is_far = times > usual[-1] + NO_TIME * np.ptp(usual)
    far = float(times[is_far][0]) if is_far.any() else None
    if len(apart := times[(times > high) & ~is_far]):
        notes.note(
            f"{checks.counted(len(apart), 'value')} of {latest!r} came long after all others, so "
            "forecasts start before that. If those rows are real, give them to `update`."
        )
    series = Series(_keys(schema, x, feature)).widened(x.T)
    place, zone = (feature, units, column.fences), column.zone if dated else None
    steps = Steps.of(np.unique(instants(usual, zone)), dated, zone)
    clock = Clock._make([latest, dated, *place, *ends, far, steps, series, zone])
    columns = (replace(own, is_time=True) if own is column else own for own in schema.columns)  # type: ignore[call-arg]
    return replace(schema, columns=tuple(columns)), clock


def _runs_along(times: Floats, y: Floats) -> bool:
    """Whether rows that are next to each other in time are alike, beyond chance."""
    order = np.lexsort((np.random.default_rng(0).random(len(y)), times))
    ranks = pd.Series(y[order]).rank(pct=True).dropna().to_numpy() - 0.5
    return bool(ranks[1:] @ ranks[:-1] * len(ranks) ** 0.5 > 3 * ranks @ ranks)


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
