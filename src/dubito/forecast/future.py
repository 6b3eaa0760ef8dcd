"""Build the rows to forecast: each series at each step after the last training row."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.data.date_parts import DateParts
from dubito.forecast.calendar import instants, on_clocks, stamps
from dubito.forecast.time_index import TimeIndex
from dubito.io.cells.labels import to_labels
from dubito.io.frames import as_frame, match_columns
from dubito.prediction.fitted import Fitted
from dubito.prediction.table import beside, prediction_table

_STEP = -1  # This label of the step column cannot clash with the others, which are text.


def forecast(fitted: Fitted, horizon: int, future: Any, level: float) -> pd.DataFrame:
    """Return the table of forecasts. With one target, the columns' names omit the target's."""
    rows, names = future_rows(fitted, horizon, future), fitted.targets.names
    predictions = prediction_table(fitted, rows, [level])
    if fitted.targets.classes is None:
        predictions = predictions.drop(columns=[f"{name}_model_sd" for name in names])
    if len(names) == 1:
        predictions.columns = predictions.columns.str.removeprefix(f"{names[0]}_")
    return labelled(fitted, rows, predictions)


def labelled(fitted: Fitted, rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Put the time and the series of `future_rows` before their predictions."""
    time, *keys = naming(fitted)
    times = pd.DataFrame((fitted.schema.dating or DateParts(time)).split(rows.index))
    return beside(times.join(rows[keys].reset_index(drop=True)), predictions)


def time_index_of(fitted: Fitted) -> TimeIndex:
    """Return the fit's time index, or raise a ValueError if it has no time column."""
    if fitted.posterior.state_space is None:
        raise ValueError(
            "The model has no time column, so nothing comes next. Fit it with one: "
            "roles={'time': ...}, or --time."
        )
    return fitted.posterior.state_space.time_index


def naming(fitted: Fitted) -> list[str]:
    """Return the names of the time column and of the columns that identify a series."""
    time_index, names = time_index_of(fitted), fitted.schema.feature_names
    return [time_index.name, *(names[feature] for feature in time_index.series.features)]


def known_ahead(fitted: Fitted) -> list[str]:
    """Return the names of the other inputs, whose future values the user must supply."""
    columns, given = (*fitted.schema.used, *fitted.schema.needed), naming(fitted)
    return [column.name for column in columns if column.name not in given and not column.optional]


def shown(time_index: TimeIndex, times: Floats) -> Any:
    """Convert the time index's values to the type that the time column has."""
    return _as_column(time_index, instants(times, time_index.zone))


def _as_column(time_index: TimeIndex, times: Floats) -> Any:
    """Convert instants to dates in the column's zone, or to rounded numbers."""
    if time_index.dated:
        return stamps(times, time_index.zone, "ms" if time_index.steps.length > 1e-6 else "us")
    times = times.round(7 - int(np.floor(np.log10(time_index.steps.length))))
    return times if np.any(times % 1) else times.astype(int)


