"""Read a file as a typed DataFrame."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from dubito.common import checks, notes
from dubito.io.cells import numbers
from dubito.io.cells.codes import blanked, warn_of_codes
from dubito.io.cells.interpret import DATE_ORDER, UNIT, interpret
from dubito.io.cells.text import MISSING, Conventions, Distinct
from dubito.io.files.formats import read_raw
from dubito.io.files.raw import RawTable
from dubito.io.files.source import Source
from dubito.io.frames import find_columns
from dubito.io.options import ReadOptions

_SAMPLE_ROWS = 300
_MANY_ROWS = 50_000  # past which columns are converted side by side
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when")


def read_table(
    path: Source,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    date_order: str | None = None,
    missing: Sequence[str] = (),
    column_kinds: Mapping[str, str] | None = None,
    all_rows: bool = False,
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, Parquet or JSON Lines as the commands do, gzipped or not.

    Columns come back as numbers, dates, booleans or categories. What had to be assumed is issued
    as a warning, and what is truly ambiguous raises a `ValueError` naming the argument to set.

    Parameters
    ----------
    path : a path, an open file, or "-" for standard input
    sep, decimal, encoding : the separator, the decimal mark ("." or ",") and the text encoding
    header_row : the line that holds the names, counted from 1; 0 if there is none
    sheet : a sheet's name, or its number counted from 1
    date_order : "dmy", "mdy" or "ymd"
    missing : further texts that mean a missing value, such as "-999"
    column_kinds : maps a column's name to "number", "category" or "date"
    all_rows : keep the rows below the header that look like totals or remarks
    """
    missing = [missing] if isinstance(missing, str) else missing
    kinds = column_kinds or {}
    options = ReadOptions(
        sep, decimal, encoding, header_row, sheet, date_order, missing, kinds, all_rows
    )
    return typed(read_raw(path, options), options)


def typed(
    table: RawTable,
    options: ReadOptions,
    columns: Sequence[str] | None = None,
    trained: Mapping[str, Conventions] = {},
) -> pd.DataFrame:
    """Convert the given columns, or all. `trained` is what a model knows of its dates."""
    cells, given = table.cells, options.column_kinds
    kinds = dict(zip(find_columns(cells.columns, given), given.values(), strict=True))
    conventions = _conventions(table, options)
    names = list(cells.columns if columns is None else columns)

    def convert(name: str) -> pd.Series:
        known = trained.get(name, conventions)
        own = replace(
            conventions,
            likely_date_order=known.likely_date_order,
            likely_year=known.likely_year,
            keep_limits=name in options.keep_limits,
        )
        found = interpret(blanked(cells[name], options.missing, own), name, own, kinds.get(name))
        if found.dtype.kind in "if":
            warn_of_codes(name, found.to_numpy(float))
        return found

    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        apply = pool.map if len(cells) > _MANY_ROWS else map
        result = dict(zip(names, apply(convert, names), strict=True))
    frame = pd.DataFrame(result, pd.RangeIndex(len(cells)), copy=False)
    for key, stated in ((DATE_ORDER, {}), (UNIT, table.units)):
        each = {name: values.attrs.get(key) or stated.get(name) for name, values in result.items()}
        if any(each.values()):
            frame.attrs[key] = {name: own for name, own in each.items() if own}
    _warn_of_infinities(frame)
    _note_serial_dates(frame.drop(columns=list(kinds), errors="ignore"))
    return frame


def as_written(table: RawTable, options: ReadOptions) -> pd.DataFrame:
    """The file's own cells, but for decimal commas, which would be misread in a plain CSV."""
    if table.stored is not None:
        return table.stored
    conventions = _conventions(table, options)
    if table.sep is None or (conventions.decimal or conventions.likely_decimal) != ",":
        return table.cells
    cells = table.cells.copy()
    for name in filter(lambda name: types.is_string_dtype(cells[name]), cells):
        column = Distinct(cells[name])
        reading = numbers.parse(column, conventions)
        marked = column.texts.str.fullmatch(r"[-+]?[\d.,]*[.,]\d+").to_numpy(bool)
        if column.count(reading.strays) < len(cells) / 2:
            plain = np.array([f"{value:.15g}" for value in reading.values], object)
            cells[name] = cells[name].mask(
                (marked & ~reading.strays)[column.codes], plain[column.codes]
            )
    return cells


def _conventions(table: RawTable, options: ReadOptions) -> Conventions:
    """What the file as a whole shows: its decimal mark, and how it spells a missing number."""
    cells = table.cells
    text = [name for name in cells if types.is_string_dtype(cells[name])][:200]
    sample = {name: _sample(cells[name]) for name in text}
    marks, gaps = set(), set()
    for texts in sample.values():
        filled = [cell for cell in texts if cell.lower() not in MISSING]
        numeric = list(filter(numbers.NUMBER_LIKE.fullmatch, filled))
        if len(numeric) > len(filled) / 2:
            gaps |= texts & {"", "NA"}
            marks |= set(map(numbers.evident_mark, numeric))
    shown = {mark for mark in marks if mark}
    likely: str | None
    if len(shown) == 1:
        likely = shown.pop()
    else:  # semicolons suggest decimal commas, and tabs suggest nothing
        with_commas = any(re.search(r"\d,\d{3}", " ".join(texts)) for texts in sample.values())
        likely = None if table.sep == ";" or (table.sep not in (",", None) and with_commas) else "."
    na_is_missing = bool(table.sep or "sheet" in table.details) and gaps != {""}
    return Conventions(options.decimal, likely, options.date_order, None, na_is_missing)


def _sample(values: pd.Series) -> set[str]:
    ends = [*values.iloc[:_SAMPLE_ROWS].tolist(), *values.iloc[-_SAMPLE_ROWS:].tolist()]
    return {cell.strip()[:100] for cell in ends if isinstance(cell, str)}


def _warn_of_infinities(frame: pd.DataFrame) -> None:
    floats = frame.select_dtypes("floating")
    if names := [name for name in floats if np.isinf(floats[name].to_numpy()).any()]:
        notes.warn(f"Column {checks.listing(names)} holds infinity, which no model accepts.")


def _note_serial_dates(frame: pd.DataFrame) -> None:
    for name in frame.select_dtypes("number"):
        if _DATE_NAME.search(name) and frame[name].min() > 20_000 and frame[name].max() < 60_000:
            notes.note(f"Column {name!r} was read as numbers. If they are dates, use --date.")
