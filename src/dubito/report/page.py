"""Put the report together as one file that needs no network and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dubito.common.files import PathLike, replacing
from dubito.common.notes import FlatteringScore
from dubito.estimators.base import fitted_of
from dubito.judging.shapley import explain
from dubito.report import later
from dubito.report.plots import accuracy, effects, sampling, style, survival, thresholds, waterfall
from dubito.report.review import Review
from dubito.report.verdicts import number, provenance, verdicts

_MOST_EFFECTS, _SHOWN_INPUTS, _WATERFALLS, _BACKGROUND = 6, 3, 2, 200


class Picture(NamedTuple):
    source: str
    caption: str


def write_report(path: PathLike, model: Any, inputs: pd.DataFrame, y: Any, level: float) -> None:
    with warnings.catch_warnings(action="ignore", category=FlatteringScore):  # the page says it
        review = Review(fitted_of(model), inputs, y, level)
    relevance = model.relevance()["mean"]
    relevance = relevance[[own.name for own in fitted_of(model).schema.used if len(own.grid())]]
    relevance = relevance.sort_values(ascending=False, kind="stable")
    important = list(relevance.index[relevance > 0.05 * relevance.max()][:_MOST_EFFECTS])
    targets = np.flatnonzero(~np.isnan(review.y).all(axis=1)).tolist()
    sample = inputs.sample(min(len(inputs), 100), random_state=0)
    curves = [
        _picture(
            partial(
                effects.partial_dependence,
                model,
                sample,
                name,
                level=level,
                target=review.targets[t],
            ),
            f"The mean prediction as {name} varies, with a {level * 100:g}% band.",
        )
        for t in targets
        for name in important
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dubito.report", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        title=", ".join(review.targets),
        verdicts=verdicts(review),
        provenance=" ".join([provenance(review), *review.caveats]),
        accuracy=[picture for t in targets for picture in _accuracy(review, t)],
        later=[_picture(*own) for own in later.figures(model, inputs, y, level)],
        relevance=_picture(
            partial(effects.relevance, model, level=level),
            "How far the prediction moves when one input is swapped for another row's. "
            "Correlated inputs share their effect.",
        ),
        effects=curves,
        surprises=[_surprises(review, t, inputs, important[:_SHOWN_INPUTS]) for t in targets],
        chains=_picture(
            partial(sampling.chains, model),
            "One line for each chain. They should wander, and need not coincide.",
        ),
        width=_width(model),
        diagnostics=str(model.diagnostics_),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _picture(draw: Callable[..., Any], caption: str) -> Picture:
    """An image, unlike inline SVG, cannot reach the page. Its text is set in the reader's fonts."""
    figure, content = Figure(style.SIZE, layout="constrained"), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        draw(ax=figure.subplots())
        figure.savefig(
            content, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}", caption
    )


def _width(model: Any) -> Picture | None:
    if (mixing := model.diagnostics_.width) is None:
        return None
    caption = mixing.caveat() or "How wide a network the data ask for."
    return _picture(partial(sampling.width_posterior, model), caption)


def _accuracy(review: Review, target: int) -> list[Picture]:
    calibration = _picture(
        partial(accuracy.draw_calibration, review, target),
        "Calibration: honest uncertainty keeps the line within the grey band.",
    )
    if review.classes:
        caption = "Confusion: rows on the diagonal were classed correctly."
        return [
            _picture(partial(accuracy.draw_confusion, review), caption),
            calibration,
            _picture(
                partial(thresholds.draw_thresholds, review, None),
                "Precision is the share of the flagged rows that are of the class, and recall the "
                "share of the class that is flagged. If a miss costs C false alarms, flag from "
                "1 / (1 + C).",
            ),
            _picture(
                partial(thresholds.draw_gains, review), "Gains: what a short list would find."
            ),
        ]
    if review.bounds.censored[target].any():
        caption = "Predicted curves with their bands, beside those that the rows themselves give."
        return [_picture(partial(survival.draw_survival, review, target), caption), calibration]
    caption = "Predicted against observed, for up to 300 rows."
    caption += " The model has seen these rows." * review.in_training
    return [_picture(partial(accuracy.draw_predictions, review, target), caption), calibration]


def _surprises(
    review: Review, target: int, inputs: pd.DataFrame, names: list[str]
) -> dict[str, Any]:
    def outcome(row: int) -> list[str]:
        if review.classes:
            chances = review.held_out.mean[:, row]
            seen = int(review.y[0, row])
            return [review.classes[seen], review.classes[chances.argmax()], f"{chances[seen]:.1%}"]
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
    names_of, background = (
        review.fitted.targets.outcomes,
        inputs.iloc[review.positions[:: 1 + len(review.positions) // _BACKGROUND]],
    )
    told = {
        k: explain(review.fitted, table, background, review.level, names_of[k])
        for k in set(about if names else [])
    }

    def why(place: int) -> str:
        steps = told[about[place]].mean.iloc[place] if told else pd.Series(dtype=float)
        largest = steps[steps.abs().nlargest(_SHOWN_INPUTS).index]
        return ", ".join(
            f"{k}\xa0{'+' * (v > 0)}{number(v, largest.iloc[0])}" for k, v in largest.items() if v
        )

    pictures = [
        _picture(
            partial(waterfall.draw_waterfall, told[about[place]], place, table.iloc[place]),
            f"Why row {review.positions[chosen[place]] + 1} got its prediction. The black bars are "
            f"each step's {review.level * 100:g}% interval.",
        )
        for place in range(len(chosen[:_WATERFALLS]) if told else 0)
    ]
    last = "chance of observed" if review.classes else f"{review.level * 100:g}% interval"
    rows = [
        [
            position + 1,
            *outcome(row),
            *(style.cell(inputs[name].iloc[position]) for name in names),
            why(place),
        ]
        for place, row in enumerate(chosen)
        for position in [review.positions[row]]
    ]
    return {
        "header": ["row", f"observed {review.targets[target]}", "predicted", last, *names, "why"],
        "pictures": pictures,
        "rows": rows,
    }
