"""What a report says of a table as a whole, with or without its targets."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dubito.core.fitted.fitted import Fitted
from dubito.core.fitted.outcomes import outcome_title
from dubito.judging import drift
from dubito.judging.totals import total
from dubito.report.plots import style
from dubito.report.verdicts import Verdict, number

_MOST_LINES, _MOST_ROWS = 200, 5000


def as_table(records: list[dict[str, Any]]) -> dict[str, Any]:
    """For the page. Of very many lines, those that are marked come first."""

    def cell(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" * value
        return number(value) if isinstance(value, float) else style.cell(value)

    names = [name for name, value in records[0].items() if value is not None]
    if len(records) > _MOST_LINES:
        records = sorted(records, key=lambda own: not (own.get("off") or own.get("shifted")))
    rows = [[cell(own[name]) for name in names] for own in records[:_MOST_LINES]]
    header = [name.replace("_", " ") for name in names]
    return {"header": header, "rows": rows, "more": len(records) - len(rows)}


def shifts(fitted: Fitted, inputs: pd.DataFrame) -> tuple[list[Verdict], dict[str, Any] | None]:
    if (found := drift.drift(fitted, inputs)).empty:
        return [], None
    text = drift.sentence(fitted, found)
    headline = "The inputs have shifted." if text else "The inputs are like those in training."
    ranked = found.sort_values("distance", ascending=False).reset_index().to_dict("records")
    detail = text or "No column, a time apart, differs by more than chance."
    return [Verdict(not text, headline, detail)], as_table(ranked)


def totals(
    fitted: Fitted, inputs: pd.DataFrame, by: pd.DataFrame | None, level: float, which: int
) -> dict[str, Any]:
    name = fitted.targets.outcomes[which]
    tables = [
        total(fitted, inputs, own, level, name) for own in ([None] if by is None else [by, None])
    ]
    records = [
        {"segment": ", ".join(map(style.cell, key if isinstance(key, tuple) else [key])), **own}
        for table in tables[::-1]
        for key, own in table.to_dict("index").items()
    ]
    kind = "The total of " if fitted.targets.classes is None else "The rows of the class "
    return as_table(records) | {"title": f"{kind}{name}, with {level * 100:g}% intervals."}


def draw_predicted(fitted: Fitted, inputs: pd.DataFrame, which: int, ax: Axes | None) -> Axes:
    rows = inputs.sample(min(len(inputs), _MOST_ROWS), random_state=0)
    found = fitted.predictive(fitted.schema.encode(rows))
    means = found.mean if fitted.targets.classes is None else found.probabilities
    ax = style.axes(ax, f"predicted {outcome_title(fitted.targets, which)}", "rows")
    ax.hist(np.reshape(means, (len(rows), -1))[:, which], 30, color=style.BLUE, alpha=0.7)
    return ax
