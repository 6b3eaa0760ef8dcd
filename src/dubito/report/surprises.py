"""The report's table of the least expected rows, with what moved each one's prediction."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dubito.judging.shapley import explain
from dubito.report.pictures import picture
from dubito.report.plots import style, waterfall
from dubito.report.review import Review
from dubito.report.verdicts import number

SHOWN_INPUTS, _WATERFALLS, _BACKGROUND = 3, 2, 200


def surprises(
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
        largest = steps[steps.abs().nlargest(SHOWN_INPUTS).index]
        return ", ".join(
            f"{k}\xa0{'+' * (v > 0)}{number(v, largest.iloc[0])}" for k, v in largest.items() if v
        )

    pictures = [
        picture(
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
