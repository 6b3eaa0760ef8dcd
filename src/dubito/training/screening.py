"""Put encoded rows to the searches for copies and for strays. A fit and an update both do."""

from collections.abc import Mapping

import numpy as np

from dubito.common.arrays import Floats, Mask
from dubito.core.columns.base import Encoded
from dubito.core.columns.category import Category
from dubito.core.table.bounds import ABOVE, BELOW
from dubito.core.table.schema import Schema, join
from dubito.core.table.targets import Targets
from dubito.training import copies, weights
from dubito.training.strays import strays

_MEASURES = ("error", "exposure", "trials")  # fields that describe a row as its inputs do


def as_columns(
    schema: Schema, encoded: Mapping[str, Encoded], fields: Mapping[str, Floats]
) -> list[copies.Column]:
    """All that describes a row, on a scale on which rows can be compared."""
    columns = []
    for column in schema.used:
        features, _, _, numbers = encoded[column.name]
        if isinstance(column, Category) and not column.table:  # each entry gets a random place
            places = np.random.default_rng(0).normal(size=(column.entries, 2))
            features = places[features[:, 0].astype(int)]
        columns.append(copies.Column(features, numbers))
    for own in (line for name in _MEASURES for line in fields.get(name, ())):
        columns.append(copies.Column((own / (own.std() or 1))[:, None], own))
    return columns


def cells_of(
    columns: list[copies.Column], y: Floats, fields: Mapping[str, Floats], targets: Targets
) -> copies.Cells:
    sides = [fields["side"]] if "side" in fields else []
    return copies.Cells(columns, np.vstack([y, *sides]), targets.classes is not None)


def find_strays(
    columns: list[copies.Column], y: Floats, fields: Mapping[str, Floats], told: weights.Evidence
) -> Mask:
    """(targets, rows). Copies of a typing error do not vouch for each other."""
    first, found = copies.firsts(told.blocks), []
    for k, values in enumerate(y[:, first]):
        known = told.weight[k, first] > 0
        if "side" in fields:  # a value censored beyond a far limit is no error
            side, middle = fields["side"][k, first], np.median(values[known])
            known &= side != np.where(values > middle, ABOVE, BELOW)
        features = [own.features for own in columns]
        far = strays(lambda: join(features, y.shape[1])[first], values, known)  # noqa: B023
        for size in (fields[name][0, first] for name in ("exposure", "trials") if name in fields):
            far &= strays(
                lambda: np.zeros((len(first), 1)), values / np.maximum(size, 1e-30), known
            )
        found.append(far[told.blocks] & ~(told.counted & (told.weight[k] > 1)))
    return np.array(found)


def without_limits_at(cells: Mask, fields: dict[str, Floats], y: Floats) -> dict[str, Floats]:
    """A stray's own value must not linger as a limit, where it could overflow."""
    if not cells.any():
        return fields
    usual = np.nanmedian(y, axis=1, keepdims=True)
    plain = {"side": 0 * usual, "limit": usual, "top": usual}
    return {k: np.where(cells, plain[k], own) if k in plain else own for k, own in fields.items()}
