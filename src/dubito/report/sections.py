"""Build the report's images and tables: drift, totals, surprising rows and forecasts."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import clone

from dubito.common import checks, notes
from dubito.estimators.base import fitted_of
from dubito.explain import drift
from dubito.explain.shapley import explain
from dubito.explain.totals import total
from dubito.forecast.future import known_ahead, naming, time_index_of
from dubito.prediction.fitted import Fitted
from dubito.prediction.outcomes import outcome_title
from dubito.report.horizons import by_horizon, steps_ahead
from dubito.report.plots import effects, forecasts, style
from dubito.report.review import MOST_ROWS, Review
from dubito.report.verdicts import Verdict, number

_MOST_LINES, _RASTER_DPI = 200, 170
SHOWN_INPUTS, _WATERFALLS, _BACKGROUND = 3, 2, 200
_MIN_TIMES, _FITTED_SHARE, _HORIZON = 8, 0.8, 12


class Picture(NamedTuple):
    """A picture holds an image as a data URL, and its caption."""

    source: str
    caption: str


def picture(draw: Callable[..., Any], caption: str) -> Picture:
    """Draw a figure and return it as an SVG image, with its text in the reader's fonts.

    An image, unlike inline SVG, cannot inject a user's text into the page.
    """
    figure, content = Figure(style.SIZE, layout="compressed"), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        draw(ax=(ax := figure.subplots()))
        style.space_ticks(ax)
        blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(content, format="svg", dpi=_RASTER_DPI, metadata=blank)
    encoded = base64.b64encode(content.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption)


def as_table(records: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the header and cells of a table. If it must be cut, flagged records come first."""

    def cell(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return number(value) if isinstance(value, float) else style.cell(value)

    names = [name for name, value in records[0].items() if value is not None]
    if len(records) > _MOST_LINES:
        records = sorted(
            records, key=lambda record: not (record.get("off") or record.get("shifted"))
        )
    rows = [[cell(record[name]) for name in names] for record in records[:_MOST_LINES]]
    header = [name.replace("_", " ") for name in names]
    return {"header": header, "rows": rows, "more": len(records) - len(rows)}


def shifts(fitted: Fitted, inputs: pd.DataFrame) -> tuple[list[Verdict], dict[str, Any] | None]:
    """Return the verdict on drift from the training rows, and the table of distances."""
    if (distances := drift.drift(fitted, inputs)).empty:
        return [], None
    text = drift.sentence(fitted, distances)
    headline = "The inputs have shifted." if text else "The inputs are like those in training."
    ranked = distances.sort_values("distance", ascending=False).reset_index().to_dict("records")
    detail = text or "No column other than time differs by more than chance."
    return [Verdict(not text, headline, detail)], as_table(ranked)


def totals(
    fitted: Fitted, inputs: pd.DataFrame, by: pd.DataFrame | None, level: float, which: int
) -> dict[str, Any]:
    """Return the table of predicted totals, over all rows and by segment."""
    name = fitted.targets.outcomes[which]
    tables = [
        total(fitted, inputs, labels, level, name)
        for labels in ([None] if by is None else [by, None])
    ]
    records = [
        {"segment": ", ".join(map(style.cell, key if isinstance(key, tuple) else [key])), **record}
        for table in tables[::-1]
        for key, record in table.to_dict("index").items()
    ]
    kind = "The total of " if fitted.targets.classes is None else "The number of rows of the class "
    return as_table(records) | {"title": f"{kind}{name}, with {level * 100:g}% intervals."}


def draw_predicted(fitted: Fitted, inputs: pd.DataFrame, which: int, ax: Axes | None) -> Axes:
    """Draw a histogram of the predicted means or probabilities."""
    rows = inputs.sample(min(len(inputs), MOST_ROWS), random_state=0)
    distribution = fitted.predictive(fitted.schema.encode(rows))
    means = distribution.mean if fitted.targets.classes is None else distribution.probabilities
    ax = style.axes(ax, f"predicted {outcome_title(fitted.targets, which)}", "rows")
    ax.hist(np.reshape(means, (len(rows), -1))[:, which], 30, color=style.BLUE, alpha=0.7)
    return ax


def surprises(
    review: Review, target: int, inputs: pd.DataFrame, names: list[str]
) -> dict[str, Any]:
    """Return the table of the least expected rows, with waterfall plots of the first few."""

    def outcome(row: int) -> list[str]:
        if review.classes:
            probabilities = review.held_out.mean[:, row]
            seen = int(review.y[0, row])
            return [
                review.classes[seen],
                review.classes[probabilities.argmax()],
                f"{probabilities[seen]:.1%}",
            ]
        lower, upper = review.interval[:, target, row]
        seen_value, mean, low, high = (
            number(value, upper - lower or None)
            for value in (review.y[target, row], review.fitted_mean[target, row], lower, upper)
        )
        if review.bounds.censored[target, row]:
            (seen_value,) = review.bounds.texts(target, np.array([row]))
        return [seen_value, mean, f"{low}\xa0to\xa0{high}"]

    chosen = review.surprising(target)
    table = inputs.iloc[review.positions[chosen]]
    about = review.y[0, chosen].astype(int) if review.classes else [target] * len(chosen)
    names_of = review.fitted.targets.outcomes
    background = inputs.iloc[review.positions[:: 1 + len(review.positions) // _BACKGROUND]]
    explanations = {
        k: explain(review.fitted, table, background, review.level, names_of[k])
        for k in set(about if names else [])
    }

    def why(rank: int) -> str:
        steps = (
            explanations[about[rank]].mean.iloc[rank] if explanations else pd.Series(dtype=float)
        )
        largest = steps[steps.abs().nlargest(SHOWN_INPUTS).index]
        return ", ".join(
            f"{k}\xa0{'+' * (v > 0)}{number(v, largest.iloc[0])}" for k, v in largest.items() if v
        )

    pictures = [
        picture(
            partial(effects.draw_waterfall, explanations[about[rank]], rank, table.iloc[rank]),
            f"Why row {review.positions[chosen[rank]] + 1} got its prediction. The black bars are "
            f"each step's {review.level * 100:g}% interval.",
        )
        for rank in range(len(chosen[:_WATERFALLS]) if explanations else 0)
    ]
    last = "probability of observed" if review.classes else f"{review.level * 100:g}% interval"
    rows = []
    for rank, row in enumerate(chosen):
        position = review.positions[row]
        cells = [style.cell(inputs[name].iloc[position]) for name in names]
        rows.append([position + 1, *outcome(row), *cells, why(rank) or "no input stands out"])
    return {
        "header": ["row", f"observed {review.targets[target]}", "predicted", last, *names, "why"],
        "pictures": pictures,
        "rows": rows,
    }


def forecast_figures(
    model: Any, inputs: pd.DataFrame, y: Any, level: float
) -> Iterator[tuple[Callable[..., Any], str]]:
    """Yield a drawing function and a caption for each figure of forecasts.

    If the table has no rows after the training rows, a quick fit to its earlier part is a backtest.
    """
    fitted = fitted_of(model)
    if fitted.posterior.state_space is None:
        return
    time_index, frame = time_index_of(fitted), fitted.schema.select(inputs)
    x = fitted.schema.encode(frame).values
    times, target = time_index.times(x.T), _first_outcome(model)
    fan = partial(forecasts.forecast, X=inputs, y=y, level=level, target=target)
    if steps_ahead(time_index, x).any():
        yield partial(fan, model), "The table's rows after the training rows, and their forecast."
        yield from _by_horizon(model, inputs, y, level)
        return
    held, keys = known_ahead(fitted), naming(fitted)[1:]
    ordered = frame.iloc[np.argsort(times, kind="stable")][[*keys, *held]]
    last = ordered.groupby(keys, dropna=False, observed=True).tail(1) if keys else ordered.tail(1)
    caption = f", if {checks.listing(held)} stay{'s' * (len(held) == 1)} as last seen" * bool(held)
    yield partial(fan, model, future=last if held else None), f"The next {_HORIZON} steps{caption}."
    if len(distinct := np.unique(times)) < _MIN_TIMES:
        return
    earlier = times < distinct[int(_FITTED_SHARE * len(distinct))]
    try:
        with notes.silenced():
            backtest = clone(model).set_params(effort="quick").fit(inputs[earlier], y[earlier])
    except ValueError:  # such as a class that only the later rows have
        return
    yield (
        partial(fan, backtest),
        "A quick fit to the first four fifths of the times, set against the rest.",
    )
    yield from _by_horizon(backtest, inputs, y, level)


def _first_outcome(model: Any) -> str:
    targets = fitted_of(model).targets
    return targets.outcomes[targets.positive or 0]


def _by_horizon(
    model: Any, inputs: pd.DataFrame, y: Any, level: float
) -> Iterator[tuple[Any, str]]:
    """Yield the figures of forecast error and coverage by horizon, with their captions."""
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
