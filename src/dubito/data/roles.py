"""Check the `roles` argument, and read how each row's target was measured from those columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.bounds import Bounds, refuse
from dubito.data.columns.role import Role
from dubito.io.cells.interpret import to_numbers
from dubito.io.frames import find_columns, match_columns

FOR_CLASSES = ("group", "weight", "time", "location", "treatment")
_PER_TARGET = ("event", "upper", "error")
STAY_INPUTS = ("time", "location")
ROLES = (*_PER_TARGET, "exposure", "trials", *FOR_CLASSES)


class Measured(NamedTuple):
    """A table's targets, as they were measured. The arrays are (targets or 1, rows)."""

    bounds: Bounds
    y: Floats  # A point in each interval; see `Bounds.values`.
    fields: dict[str, Floats]  # The censoring, errors, exposure and trials, for the likelihood.
    weight: Floats  # It is 0 for a cell that carries no information.


def check_roles(roles: Any, classifies: bool) -> None:
    if not isinstance(roles, Mapping):
        raise ValueError(f"roles must map roles to columns, as {{'group': 'site'}}, not {roles!r}.")
    for role in roles:
        checks.one_of("role", role, ROLES)
        if classifies and role not in FOR_CLASSES:
            raise ValueError(
                f"The role {role!r} is for a numeric target. Use BNNRegressor (--task regression), "
                "or leave the role out."
            )
    if "exposure" in roles and "trials" in roles:
        raise ValueError("The roles 'exposure' and 'trials' cannot be combined. Keep one of them.")


def cast(
    frame: pd.DataFrame, roles: Mapping[str, Any], units: Sequence[str | None]
) -> dict[str, Role | None]:
    """Return the columns that play a role, by name, with None for a group.

    `units` holds each target's unit.
    """
    by_name: dict[str, Role | None] = {}
    for role, given in roles.items():
        if role in (*STAY_INPUTS, "treatment"):
            continue
        each = list(given) if isinstance(given, list | tuple) else [given]
        count = len(units) if role in _PER_TARGET else len(each) if role == "group" else 1
        if len(each) != count:
            raise ValueError(
                f"The role {role!r} takes {checks.counted(count, 'column')} here"
                f"{', one for each target in order' * (count > 1)}, and was given {len(each)}."
            )
        for place, (name, value) in enumerate(named_columns(frame.columns, each, role)):
            if name in by_name:
                raise ValueError(f"Column {name!r} is given two roles. Copy it, or keep one.")
            by_name[name] = (
                None
                if role == "group"
                else Role.fit(name, frame[name], role, place, value, units[place])
            )
    return by_name


def time_column(columns: Any, roles: Mapping[str, Any]) -> str | None:
    """Return the name of the column that has the time role, if any."""
    if (given := roles.get("time")) is None:
        return None
    each = list(given) if isinstance(given, list | tuple) else [given]
    if len(each) != 1:
        raise ValueError(f"The role 'time' takes 1 column, and was given {len(each)}.")
    return next(named_columns(columns, each, "time"))[0]


def named_columns(
    columns: pd.Index, given: list[Any], role: str
) -> Iterator[tuple[str, str | None]]:
    """Yield the name of each column given by name or position, and any value that follows it."""
    for column in given:
        is_position = isinstance(column, int | np.integer) and -len(columns) <= column < len(
            columns
        )
        yield (columns[column], None) if is_position else split_value(columns, str(column), role)


def split_value(columns: Sequence[str], text: str, role: str) -> tuple[str, str | None]:
    """Return a column's name, and any event or control that follows it, as in status=2."""
    if role in ("event", "treatment") and "=" in text and not match_columns(columns, [text]):
        name, _, value = text.rpartition("=")
        return find_columns(columns, [name])[0], value.strip()
    return find_columns(columns, [text])[0], None


def read_roles(roles: Sequence[Role], frame: pd.DataFrame, needed: Mask) -> dict[str, Floats]:
    """Return the values of each role that the frame has. `needed` is (targets, rows)."""
    by_role: dict[str, list[Floats]] = {}
    for column in sorted(roles, key=lambda column: column.place):
        if all(other.name in frame for other in roles if other.role == column.role):
            rows = needed[column.place] if column.role in _PER_TARGET else np.max(needed, axis=0)
            by_role.setdefault(column.role, []).append(column.read(frame[column.name], rows))
    return {role: np.array(values) for role, values in by_role.items()}


def measure(
    roles: Sequence[Role], frame: pd.DataFrame, names: tuple[str, ...], bounds: Bounds
) -> Measured:
    """Combine the targets with the columns that give censoring, errors, sizes and weights."""
    uppers = [column for column in roles if column.role == "upper"]
    if ends := read_roles(uppers, frame, ~np.isnan(bounds.low)):
        bounds = bounds.up_to(names, ends["upper"])
    endless = np.isinf(bounds.low) & np.isinf(bounds.high)
    for name, infinities in zip(names, np.where(endless, bounds.low, 0), strict=True):
        to_numbers(pd.Series(infinities), name)  # This refuses infinities.
    known = ~np.isnan(bounds.low)
    fields = read_roles([column for column in roles if column not in uppers], frame, known)
    if "event" in fields:
        bounds = bounds.with_events(names, fields.pop("event") > 0)
    idle = bounds.times & (bounds.low == 0) & (bounds.high == np.inf)
    least = np.where(bounds.low == -np.inf, 0, np.nan_to_num(bounds.low))
    if "trials" in fields:
        refuse(names, least > fields["trials"], least, "more than its trials. Correct those rows.")
        idle = idle | (known & (fields["trials"] == 0))
    if "exposure" in fields:
        none = known & (fields["exposure"] < 1e-29)
        refuse(names, none & (least != 0), least, "where the exposure is 0. Correct those rows.")
        idle = idle | none
    if count := int(idle.all(axis=0).sum()):
        notes.note(
            f"Left out {checks.counted(count, 'row')} observed over no time, size or trials."
        )
    weight = (known & ~idle) * fields.pop("weight", 1.0)
    return Measured(bounds, bounds.values, fields | bounds.fields, weight)


def typical_fields(roles: Sequence[Role], rows: int) -> dict[str, Floats]:
    """Return the fields of so many typical rows that are not censored."""
    frame = pd.DataFrame({column.name: column.typical(rows) for column in roles})
    kept = [column for column in roles if column.role in ("error", "exposure", "trials")]
    return read_roles(kept, frame, np.ones((len(roles), rows), bool))