def future_rows(fitted: Fitted, horizon: int, future: Any) -> pd.DataFrame:
    """Return all of the model's inputs, series by series. The index has the times to show."""
    checks.whole("horizon", horizon)
    time_index, (time, *keys), schema = time_index_of(fitted), naming(fitted), fitted.schema
    now = schema.find(time)[0].high  # This instant is unique even in a repeated hour.
    if (
        not time_index.zone
        or abs(on_clocks(np.array([now]), time_index.zone)[0] - time_index.now) > 1e-7
    ):
        now = instants(np.array([time_index.now]), time_index.zone)[0]
    times, wanted = time_index.steps.after(now, horizon), known_ahead(fitted)
    given = pd.DataFrame(index=[0]) if future is None else _by_name(fitted, future)
    if absent := [name for name in wanted if name not in given]:
        first, last = _as_column(time_index, times[[0, -1]]).astype(str)
        raise ValueError(
            f"A forecast needs {checks.listing(absent, most=20)} for each {time!r} from {first} to "
            f"{last}. Give a table of them as `future` (--future), or fit without what cannot be "
            "known ahead."
        )
    series = pd.DataFrame(index=range(len(time_index.series.codes)))
    for name, entries in zip(keys, time_index.series.entries(), strict=True):
        series[name] = _labels(schema.find(name)[0].levels)[entries.astype(int)]
    named = [name for name in keys if name in given]
    if time in given:
        given = _at_times(fitted, given, now, times, named)
    elif not named and len(series) > 1 and len(given) == len(series) * horizon:
        given[keys], named = series.loc[series.index.repeat(horizon)].set_axis(given.index), keys
    if time not in given:
        given = _by_position(given, horizon, named)
        given[time] = times[given[_STEP]]
    rows = _for_series(fitted, given, series, named).infer_objects()
    if hidden := [name for name in keys if name not in named and schema.find(name)[0].digests]:
        notes.note(
            f"A model file does not hold the rare labels of {checks.listing(hidden)}, so those "
            "series are numbered. To see them by name, list them in `future` (--future)."
        )
    row_times = rows[time].to_numpy()
    rows.index = _as_column(time_index, row_times)
    rows[time] = _as_column(
        time_index,
        np.where(
            np.isnan(_steps_named(time_index, row_times, times)), row_times, times[rows[_STEP]]
        ),
    )
    return rows.reindex(
        columns=[
            column.name for column in schema.columns if column.name in rows or not column.optional
        ]
    )


def _by_name(fitted: Fitted, future: Any) -> pd.DataFrame:
    """Return the user's `future` table with its columns named as in the training table."""
    time, dating = time_index_of(fitted).name, fitted.schema.dating
    if isinstance(future, pd.Series | pd.DataFrame):
        future = DateParts(time).with_index(pd.DataFrame(future))
        future = future.reset_index([k for k in future.index.names if k and k not in future])
    frame, named = as_frame(future)
    if not (named and fitted.schema.named):
        wanted = known_ahead(fitted)
        return (
            frame.set_axis(wanted, axis=1)
            if frame.shape[1] == len(wanted)
            else fitted.schema.select(future)
        )
    matches = match_columns(frame.columns, [column.name for column in fitted.schema.columns])
    unmatched = frame.drop(columns=list(matches.values()))
    others = unmatched.select_dtypes(["datetime", "datetimetz"]).columns
    if time not in matches and len(others):
        raise ValueError(f"`future` has the dates {others[0]!r}. Call them {time!r}, or drop them.")
    frame = frame[list(matches.values())].set_axis(list(matches), axis=1)
    return dating.completed(frame) if dating and time in frame else frame


def _labels(levels: tuple[str, ...]) -> Any:
    """Return a category's labels, indexed by their codes. Whole numbers become integers again."""
    with contextlib.suppress(ValueError):
        if all(str(int(level)) == level for level in levels):
            return np.array([None, *map(int, levels)], object)
    return np.array([None, *levels], object)


def _series_of(rows: pd.DataFrame, named: list[str]) -> Ints:
    """Number each row's series by its labels in the `named` columns."""
    labels = [0 * rows.index, *(to_labels(rows[name]).to_numpy() for name in named)]
    return rows.groupby(labels, sort=False, dropna=False).ngroup().to_numpy()  # type: ignore[no-any-return]


def _steps_named(time_index: TimeIndex, given: Floats, times: Floats) -> Floats:
    """Return the step that each time stands for, or NaN for all if they stand for themselves.

    A month, a quarter or a year may be named by another of its days, if every one is.
    """
    steps, none = time_index.steps, np.full(len(given), np.nan)
    if not steps.months or steps.days[1:] or np.isin(given.round(6), times.round(6)).any():
        return none
    distinct, which = np.unique(given, return_inverse=True)
    dates = stamps(np.append(distinct, times[0]), time_index.zone, "ms")
    month = np.asarray(12 * dates.year + dates.month, float)
    first = month[-1] - (steps.months - 1) * (dates[-1].day > 21)  # A late day ends its period.
    indices = (month[:-1] - first) // steps.months
    is_one_each = np.array_equal(indices[indices >= 0][: len(times)], np.arange(len(times)))
    return indices[which] if is_one_each else none


