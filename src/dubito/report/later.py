"""The report's figures for rows in time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from dubito.common import checks, notes
from dubito.estimators.base import fitted_of
from dubito.forecast.future import clock_of, known_ahead, naming
from dubito.report.horizons import by_horizon, steps_ahead
from dubito.report.plots import forecasts

_LEAST_TIMES, _FITTED_SHARE, _HORIZON = 8, 0.8, 12


def figures(
    model: Any, inputs: pd.DataFrame, y: Any, level: float
) -> Iterator[tuple[Callable[..., Any], str]]:
    """Each with its caption. A table with no later rows is split in time, for a fit of its own."""
    fitted = fitted_of(model)
    if fitted.posterior.course is None:
        return
    clock, frame = clock_of(fitted), fitted.schema.select(inputs)
    x = fitted.schema.encode(frame).values
    times, target = clock.times(x.T), _first_outcome(model)
    fan = partial(forecasts.forecast, X=inputs, y=y, level=level, target=target)
    if steps_ahead(clock, x).any():
        yield partial(fan, model), "The table's rows after the training rows, and their forecast."
        yield from _by_horizon(model, inputs, y, level)
        return
    held, keys = known_ahead(fitted), naming(fitted)[1:]
    ordered = frame.iloc[np.argsort(times, kind="stable")][[*keys, *held]]
    last = ordered.groupby(keys, dropna=False, observed=True).tail(1) if keys else ordered.tail(1)
    caption = f", if {checks.listing(held)} stay{'s' * (len(held) == 1)} as last seen" * bool(held)
    yield partial(fan, model, future=last if held else None), f"The next {_HORIZON} steps{caption}."
    if len(distinct := np.unique(times)) < _LEAST_TIMES:
        return
    earlier = times < distinct[int(_FITTED_SHARE * len(distinct))]
    try:
        with notes.silenced():
            trial = clone(model).set_params(effort="quick").fit(inputs[earlier], y[earlier])
    except ValueError:  # such as a class that only the later rows have
        return
    yield (
        partial(fan, trial),
        "A quick fit to the first four fifths of the times, set against the rest.",
    )
    yield from _by_horizon(trial, inputs, y, level)


def _first_outcome(model: Any) -> str:
    targets = fitted_of(model).targets
    return targets.outcomes[targets.positive or 0]


def _by_horizon(
    model: Any, inputs: pd.DataFrame, y: Any, level: float
) -> Iterator[tuple[Any, str]]:
    with notes.silenced():
        bands = by_horizon(fitted_of(model), inputs, y, level)
    names = next(iter(bands.values()), {}).keys()
    if names & {"rmse", "accuracy"}:
        hint = " With the earlier rows in the table, the last value would be shown beside it."
        caption = "That forecast, by how far ahead the rows lie."
        yield (
            partial(forecasts.draw_errors, bands),
            caption + hint * all("last" not in k for k in names),
        )
    if "coverage" in names:
        caption = "Its coverage. Rows that are close in time tend to miss together."
        yield partial(forecasts.draw_coverage, bands, level), caption
