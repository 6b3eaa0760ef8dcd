"""Read a file as a typed DataFrame."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from dubito.common import checks, notes
from dubito.io.cells import numerals
from dubito.io.cells.dates import epoch_of
from dubito.io.cells.interpret import infer, parse, warn_of_codes
from dubito.io.cells.parser import MISSING, Conventions, Distinct, Parser, name_rows, record
from dubito.io.files.formats import read_raw
from dubito.io.files.layout import RawTable
from dubito.io.files.source import Source
from dubito.io.frames import find_columns
from dubito.io.options import ReadOptions

_SAMPLE_ROWS = 300
_MANY_ROWS = 50_000  # past which columns are converted side by side
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|month|stamp|period|(^|_)(ts|at|epoch)$")
_PLACE_NAME = re.compile(r"(?i)(^|[\W_])(zip|plz|post(al)?[\W_]?code|fips)([\W_]?code)?$")
_MANY_LEVELS = 20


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

    Columns come back as numbers, dates, booleans or categories; a censored cell, such as <5, stays
    text. What had to be assumed is issued
    as a warning, and what is truly ambiguous raises a `ValueError` naming the argument to set.

    Parameters
    ----------
    path : a path, an open file, or "-" for standard input
    sep, decimal, encoding : the separator, the decimal mark ("." or ",") and the text encoding
    header_row : the line that holds the names, counted from 1; 0 if there is none
    sheet : a sheet's name, or its number counted from 1
    date_order : "dmy", "mdy" or "ymd"
    missing : further texts that mean a missing value, such as "-999"
    column_kinds : maps a column's name to "number", "category", "date" or "text"
    all_rows : keep the rows below the header that look like totals or remarks
    """
    missing = [missing] if isinstance(missing, str) else missing
    kinds = column_kinds or {}
    options = ReadOptions(
        sep, decimal, encoding, header_row, sheet, date_order, missing, kinds, all_rows
    )
    return with_limits_told(typed(read_raw(path, options), options))


def typed(
    table: RawTable,
    options: ReadOptions,
    columns: Sequence[str] | None = None,
    trained: Mapping[str, Parser] = {},
) -> pd.DataFrame:
    """Convert the given columns, or all: by their `trained` parsers, or else by new ones."""
    cells, given = table.cells, options.column_kinds
    kinds = dict(zip(find_columns(cells.columns, given), given.values(), strict=True))
    conventions = _conventions(table, options)
    names, parsers = list(cells.columns if columns is None else columns), {}

    def convert(name: str) -> pd.Series:
        own = replace(conventions, unit=table.units.get(name))
        if name in trained:
            found = parse(cells[name], name, trained[name], own)
        else:
            found, parsers[name] = infer(cells[name], name, kinds.get(name), own)
        if found.values.dtype.kind in "if":
            warn_of_codes(name, found.values.to_numpy(float))
        return found.as_text()

    import pyarrow as pa  # only after `io.files` has said how to install it

    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        apply = pool.map if len(cells) > _MANY_ROWS else map
        result = dict(zip(names, apply(convert, names), strict=True))
    frame = pd.DataFrame(result, pd.RangeIndex(len(cells)), copy=False)
    _warn_of_infinities(frame)
    for name in (name for name in names if name in parsers and name not in kinds):
        if doubt := _other_kind(name, frame[name]):
            notes.note(f"Column {name!r} was read as {doubt}.")
    if parsers:
        record(frame, {name: parsers[name] for name in names if name in parsers})
    return frame.copy(deep=False)  # pandas 2 has cached the columns without that record


def with_limits_told(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.columns[frame.dtypes == "object"]:
        cells = frame[name].to_numpy()
        rows = name_rows(np.array([isinstance(own, str) for own in cells]), None, cells)
        notes.note(f"Column {name!r} has {rows}. Those stay text, for a fit to take as censored.")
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
        values = numerals.guessed(column, conventions)
        strays = np.isnan(values) & ~column.among(MISSING)
        marked = column.texts.str.fullmatch(r"[-+]?[\d.,]*[.,]\d+").to_numpy(bool)
        if column.count(strays) < len(cells) / 2:
            plain = np.array([f"{value:.15g}" for value in values], object)
            cells[name] = cells[name].mask((marked & ~strays)[column.codes], plain[column.codes])
    return cells


def _conventions(table: RawTable, options: ReadOptions) -> Conventions:
    """What the file as a whole shows: its decimal mark, and how it spells a missing number."""
    cells = table.cells
    text = [name for name in cells if types.is_string_dtype(cells[name])][:200]
    sample = {name: _sample(cells[name]) for name in text}
    marks, gaps = set(), set()
    for texts in sample.values():
        filled = [cell for cell in texts if cell.lower() not in MISSING]
        numeric = list(filter(numerals.NUMBER_LIKE.fullmatch, filled))
        if len(numeric) > len(filled) / 2:
            gaps |= texts & {"", "NA"}
            marks |= set(map(numerals.evident_mark, numeric))
    shown = {mark for mark in marks if mark}
    likely: str | None
    if is_evident := len(shown) == 1:
        likely = shown.pop()
    else:  # semicolons suggest decimal commas, and tabs suggest nothing
        with_commas = any(re.search(r"\d,\d{3}", " ".join(texts)) for texts in sample.values())
        likely = None if table.sep == ";" or (table.sep not in (",", None) and with_commas) else "."
    na_is_missing = bool(table.sep or "sheet" in table.details) and gaps != {""}
    return Conventions(
        options.decimal,
        likely,
        is_evident,
        options.date_order,
        na_is_missing,
        tuple(options.missing),
    )


def _sample(values: pd.Series) -> set[str]:
    ends = [*values.iloc[:_SAMPLE_ROWS].tolist(), *values.iloc[-_SAMPLE_ROWS:].tolist()]
    return {cell.strip()[:100] for cell in ends if isinstance(cell, str)}


def _warn_of_infinities(frame: pd.DataFrame) -> None:
    floats = frame.select_dtypes("floating")
    if names := [name for name in floats if np.isinf(floats[name].to_numpy()).any()]:
        notes.warn(f"Column {checks.listing(names)} holds infinity, which no model accepts.")


def _other_kind(name: str, values: pd.Series) -> str | None:
    """Where it is a matter of judgement."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories
        is_padded = (
            len(levels) > _MANY_LEVELS and levels.astype(str).str.fullmatch(r"\d{1,3}").all()
        )
        return "labels, for its leading zeros. For numbers, use --number" if is_padded else None
    if values.dtype.kind not in "if":
        return None
    some = values.to_numpy(float)[:: 1 + len(values) // _SAMPLE_ROWS]
    epoch, is_named = epoch_of(some), _DATE_NAME.search(name)
    if epoch == "sheet" and not 20_000 < np.nanmin(some) <= np.nanmax(some) < 60_000:
        epoch = None
    if epoch and (is_named or (epoch == "packed" and len(np.unique(some)) > _MANY_LEVELS)):
        return "numbers. If they are dates, use --date"
    return "numbers. If they are places, use --category" if _PLACE_NAME.search(name) else None
