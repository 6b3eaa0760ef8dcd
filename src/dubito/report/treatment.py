"""Build the report's section on a treatment: its effect, the overlap and the balance."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.columns.category import Category, Group
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number
from dubito.data.roles import read_roles
from dubito.explain.dependence import contrast
from dubito.explain.effects import LEAST_PROPENSITY, arms_of, effect, treatment_of
from dubito.io.cells.interpret import to_numbers
from dubito.model.terms.treatment import Treatment
from dubito.prediction.fitted import Fitted
from dubito.report.plots import style
from dubito.report.sections import as_table, picture

_SHOWN_ROWS, _SHOWN_LEVELS, _BALANCED = 500, 10, 0.1


def section(
    fitted: Fitted, inputs: pd.DataFrame, by: pd.DataFrame | None, level: float
) -> dict[str, Any] | None:
    """Return the template's variables for the treatment, if the model has one."""
    if (term := treatment_of(fitted.posterior)) is None:
        return None
    levels = [fitted.schema.find(term.column)[0].levels[code - 1] for code in term.codes]
    names = [f"{style.plain(term.column, 14)} = {each}" for each in levels]
    frame, encoded = fitted.schema.select(inputs), fitted.schema.encode(inputs)
    arms, chances = arms_of(term, encoded), term.propensities(encoded.filled().T)
    rows = inputs if fitted.effects is None else None
    with notes.silenced(notes.Extrapolation):  # The section counts the rows of poor overlap.
        averages = {"all": effect(fitted, rows, None, "all", level)}
        if rows is None or arms[1:].any():
            averages["treated"] = effect(fitted, rows, None, "treated", level)
        segments = None if by is None else effect(fitted, inputs, by, "all", level)
        some = inputs.sample(min(len(inputs), _SHOWN_ROWS), random_state=0)
        control, *others = (some.assign(**{term.column: each}) for each in levels)
        by_row = [contrast(fitted, treated, control, level, None) for treated in others]
    pictures = [
        picture(
            partial(draw_row_effects, table, name),
            f"How the effect of {name} varies over {len(table):,} rows, with each one's "
            f"{level * 100:g}% interval. If the line is flat beside the band, it may not vary.",
        )
        for name, table in zip(names[1:], by_row, strict=True)
    ]
    if arms.any(axis=1).all():
        overlap = "Overlap: where one level has no rows, the effect is an extrapolation."
        pictures.append(picture(partial(draw_overlap, chances, arms, names), overlap))
        if len(differences := balance(fitted, frame, term, arms, chances)):
            caption = f"Balance: after weighting, differences under {_BALANCED:g} are small. "
            caption += "An input with several levels shows its largest."
            pictures.append(picture(partial(draw_balance, differences), caption))
    poor = np.flatnonzero(chances.min(axis=0) < LEAST_PROPENSITY)
    return {
        "title": f"The effect of {term.column}, against {levels[0]}",
        "about": f"The average effect on {averages['all'].attrs['outcome']} over "
        f"{'the training' if rows is None else 'these'} rows, with {level * 100:g}% intervals."
        + " It has a doubly robust correction, which the effects of segments and rows lack."
        * (rows is None),
        "averages": _listed(pd.concat(averages, names=["on"])),
        "segments": None if segments is None else _listed(segments),
        "poor_overlap": len(poor)
        and f"{len(poor):,} of these {len(inputs):,} rows could hardly have had another level (a "
        f"propensity under {LEAST_PROPENSITY:g}), such as {checks.listing((poor[:5] + 1).tolist())}"
        ". Their effects are extrapolations.",
        "pictures": pictures,
    }


def _listed(table: pd.DataFrame) -> dict[str, Any]:
    return as_table(table.reset_index(allow_duplicates=True).to_dict("records"))


