"""Assemble the HTML report, as one file that needs no network and runs no script."""

from functools import partial
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from dubito.common import notes
from dubito.common.files import PathLike, replacing
from dubito.common.notes import FlatteringScore
from dubito.estimators.base import fitted_of
from dubito.explain.dependence import strongest_pair
from dubito.prediction.fitted import Fitted
from dubito.report import sections, treatment
from dubito.report.plots import accuracy, curves, decisions, effects, maps
from dubito.report.plots.accuracy import draw_lift, draw_segments
from dubito.report.review import Review, segment_scores, segment_summary
from dubito.report.scores import is_amount
from dubito.report.sections import SHOWN_INPUTS, Picture, picture, surprises
from dubito.report.verdicts import Verdict, fit_verdicts, provenance, verdicts

_MOST_EFFECTS = 6


class ReportOptions(NamedTuple):
    """These options add segments, costs of errors or a pair of inputs to the report."""

    by: pd.DataFrame | None = None  # the columns that define the segments
    costs: dict[str, float] = {}  # noqa: RUF012
    pair: list[str] | None = None


def write_report(
    path: PathLike,
    model: Any,
    inputs: pd.DataFrame,
    y: Any,
    level: float,
    options: ReportOptions | None = None,
) -> None:
    """Write the report. With no `y`, it shows what the model predicts, and not how well."""
    fitted, options = fitted_of(model), options or ReportOptions()
    if options.costs and len(fitted.targets.outcomes) * (fitted.targets.classes is not None) != 2:
        raise ValueError("In a report, --cost is for two classes. Leave it out, or use evaluate.")
    varied = [column.name for column in fitted.schema.used if len(column.grid())]
    relevance = model.relevance()["mean"][varied].sort_values(ascending=False, kind="stable")
    important = list(relevance.index[relevance > 0.05 * relevance.max()][:_MOST_EFFECTS])
    if y is None:
        parts = _sections_without_target(fitted, inputs, level, options)
    else:
        parts = _sections_with_target(model, inputs, y, level, options, important)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dubito.report", "."), autoescape=True
    )
    page = environment.get_template("page.html").render(
        parts,
        title=", ".join(fitted.targets.names),
        relevance=picture(
            partial(effects.relevance, model, level=level),
            "How far the prediction moves when one input is swapped for another row's. "
            "Correlated inputs share their effect.",
        ),
        effects=_effects(model, inputs, level, important, options.pair),
        treatment=treatment.section(fitted, inputs, options.by, level),
        maps=_maps(fitted, inputs, y),
        chains=picture(
            partial(curves.chains, model),
            "One line for each chain. They should show no trend, and need not coincide.",
        ),
        width=_width(model),
        diagnostics=str(model.diagnostics_),
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _sections_with_target(
    model: Any,
    inputs: pd.DataFrame,
    y: Any,
    level: float,
    options: ReportOptions,
    important: list[str],
) -> dict[str, Any]:
    """Return the template's variables for a table whose targets are known."""
    with notes.silenced(FlatteringScore):  # the page says it
        review = Review(fitted := fitted_of(model), inputs, y, level)
    targets = np.flatnonzero(~np.isnan(review.y).all(axis=1)).tolist()
    shifted, drift = ([], None) if review.in_training else sections.shifts(fitted, inputs)
    parts: dict[str, Any] = {
        "verdicts": verdicts(review) + shifted,
        "provenance": " ".join([provenance(review), *review.caveats]),
        "accuracy": [image for t in targets for image in _accuracy(review, t, options.costs)],
        "later": [picture(*pair) for pair in sections.forecast_figures(model, inputs, y, level)],
        "surprises": [surprises(review, t, inputs, important[:SHOWN_INPUTS]) for t in targets],
        "drift": drift,
    }
    if options.by is not None:
        segments = segment_scores(fitted, inputs, y, options.by, level)
        detail = "The model has seen these rows, which flatters it." * review.in_training
        is_good = not any(segment["off"] for segment in segments)
        parts["verdicts"].append(Verdict(is_good, segment_summary(segments), detail))
        caption = "Bars are two standard errors. Orange segments are off by more than chance."
        drawn = picture(partial(draw_segments, segments), caption)
        parts["segments"] = sections.as_table(segments) | {"picture": drawn}
    return parts


def _sections_without_target(
    fitted: Fitted, inputs: pd.DataFrame, level: float, options: ReportOptions
) -> dict[str, Any]:
    """Return the template's variables for a table that has only inputs."""
    (shifted, drift), positive = sections.shifts(fitted, inputs), fitted.targets.positive
    shown = list(fitted.targets.shown) if positive is None else [positive]
    caption = "How the predictions are spread over the rows."
    return {
        "verdicts": shifted + fit_verdicts(fitted),
        "provenance": f"These {len(inputs):,} rows have no target, so they test nothing.",
        "predicted": [
            picture(partial(sections.draw_predicted, fitted, inputs, which), caption)
            for which in shown
        ],
        "totals": [sections.totals(fitted, inputs, options.by, level, which) for which in shown],
        "drift": drift,
    }


def _effects(
    model: Any, inputs: pd.DataFrame, level: float, names: list[str], pair: Any
) -> list[Picture]:
    """Return the partial dependence plots of these inputs, and of one pair."""
    sample, fitted = inputs.sample(min(len(inputs), 100), random_state=0), fitted_of(model)
    pictures = [
        picture(
            partial(effects.partial_dependence, model, sample, name, level=level, target=target),
            f"The mean prediction as {name} varies, with a {level * 100:g}% credible band.",
        )
        for target in fitted.targets.names
        for name in names
    ]
    caption = "The mean prediction as two inputs vary" + ": those that interact most" * (not pair)
    if pair := pair or strongest_pair(fitted, fitted.schema.encode(sample)):
        draw = partial(effects.interaction, model, sample, pair, level=level)
        pictures.append(picture(draw, f"{caption}. A larger dot means a wider credible interval."))
    return pictures


def _maps(fitted: Fitted, inputs: pd.DataFrame, y: Any) -> list[Picture]:
    """Return maps of the predicted mean and its sd, if the model has a location."""
    if not fitted.schema.places or np.isnan(maps.coordinates(fitted, inputs)).any(axis=0).all():
        return []
    atlas, targets = maps.Atlas.of(fitted, inputs, y), fitted.targets
    mean = "The mean prediction at each place"
    mean += ", averaged over the other inputs" * bool(fitted.schema.used[2:]) + ". Dots are rows"
    mean += ", coloured by their outcome." if y is not None else "."
    sd = "The posterior standard deviation of the prediction. It leaves out the noise."
    return [
        picture(partial(draw, which), caption)
        for which in (targets.shown if targets.positive is None else [targets.positive])
        for draw, caption in ((atlas.draw_mean, mean), (atlas.draw_sd, sd))
    ]


def _width(model: Any) -> Picture | None:
    if (mixing := model.diagnostics_.width) is None:
        return None
    caption = mixing.caveat() or "The posterior of the width of the hidden layers."
    return picture(partial(curves.width_posterior, model), caption)


def _accuracy(review: Review, target: int, costs: dict[str, float]) -> list[Picture]:
    """Return the figures of accuracy and calibration that suit this kind of target."""
    calibration = picture(
        partial(accuracy.draw_calibration, review, target),
        "Calibration: a calibrated model keeps the line within the grey band.",
    )
    if review.classes:
        caption = "Confusion: rows on the diagonal were classified correctly."
        priced = "The cost of each threshold."
        priced += " Each mistake costs 1; --cost sets that." * (not costs)
        return [
            picture(partial(accuracy.draw_confusion, review), caption),
            calibration,
            picture(
                partial(decisions.draw_thresholds, review, None),
                "Precision is the share of the flagged rows that are of the class, and recall the "
                "share of the class that is flagged. If a miss costs C false alarms, flag from "
                "1 / (1 + C).",
            ),
            picture(
                partial(decisions.draw_gains, review),
                "Cumulative gains: how much of the class the top rows hold.",
            ),
            *(
                picture(partial(decisions.draw_costs, review, costs), priced)
                for _ in range(len(review.classes) == 2)
            ),
        ]
    if review.bounds.censored[target].any():
        caption = "Predicted survival curves with credible bands, beside nonparametric estimates."
        return [picture(partial(curves.draw_survival, review, target), caption), calibration]
    caption = "Predicted against observed, for up to 300 rows."
    caption += " The model has seen these rows." * review.in_training
    pictures = [picture(partial(accuracy.draw_predictions, review, target), caption), calibration]
    if not is_amount(review.fitted, target):
        return pictures
    caption = "Lift: a steep line tells rows apart, and the actual means should lie on it."
    return [picture(partial(draw_lift, review, target), caption), *pictures]
