"""Record where the training rows lie, and warn of new rows that lie elsewhere.

Each column warns of values far outside its own range. The checks here are joint ones, for rows
whose values are each ordinary but whose combination is not.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.columns.number import Number
from dubito.data.inputs import Inputs
from dubito.data.support import Support

if TYPE_CHECKING:
    from dubito.data.schema import Schema

_MOST_SUPPORT_NUMBERS = 64


def fit_supports(schema: "Schema", x: Floats) -> tuple[Support, ...]:
    """Return the support of the numeric features of `x`, and then that of its locations."""
    numbers = [
        span.start + bool(column.bend)
        for column, span in schema.of_kind(Number)
        if not (column.is_time or column.name in schema.places)
    ][:_MOST_SUPPORT_NUMBERS]
    supports = [Support.of(np.array(numbers), x[:, numbers], True)] if numbers[1:] else []
    if schema.location:
        supports.append(Support.of(np.zeros(0, int), schema.location.points(x.T).T, False))
    return tuple(supports)


def widened_supports(schema: "Schema", x: Floats) -> tuple[Support, ...]:
    """Return the schema's supports, extended to cover the rows of an update."""
    return tuple(support.widened(_points(schema, support, x)) for support in schema.supports)


def _points(schema: "Schema", support: Support, x: Floats) -> Floats:
    """Return the rows in a support's space. The support of the locations names no features."""
    if schema.location and not support.features.size:
        return schema.location.points(x.T).T
    return x[:, support.features]


def warn_of_far_rows(schema: "Schema", inputs: Inputs) -> None:
    """Warn of rows that are far from all training rows, though within each column's range."""
    for support in schema.supports:
        rows = support.is_far(_points(schema, support, inputs.values))
        if not rows.any():
            continue
        columns = schema.of_kind(Number)
        if support.features.size:
            where = "combination of numbers"
            for column, span in columns:  # A row outside a column's range has its own warning.
                ends = column.encoded(np.array([column.low, column.high])).features[:, 0]
                values = inputs.values[:, span.start]
                rows &= values == values.clip(*ends)
        else:
            where = f"place ({checks.listing(schema.places)})"
            columns = [(column, span) for column, span in columns if column.name in schema.places]
        rows &= ~inputs.unknown[:, [span.start for _, span in columns]].any(axis=1)
        if rows.any():
            _warn(f"The {where} is far from that of every training row", rows)


def warn_of_broken_constraints(names: Sequence[str], rows: Mask, features: Ints) -> None:
    """Warn of the rows that break a linear constraint among those features."""
    if rows.any():
        _warn(
            f"The columns {checks.listing([names[k] for k in features])} keep to one relation in "
            "every training row, such as a fixed sum. It is broken",
            rows,
        )


def _warn(fault: str, rows: Mask) -> None:
    notes.warn(
        f"{fault} in {checks.counted(int(rows.sum()), 'row')}, starting with row "
        f"{rows.argmax() + 1}. Those predictions are extrapolations.",
        notes.Extrapolation,
    )