def balance(
    fitted: Fitted, frame: pd.DataFrame, term: Treatment, arms: Mask, chances: Floats
) -> pd.DataFrame:
    """Return each input's largest absolute standardised mean difference from the control.

    It is given before and after inverse-propensity weighting, over the same pooled sd.
    """
    roles = [role for role in fitted.schema.roles if role.role == "weight"]
    before = arms * read_roles(roles, frame, np.ones((1, len(frame)), bool)).get("weight", 1.0)
    after, differences = before / np.maximum(chances, LEAST_PROPENSITY), {}
    features = fitted.schema.encode(frame).values
    for column, span in zip(fitted.schema.used, fitted.schema.slices, strict=True):
        if isinstance(column, Number):
            values = to_numbers(frame[column.name], column.name, column.parser)[:, None]
        elif isinstance(column, Date):
            values = features[:, span][:, :1]
        elif isinstance(column, Category) and not isinstance(column, Group):
            labels = frame[column.name]
            common = labels.value_counts().index[:_SHOWN_LEVELS]
            values = 1.0 * (common.get_indexer(labels)[:, None] == np.arange(len(common)))
        else:
            continue
        known = np.isfinite(values).all(axis=1)
        if column.name == term.column or not values.size or not before[:, known].any(axis=1).all():
            continue
        values = values[known] - values[known].mean(axis=0)
        shares = [w[:, known] / w[:, known].sum(axis=1, keepdims=True) for w in (before, after)]
        means = np.array(shares) @ values
        variances = shares[0] @ values**2 - means[0] ** 2
        pooled = np.sqrt(np.maximum((variances[1:] + variances[0]) / 2, 1e-4 * values.var(axis=0)))
        gaps = np.abs(means[:, 1:] - means[:, :1]) / np.where(pooled > 0, pooled, np.inf)
        differences[column.name] = gaps.max(axis=(1, 2))
    return pd.DataFrame.from_dict(differences, "index", columns=["before", "after"])


def draw_row_effects(table: pd.DataFrame, name: str, ax: Axes | None) -> Axes:
    """Draw the rows' effects in rising order, with their credible intervals."""
    ax = style.axes(ax, "rows, by their effect (%)", f"effect on {table.attrs['outcome']}")
    table, ranks = table.sort_values("mean"), np.linspace(0, 100, len(table))
    style.band(ax, ranks, table["lower"], table["upper"], 0.25)
    style.legend(ax, ax.plot(ranks, table["mean"], color=style.BLUE), [name], loc="upper left")
    ax.axhline(0, color=style.GREY, linewidth=0.8)
    return ax


def draw_overlap(chances: Floats, arms: Mask, names: list[str], ax: Axes | None) -> Axes:
    """Draw a histogram of the propensity for the rows of each level.

    With more than two levels, it is of each row's smallest propensity.
    """
    is_pair = len(names) == 2
    ax = style.axes(ax, f"propensity for {names[1]}" if is_pair else "smallest propensity", "rows")
    shown, handles = chances[1] if is_pair else chances.min(axis=0), []
    for arm, colour in zip(arms, (*style.PALETTE, style.GREY), strict=False):
        counts = np.histogram(shown[arm], 40, (0, 1 if is_pair else 1 / len(names)))
        handles.append(ax.stairs(*counts, color=colour, linewidth=1.5))
    style.legend(ax, handles, names)
    return ax


def draw_balance(differences: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw the least balanced inputs' differences, before and after weighting."""
    shown = differences.loc[differences.max(axis=1).nlargest(style.MOST_NAMES).index[::-1]]
    ax, places = style.axes(ax, "absolute standardised mean difference", ""), range(len(shown))
    handles = [
        *ax.plot(shown["before"], places, "o", color=style.ORANGE, fillstyle="none"),
        *ax.plot(shown["after"], places, "o", color=style.BLUE),
    ]
    ax.axvline(_BALANCED, color=style.GREY, linewidth=0.8, linestyle="--")
    style.name_ticks(ax, "y", shown.index)
    style.legend(ax, handles, ["as observed", "weighted"], loc="lower right")
    return ax