def _at_times(
    fitted: Fitted, given: pd.DataFrame, now: float, times: Floats, named: list[str]
) -> pd.DataFrame:
    """Keep each series' first times after the training rows, one for each step of the horizon."""
    time_index = time_index_of(fitted)
    column = fitted.schema.find(time_index.name)[0]
    given[time_index.name] = parsed = column.parse(given[time_index.name])
    is_past = _steps_named(time_index, parsed, times) < 0
    is_later = (parsed > now + 1e-4 * time_index.steps.length) & ~is_past
    given = given[is_later].copy()
    given[_STEP] = given[time_index.name].groupby(_series_of(given, named)).rank(method="dense") - 1
    given = given[given[_STEP] < len(times)].astype({_STEP: int})
    series = _series_of(given, named)
    cells = pd.DataFrame({"series": series, "time": given[time_index.name].to_numpy()})
    if (unnamed := [k for k in naming(fitted)[1:] if k not in named]) and cells.duplicated().any():
        raise ValueError(f"`future` has several rows for one time. Add {checks.listing(unnamed)}.")
    cells = cells.drop_duplicates()
    counts, shared = np.bincount(cells["series"], minlength=1), cells["time"].value_counts()
    shared = shared.index[shared > len(counts) / 2].sort_values()[: len(times)]
    held = np.bincount(cells["series"], cells["time"].isin(shared), minlength=1)
    for which in np.flatnonzero((counts < len(times)) | (held < len(shared))):
        present = cells["time"][cells["series"] == which].to_numpy()
        lacking = [
            *shared.difference(present),
            *time_index.steps.after(present.max(initial=now), 1),
        ][:1]
        step = int(np.sum(present < lacking[0]))
        of = "".join(f" and {k!r} {v}" for k in named for v in given[k][series == which][:1])
        raise ValueError(
            f"`future` has no row for {time_index.name!r} "
            f"{_as_column(time_index, np.array(lacking)).astype(str)[0]}{of}. "
            f"Add it{f', or set the horizon to {step}' * bool(step)}."
        )
    return given


def _by_position(given: pd.DataFrame, horizon: int, named: list[str]) -> pd.DataFrame:
    """Assign steps to rows that have no times. A series has a row for each step, or one for all."""
    series = _series_of(given, named)
    counts = np.bincount(series)
    if not np.isin(counts, [1, horizon]).all():
        raise ValueError(
            f"`future` has no time column, so it needs {checks.counted(horizon, 'row')}"
            f"{' for each series' * bool(named)}, or one that holds for all steps. Add the times."
        )
    order = np.argsort(series, kind="stable")
    given = given.iloc[order.repeat(horizon // counts[series[order]])].reset_index(drop=True)
    given[_STEP] = given.index % horizon
    return given


def _for_series(
    fitted: Fitted, given: pd.DataFrame, series: pd.DataFrame, named: list[str]
) -> pd.DataFrame:
    """Expand the rows by series. One that omits a label applies to each series that matches it."""
    if named == list(series):
        numbers = _series_of(given, named)
        return given.iloc[np.lexsort((given[_STEP], numbers))].reset_index(drop=True)
    given = given.sort_values(_STEP, kind="stable")
    series_keys, given_keys = np.zeros(len(series)), np.zeros(len(given))
    for name in named:
        column = fitted.schema.find(name)[0]
        series_keys, given_keys = (
            code * (len(column.levels) + 2) + column.parse(rows[name])
            for code, rows in ((series_keys, series), (given_keys, given))
        )
    first, second = (
        pd.DataFrame({"key": keys}).reset_index() for keys in (series_keys, given_keys)
    )
    pairs = first.merge(second, on="key")
    if pairs.empty:
        raise ValueError(
            f"No series has the labels in `future`. Give all of {checks.listing(series)}."
        )
    parts = series.iloc[pairs["index_x"]], given.drop(columns=named).iloc[pairs["index_y"]]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
