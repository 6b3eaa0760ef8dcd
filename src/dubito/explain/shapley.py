"""Shapley values by input column, for every posterior draw.

A coalition's value is the mean prediction when its columns come from the row and the others from a
background row (Lundberg and Lee, 2017). Where that is too much to enumerate, the row is compared
with a few representative background rows, along random orders of the columns and their reverses.
The difference between those few and the whole background is attributed once, and added to every
row. So main effects and the total stay exact, and only interactions carry sampling error.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.columns.text import Text
from dubito.data.inputs import LOG_WEIGHT, SEEDS, Inputs
from dubito.data.schema import Schema
from dubito.explain.relevance import bands
from dubito.prediction.fitted import Fitted, predictive
from dubito.prediction.outcomes import outcome_index, outcome_title

_MOST_EXACT = 2**13  # mixed rows for each row to explain
_SAMPLED, _LEAST_REPRESENTATIVES, _MOST_ENUMERATED = 1536, 12, 4
_SYNTHETIC_ROWS, _MOST_BACKGROUND = 200, 2000
_CELLS = 4_000_000  # of the draws, or the features, of the mixed rows at hand
INDEPENDENT = (
    "With no background table, rows are set against the training rows' spread in each column, as "
    "if the columns were independent."
)


@dataclass(frozen=True)
class Explanation:
    """The Shapley value of each input column for each row, with its posterior uncertainty.

    `explain` returns it. `base + mean.sum(axis=1)` is the prediction.

    Attributes
    ----------
    mean : DataFrame of shape (rows, columns)
        The posterior mean of each contribution, in the target's units or as a probability.
    lower, upper : DataFrame of shape (rows, columns)
        The ends of each contribution's central credible interval.
    base : float
        The mean prediction over the background rows.
    outcome : str
        The name of the target, or of the class probability, that is explained.

    Examples
    --------
    >>> import numpy as np
    >>> import dubito
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 2))
    >>> model = dubito.BNNRegressor(random_state=0).fit(X, X[:, 0] + rng.normal(size=100))
    >>> explanation = model.explain(X[:3], background=X)
    >>> np.allclose(explanation.base + explanation.mean.sum(axis=1), model.predict(X[:3]))
    True
    """

    mean: pd.DataFrame
    lower: pd.DataFrame = field(repr=False)
    upper: pd.DataFrame = field(repr=False)
    base: float
    outcome: str


class _Design(NamedTuple):
    """Mixed rows, and how their predictions add up to each column's contribution."""

    pairs: Ints  # (mixed,): which pair of a row and a background row each is made of
    from_row: Mask  # (columns, mixed): whether that column comes from the explained row
    shares: Any  # (mixed, columns): the Shapley weights


