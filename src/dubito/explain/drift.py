"""Detect covariate shift: whether a batch of rows differs from the training rows in any column.

A column's distance is the largest difference between the two tables' proportions of rows in some
set: the values up to a training quantile, a common category, or the missing values. The threshold
is that of the Kolmogorov-Smirnov test, with a Bonferroni correction for the number of columns.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import erf

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.data.columns.base import Column, Ignored, guess_levels
from dubito.data.columns.category import Category
from dubito.data.columns.number import Number
from dubito.data.columns.text import Text
from dubito.io.cells.interpret import parse
from dubito.io.cells.labels import NEW_LABEL, match_labels, to_labels
from dubito.prediction.fitted import Fitted

_MOST_ROWS = 20_000
_FALSE_ALARMS, _LEAST_DISTANCE = 0.03, 0.05
LEAST_STAND_INS = 400  # the fewest pseudo-inputs that represent the old rows in an update
_OF_FREQUENCIES = 2000  # the effective sample size of the summaries of a table of frequencies
_MOST_LEVELS, _LEAST_OF_A_LEVEL, _DIRECTIONS = 20, 10, 8
# New texts have less in common with the training texts than those have with each other. So the
# first direction, which is what all share, may fall by this many sd, and this share be foreign.
_FAMILIAR = 0.4


def drift(fitted: Fitted, X: Any) -> pd.DataFrame:
    """Return each column's distance and whether it has shifted. Groups, often new, are left out."""
    schema, frame = fitted.schema, fitted.schema.select(X)
    most = _OF_FREQUENCIES if fitted.counted else schema.columns[0].rows
    sizes = [(min(fitted.weight, most), len(frame))]
    if fitted.tables[1:]:
        sizes.append((LEAST_STAND_INS, len(frame)))
    for group in schema.groups:  # an input may be the same for all of a group's rows
        sizes.append((len(group.levels), frame[group.name].nunique() or len(frame)))
    with notes.silenced():  # the prediction itself gives these notes
        each = {
            column.name: _distances(
                _by_frequency(fitted, column, features),
                frame[column.name],
                _training_quantiles(fitted, column, features.start),
            )
            for column, features in schema.of_kind(Column)
            if column not in schema.groups
        }
        for constant in (known for known in schema.constants if known.name in frame):
            each[constant.name] = (_constant_distance(constant, frame[constant.name]),) * 2
    spread = max(1 / old + 1 / new for old, new in sizes)
    chance = np.sqrt(np.log(2 * max(1, len(each)) / _FALSE_ALARMS) / 2 * spread)
    names = pd.Index([known.name for known in schema.columns if known.name in each], name="column")
    distance, unexpected = np.reshape([each[name] for name in names], (-1, 2)).T
    is_shifted = unexpected > max(chance, _LEAST_DISTANCE)
    return pd.DataFrame({"distance": distance, "shifted": is_shifted}, names)


def sentence(fitted: Fitted, distances: pd.DataFrame) -> str | None:
    """Name the columns that have shifted, except the time, which moves on in every forecast."""
    state_space = fitted.posterior.state_space
    distances = distances.drop([state_space.time_index.name] if state_space else [])
    if (shifted := distances[distances["shifted"]].sort_values("distance", ascending=False)).empty:
        return None
    return (
        f"These rows as a whole differ from the training rows in {checks.listing(shifted.index)}. "
        "Their predictions still hold if each row resembles some in training, and the inputs act "
        "as they did. Check that against outcomes when those come."
    )


class Batch:
    """A uniform reservoir sample of a table that arrives a piece at a time."""

    def __init__(self) -> None:
        self.rows, self.rng = list[pd.DataFrame](), np.random.default_rng(0)

    def add(self, piece: pd.DataFrame) -> pd.DataFrame:
        rows = pd.concat([*self.rows, piece.set_axis(self.rng.random(len(piece)))])
        self.rows = [rows.sort_index().head(_MOST_ROWS)]
        return piece

    def tell(self, fitted: Fitted) -> None:
        """Give a note if the sampled rows have shifted."""
        if self.rows and (text := sentence(fitted, drift(fitted, self.rows[0]))):
            notes.note(text)


