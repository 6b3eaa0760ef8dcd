"""Find a table's time column, and the series that its rows fall into."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.data.columns.base import unstandardised
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number, fences
from dubito.data.date_parts import DateParts
from dubito.data.roles import time_column
from dubito.data.schema import Schema
from dubito.forecast.calendar import Steps, days_of, instants
from dubito.forecast.time_index import NO_TIME, Series, TimeIndex
from dubito.io.cells.interpret import infer
from dubito.io.frames import as_frame, match_columns
from dubito.preprocessing.table import Encoding, TrainingTable

LEAST_TIMES, _MOST_KEYS = 3, 3
_TOLD_APART, _LEAST_SERIES_ROWS = 0.95, 3


def timed(X: Any, how: Encoding, encode: Callable[[Encoding], TrainingTable]) -> TrainingTable:
    """Encode the table, with the time column that the roles name or else the likeliest one."""
    is_stated = "time" in how.roles or how.literal
    if not is_stated and (others := _other_dates(X, how)):
        chosen: Any = next(iter(others))
        if not isinstance(X, pd.DataFrame) or X.shape[1]:
            with notes.silenced():
                chosen = _likeliest(encode(how), others)
        how = how._replace(roles={**how.roles, "time": chosen}) if chosen in others else how
    table = encode(how)
    schema = table.schema
    name = schema.dating.name if schema.dating else time_column(schema.names, how.roles)
    if not (chosen := name if name or is_stated else _likeliest(table, {})):
        return table
    schema, time_index = _build_time_index(schema, table.x, chosen, is_stated)
    return table._replace(
        schema=schema,
        time_index=time_index,
        is_panel=bool(time_index and is_panel(time_index, table.x)),
    )


def time_columns(table: TrainingTable) -> list[str]:
    """Return the columns that the time is read from."""
    return (
        (table.schema.dating or DateParts(table.time_index.name)).columns
        if table.time_index
        else []
    )


def _other_dates(X: Any, how: Encoding) -> dict[DateParts, Floats]:
    """Return candidate times from the index, or from columns of date parts with no stated role."""
    candidates: dict[DateParts, Floats] = {}
    for dating in DateParts.guesses(X):
        frame = as_frame(dating.with_index(X))[0]
        directions = how.directions if how.directions is not None else {}
        directions = directions if isinstance(directions, Mapping) else dict(enumerate(directions))
        stated = [*how.kinds, *(k for k in directions if directions[k])]
        stated += [k for columns in how.roles.values() for k in np.ravel(np.array(columns, object))]
        names = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in stated]
        is_taken = set(match_columns(frame.columns, names).values()) & set(dating.columns)
        if is_taken or any(other.name == dating.name for other in candidates):
            continue
        with contextlib.suppress(ValueError), notes.silenced():  # A month may be 13, say.
            if dating.parts and frame[dating.name].dtype.kind == "M":
                continue
            dates = infer(dating.completed(frame)[dating.name], dating.name)[0].values
            if dates.dtype.kind != "M" or dates.nunique() < LEAST_TIMES:
                continue
            is_weekday = dating.parts[2:] and dates.dt.day.max() <= 7
            is_count = dating.parts and dates.dt.year.min() < 1000
            if dates.isna().mean() < 0.5 and not (is_weekday or is_count):
                candidates[dating] = days_of(dates)
    return candidates


def _likeliest(table: TrainingTable, others: Mapping[DateParts, Floats]) -> Any:
    """Return the name of a date column, or one of the others, or None if there is neither.

    The target is regressed on the other inputs and a cubic in each date. The date whose earlier
    residuals best predict its later ones is chosen, if any does so beyond chance. Otherwise it is
    the latest of those whose trend counts, or else of all, since a sale is later than a birth.
    """
    schema, rows = table.schema, slice(None, None, 1 + len(table.x) // 5000)
    dates: dict[Any, Floats] = {
        column.name: unstandardised(
            table.x[rows, at.start], (column.center, column.scale), column.fences
        )
        for column, at in schema.of_kind(Date)
        if column.missing < column.rows / 2
    }
    for dating, days in others.items():  # One that repeats a column adds nothing.
        times, slack = days[table.positions[rows]], 31 if len(dating.parts) == 2 else 1
        if not any(np.mean(np.abs(column - times) < slack) > 0.9 for column in dates.values()):
            dates[dating] = np.nan_to_num(times, nan=float(np.nanmedian(days)))
    if len(dates) < 2:
        return next(iter(dates), None)
    x, y = table.x.copy(), table.targets.summary(table.y)[rows, 0].clip(-4, 4)
    for column, at in schema.of_kind(Number | Date):
        x[:, at] *= column.kind != "date" and all(column.name not in k.columns for k in others)
    inputs = table._replace(x=x).uncoded()[rows, : min(200, len(y) // 4)]
    winsorised = {key: times.clip(*fences(times)) for key, times in dates.items()}
    trends = {key: np.vander((t - t.mean()) / (t.std() or 1), 4) for key, t in winsorised.items()}

    def residuals(without: Any) -> Floats:
        design = np.hstack([inputs, *(trend for key, trend in trends.items() if key != without)])
        return y - design @ np.linalg.lstsq(design, y)[0]

    errors = residuals(None)

    def merit(key: Any) -> tuple[float, bool, float]:
        by_time = pd.Series(errors).groupby(dates[key]).mean()
        forecasts = (
            by_time.ewm(halflife=k).mean().shift(fill_value=0)[dates[key]] for k in (1, 10)
        )
        noise = np.sqrt(np.mean(errors**2)) + 1e-6
        z = max(errors @ f / (noise * np.linalg.norm(f) + 1e-12) for f in forecasts)
        # With no trend, the gain is χ² with 3 degrees of freedom.
        gain = np.sum(residuals(key) ** 2 - errors**2) / noise**2
        return z * (z > 3.5), gain > 12, winsorised[key].mean()

    return max(dates, key=merit)


def _build_time_index(
    schema: Schema, x: Floats, name: str, stated: bool
) -> tuple[Schema, TimeIndex | None]:
    """Return the schema with the time column marked, and its index if it has enough times."""
    column: Any = next(each for each in schema.columns if each.name == name)
    times = np.zeros(0)
    if isinstance(column, Number | Date):
        feature, units = schema.find(name)[1].start, (column.center, column.scale)
        x = x[x[:, schema.find(name)[1].stop - 1] <= 0] if column.missing else x
        times = np.unique(unstandardised(x[:, feature], units, column.fences))
    elif column.kind == "category":
        raise ValueError(
            f"The time column {name!r} holds labels such as {column.levels[0]!r}, which have no "
            "order. Write them as dates or numbers."
        )
    low, high = fences(times)
    usual = times[(low <= times) & (times <= high)]
    if len(usual) < LEAST_TIMES:
        if stated:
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
            f"{checks.counted(len(apart), 'value')} of {name!r} came long after all others, so "
            "forecasts start before that. If those rows are real, give them to `update`."
        )
    series = Series(_keys(schema, x, feature)).widened(x.T)
    place, zone = (feature, units, column.fences), column.zone if dated else None
    steps = Steps.of(np.unique(instants(usual, zone)), dated, zone)
    time_index = TimeIndex._make([name, dated, *place, *ends, far, steps, series, zone])
    columns = (replace(each, is_time=True) if each is column else each for each in schema.columns)  # type: ignore[call-arg]
    return replace(schema, columns=tuple(columns)), time_index


def _keys(schema: Schema, x: Floats, time: int) -> tuple[int, ...]:
    """Return the features that identify a series.

    They are the groups, and the fewest categories that then leave a series with one row at a time.
    """
    levels, groups = schema.coded_features

    def count(*features: int) -> int:
        return len(np.unique(x[:, features] @ np.random.default_rng(0).random(len(features))))

    keys = list(groups)[:_MOST_KEYS]
    while count(time, *keys) < _TOLD_APART * len(x):
        if len(keys) == _MOST_KEYS or not (
            others := [feature for feature in levels if feature not in keys]
        ):
            return tuple(groups)[:_MOST_KEYS]
        keys.append(max(others, key=lambda feature: count(time, *keys, feature)))
    # Where most times have one row, any category would part the others by chance.
    recur = len(x) >= max(_LEAST_SERIES_ROWS * count(*keys), 1.5 * count(time, *list(groups)))
    return tuple(keys if recur else list(groups)[:_MOST_KEYS])


def is_panel(time_index: TimeIndex, x: Floats) -> bool:
    """Return whether most series have a row at most times."""
    times = pd.factorize(x[:, time_index.feature])[0]
    cells = pd.unique(times * (1 + len(time_index.series.codes)) + time_index.series.numbers(x.T))
    return bool(2 * len(cells) > (1 + times.max()) * len(time_index.series.codes))