def explain(fitted: Fitted, X: Any, background: Any, level: float, outcome: Any) -> Explanation:
    """Return the Shapley values of the rows of X, relative to the background rows."""
    checks.fraction("level", level)
    schema, rng = fitted.schema, np.random.default_rng(0)
    which, inputs = outcome_index(fitted.targets, outcome), schema.encode(X)
    inputs, others = map(fitted.posterior.apart, (inputs, _background(schema, background, rng)))
    if schema.decorrelated:
        notes.note(
            "This table's numbers move together, and a contribution mixes values from different "
            "rows. Where the interval is wide, only the sum over those columns means much."
        )
    mixer = _Mixer(fitted, others.followed_by(inputs), which)
    count, rows = len(mixer.names), np.arange(len(others))
    is_exact = len(rows) * 2**count <= _MOST_EXACT
    each = 2**count if count <= _MOST_ENUMERATED else 2 * (count + 1)
    representatives = max(_LEAST_REPRESENTATIVES, _SAMPLED // each)
    few: Ints = rows if is_exact else _representative(others, representatives)
    offset: Any = 0.0
    if not is_exact:
        for part in np.array_split(rows, math.ceil(len(rows) * count / _MOST_EXACT)):
            design = _design(count, np.full(len(part), 1 / len(rows)), rng)
            offset = offset + mixer.contributions(design, few[part % len(few)][None], part)
    design = _design(count, np.bincount(rows % len(few)) / len(rows), rng, is_exact)

    size = len(design.pairs) * max(fitted.posterior.size, inputs.values.shape[1])
    summaries = []
    slabs = min(len(inputs), 1 + len(inputs) * size // _CELLS)
    for part in np.array_split(np.arange(len(inputs)), slabs):
        explained = np.repeat(len(rows) + part[:, None], len(few), axis=1)
        summaries.append(
            list(bands(mixer.contributions(design, explained, few) + offset, level).values())
        )
    mean, lower, upper = np.concatenate(summaries, axis=1)
    base, predicted = (mixer.prediction(table) for table in (others, inputs))
    sizes = (mean != 0) + 1e-300  # what rounding left over goes to the columns that count
    mean += (predicted - base.mean() - mean.sum(axis=1))[:, None] * sizes / sizes.sum(1)[:, None]
    names = [c.name for c in schema.columns if c not in schema.roles or not c.optional]
    index = X.index if isinstance(X, pd.DataFrame) else None
    mean, lower, upper = (
        pd.DataFrame(values, index, mixer.names).reindex(columns=names, fill_value=0.0)
        for values in (mean, lower, upper)
    )
    return Explanation(mean, lower, upper, float(base.mean()), outcome_title(fitted.targets, which))


def _background(schema: Schema, table: Any, rng: np.random.Generator) -> Inputs:
    """Return a sample of the table, or without one, synthetic rows with independent columns."""
    if table is None:
        synthetic = {
            c.name: c.typical(_SYNTHETIC_ROWS).sample(frac=1, random_state=rng, ignore_index=True)
            for c in schema.columns
        }
        with notes.silenced(notes.Extrapolation):
            inputs = schema.encode(pd.DataFrame(synthetic))
        for column, place in schema.of_kind(Text):  # the model has no texts, only their spread
            features = rng.permutation(column.typical_features(_SYNTHETIC_ROWS))
            inputs.values[:, place], inputs.unknown[:, place] = features, False
        return inputs
    inputs = schema.encode(table)
    return inputs[np.sort(rng.permutation(len(inputs))[:_MOST_BACKGROUND])]


def _representative(inputs: Inputs, count: int) -> Ints:
    """Pick rows whose means and variances stay near those of all, by herding (Welling, 2009)."""
    x = np.vstack([inputs.values.T, *inputs.fields.values()]).T
    z = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
    z = np.hstack([z, (z**2 - np.mean(z**2, axis=0)) / 4])
    costs, chosen = np.sum(z**2, axis=1), []
    for _ in range(min(count, len(x))):
        chosen.append(pick := int(costs.argmin()))
        costs += 2 * z @ z[pick]
        costs[pick] = np.inf
    return np.array(chosen)


def _design(
    columns: int, weights: Floats, rng: np.random.Generator, every: bool = False
) -> _Design:
    """Return every coalition, or a random order and its reverse, for pairs with those weights."""
    if every or columns <= _MOST_ENUMERATED:
        from_row = (np.arange(2**columns) >> np.arange(columns)[:, None]) % 2 == 1
        ways = columns * scipy.special.comb(columns - 1, from_row.sum(axis=0) - from_row)
        shares = np.kron(weights[:, None], ((2 * from_row - 1) / ways).T)
        pairs = np.repeat(np.arange(len(weights)), 2**columns)
        return _Design(pairs, np.tile(from_row, len(weights)), shares)
    position = rng.permuted(np.tile(np.arange(columns), (len(weights), 1)), axis=1)
    position = np.stack([position, columns - 1 - position], axis=1).reshape(
        -1, columns
    )  # (walks, columns)
    from_row = (position.T[..., None] < np.arange(columns + 1)).reshape(columns, -1)
    before = (position + (columns + 1) * np.arange(len(position))[:, None]).ravel()
    values, column = np.repeat(weights / 2, 2 * columns), np.resize(np.arange(columns), len(before))
    entries = np.append(values, -values), (np.append(before + 1, before), np.tile(column, 2))
    pairs = np.repeat(np.arange(len(weights)), 2 * (columns + 1))
    return _Design(pairs, from_row, scipy.sparse.csr_array(entries))


class _Mixer:
    """A predictor for rows whose columns come from different rows of one table."""

    def __init__(self, fitted: Fitted, table: Inputs, outcome: int) -> None:
        schema = fitted.schema
        self.fitted, self.table, self.outcome = fitted, table, outcome
        needed = schema.needed
        self.names = [column.name for column in (*schema.used, *needed)]
        if not schema.used:
            raise ValueError("The model uses no input column, so there is nothing to explain.")
        widths = [place.stop - place.start for place in schema.slices]
        self.of_feature = np.repeat(np.arange(len(widths)), widths)
        self.of_field = {column.role: [self.names.index(column.name)] for column in needed}
        self.of_field[LOG_WEIGHT] = [0]  # it has no part in a mean
        self.of_field[SEEDS] = [self.names.index(column.name) for column in schema.groups]

    def prediction(self, inputs: Inputs) -> Floats:
        distribution = predictive(self.fitted.posterior, self.fitted.targets, inputs)
        means = (
            distribution.mean if self.fitted.targets.classes is None else distribution.probabilities
        )
        return means.reshape(len(inputs), -1)[:, self.outcome]

    def contributions(self, design: _Design, rows: Ints, others: Ints) -> Floats:
        """Return (draws, explained, columns) for `rows` (explained, pairs) against `others`."""
        table, pairs = self.table, design.pairs
        source = np.where(design.from_row[:, None], rows[:, pairs], others[pairs])
        source = source.reshape(len(self.names), -1)
        values, unknown = (
            np.take_along_axis(cells.T, source[self.of_feature], axis=1).T
            for cells in (table.values, table.unknown)
        )
        fields = {
            name: np.take_along_axis(cells, source[self.of_field[name]], axis=1)
            for name, cells in table.fields.items()
        }
        means = self.fitted.posterior.map_rows(
            lambda each, _: each.mean()[:, self.outcome],
            replace(table, values=values, fields=fields, unknown=unknown, labels=None),
        )
        return (means.reshape(-1, len(pairs)) @ design.shares).reshape(len(means), len(rows), -1)