def _by_frequency(fitted: Fitted, column: Column, features: slice) -> Column:
    """Return the column with summaries that count each row by its frequency, if it has one."""
    if not fitted.counted:
        return column
    if column.missing:
        quantiles = fitted.schema.relations.quantiles[:, features.stop - 1]  # type: ignore[union-attr]
        column = replace(column, rows=1000, missing=max(1, round(1000 * np.mean(quantiles > 0))))
    return replace(column, tallies=()) if isinstance(column, Category) else column


def _training_quantiles(fitted: Fitted, column: Column, feature: int) -> Floats | None:
    """Return the feature's quantiles over all rows, or None if the column's summaries suffice."""
    has_summaries = isinstance(column, Number) and not (fitted.tables[1:] or fitted.counted)
    return None if has_summaries else fitted.schema.relations.quantiles[:, feature]  # type: ignore[union-attr]


def _constant_distance(column: Ignored, values: pd.Series) -> float:
    """Return the share of rows that hold another value. A cell that cannot be read is one."""
    try:
        parsed = parse(values, column.name, column.parser).values
    except ValueError:
        return float(to_labels(values).notna().mean())
    if isinstance(column.value, float):
        is_same = np.isclose(parsed, column.value, atol=1e-6) | parsed.isna()
        return float(1 - is_same.mean())
    codes = match_labels(to_labels(parsed).fillna(""), [str(column.value)])
    return codes.count(NEW_LABEL) / len(codes)


def _distances(column: Column, values: pd.Series, quantiles: Floats | None) -> tuple[float, float]:
    """Return the distance, and the same without the new labels that were to be expected."""
    parsed = column.parse(values)
    features, unknown, absent, _ = column.encoded(parsed)
    missing, unseen = float(abs(absent.mean() - column.missing / column.rows)), 0.0
    if absent.all():
        return missing, missing
    if isinstance(column, Category):
        unseen = float(np.mean(parsed == NEW_LABEL))
        differences = _category_differences(column, parsed[~absent])
    elif isinstance(column, Text):  # as between two normals
        leading = slice(min(1 + _DIRECTIONS, len(column.sd)))
        shifts = np.abs(features[~absent, leading].mean(axis=0) / column.sd[leading])
        shifts[0] -= _FAMILIAR
        differences = np.maximum(0, [*erf(shifts / 8**0.5), unknown[~absent].mean() - _FAMILIAR])
    else:
        if quantiles is None:
            seen, quantiles, levels = features[~absent, 0], column.guesses()[:, 0], guess_levels()
        else:
            seen, levels = features[:, 0], np.linspace(0, 1, len(quantiles))
        seen = np.sort(seen)
        slack = 1e-6 * np.maximum(1, np.abs(quantiles))  # for a passage through float32
        below, up_to = (
            np.searchsorted(seen, quantiles + shift) / len(seen) for shift in (-slack, slack)
        )
        differences = np.maximum(0, np.maximum(below - levels, levels - up_to))
    precision = (
        min(1 - absent.mean(), 1 - column.missing / column.rows) ** 0.5
    )  # fewer rows are known
    unexpected = max(missing, float(precision * np.abs(differences).max()))
    return max(unexpected, unseen), unexpected


def _category_differences(column: Category, codes: Any) -> Floats:
    """Return the differences in proportion of common levels, singly and summed, and of new ones."""
    counts = np.array(column.tallies or column.counts, float)
    common = np.flatnonzero(counts >= _LEAST_OF_A_LEVEL)[:_MOST_LEVELS]
    differences = np.mean(codes[:, None] == common, axis=0) - counts[common] / counts.sum()
    # A new label is about as likely as one that was seen once (Good and Turing).
    new = np.mean(codes == NEW_LABEL) - np.sum(counts == 1) / counts.sum()
    return np.concatenate([differences, differences.cumsum(), [max(new, 0)]])
