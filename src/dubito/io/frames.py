"""Convert whatever a caller passes as a table to a DataFrame, and find its columns by name."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks
from dubito.io import limits
from dubito.io.cells.parser import has_units

_FEW_ROWS = 16


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """Return the table as a DataFrame, and whether its columns came with names.

    The frame has distinct text names (x0, x1, ... if none were given) and a default index.
    """
    if not isinstance(table, pd.DataFrame) and hasattr(table, "to_pandas"):
        table = table.to_pandas()  # polars and Arrow
    if isinstance(table, Mapping) and not hasattr(table, "shape"):  # A DOK matrix is a dict.
        table = pd.DataFrame([table] if _is_row(table) else dict(table))
    elif isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        table = pd.DataFrame(list(table))
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(_as_array(table), copy=False)
    if 0 in table.shape:
        raise ValueError(
            f"The table has {len(table)} rows and {table.shape[1]} input columns. "
            "It needs at least one of each."
        )
    named = table.columns.tolist() != list(range(table.shape[1]))
    names = map(str, table.columns) if named else (f"x{i}" for i in range(table.shape[1]))
    frame = without_arrow(table)
    frame.columns, frame.index = distinct(names), pd.RangeIndex(len(table))
    return frame, named


def without_arrow(table: pd.DataFrame) -> pd.DataFrame:
    """Return a shallow copy with pandas' dtypes in place of Arrow's, which it supports poorly."""
    frame = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            import pyarrow as pa  # An installation that only predicts may lack it.

            column = pa.array(table.iloc[:, position]).to_pandas(integer_object_nulls=True)
            frame.isetitem(position, column.set_axis(table.index))
    return frame


def few_rows(table: Any, names: list[str]) -> list[dict[Any, Any]]:
    """Return a small, plain table as one dict per row, and any other table as an empty list.

    This serves the fast path of prediction, where building a DataFrame would be most of the cost.
    `names` are given to the columns of a table that has none.
    """
    if isinstance(table, pd.DataFrame) and len(table) <= _FEW_ROWS and not has_units(table):
        header, table = table.columns.tolist(), table.to_numpy(object)
        names = names if header == list(range(len(header))) else header
    if (
        type(table) is np.ndarray
        and table.dtype.kind in "fO"
        and table.shape[1:] == (len(set(names)),)
        and len(table) <= _FEW_ROWS
    ):
        return [dict(zip(names, row, strict=True)) for row in table.tolist()]
    if type(table) is dict and _is_row(table):
        return [table]
    is_few = isinstance(table, list) and len(table) <= _FEW_ROWS
    return table if is_few and all(isinstance(row, dict) for row in table) else []


def _is_row(table: Mapping[Any, Any]) -> bool:
    """Return whether a mapping is one row of values, as opposed to a mapping of columns."""
    return not any(map(pd.api.types.is_list_like, table.values()))


def distinct(names: Iterable[str]) -> list[str]:
    """Return the names with repeats numbered, so that a, a becomes a, a_2."""
    names = list(names)
    given, result = set(names), dict[str, None]()
    for name in names:
        unique, number = name, 1
        while unique in result or (number > 1 and unique in given):
            number += 1
            unique = f"{name}_{number}"
        result[unique] = None
    return list(result)


def find_columns(available: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Return the table's spelling of each wanted name, or raise an error if one is absent."""
    available, wanted = list(available), list(wanted)
    spellings = match_columns(available, wanted)
    if absent := [name for name in wanted if name not in spellings]:
        raise ValueError(
            f"The table has no column {checks.listing(absent)}."
            f"{checks.did_you_mean(absent[0], available)} "
            f"Its columns are {checks.listing(available, most=20)}."
        )
    return [spellings[name] for name in wanted]


def match_columns(available: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each wanted name that matches exactly one column to that column's name.

    An exact match wins. Otherwise letter case, spacing and Unicode form may differ.
    """
    available, wanted = set(available), list(wanted)
    unclaimed = defaultdict(list)
    for name in available.difference(wanted):
        unclaimed[_normalised(name)].append(name)
    candidates = {
        name: [name] if name in available else unclaimed[_normalised(name)] for name in wanted
    }
    return {name: matches[0] for name, matches in candidates.items() if len(matches) == 1}


def _normalised(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _as_array(table: Any) -> Any:
    """Return a list, an array or a sparse matrix as a dense two-dimensional array."""
    from sklearn.utils import check_array  # It is slow to import, and files do not need it.

    if isinstance(table, np.ma.MaskedArray):
        table = np.where(table.mask, None, table.data)  # type: ignore[call-overload]
    if isinstance(table, list | tuple) and np.asarray(table).dtype.kind in "US":
        table = np.array(table, dtype=object)  # Otherwise its numbers would turn into text.
    if hasattr(table, "toarray"):  # a sparse matrix
        limits.check_shape(*table.shape)
        table = table.toarray()
    return check_array(table, dtype=None, ensure_all_finite=False, input_name="X")
