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
_MANY_ROWS = 50_000  # Above this, columns are converted in parallel threads.
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|month|stamp|period|(^|_)(ts|at|epoch)$")
_POSTCODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|plz|post(al)?[\W_]?code|fips)([\W_]?code)?$")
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
    """Read a table from a file, as the `dubito` command does.

    The format is detected from the content: delimited text (such as CSV or TSV), xlsx, Parquet,
    JSON or JSON Lines, gzipped or not. Every setting that is left at None is inferred, and
    assumptions are reported as warnings.

    Parameters
    ----------
    path : str, path-like or file object
        The file to read, or "-" for standard input.
    sep : str, optional
        The separator between cells: one character, "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark.
    encoding : str, optional
        The text encoding, such as "cp1250".
    header_row : int, optional
        The line that holds the column names, counted from 1, or 0 if there is none.
    sheet : str or int, optional
        The sheet of a workbook, by name or by number counted from 1.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 03/04/2024.
    missing : sequence of str, default=()
        Further texts that mean a missing value, such as "-999".
    column_kinds : dict, optional
        A mapping from column names to "number", "category", "date" or "text", which overrides
        the inferred kind of those columns.
    all_rows : bool, default=False
        Whether to keep the rows below the header that look like totals or remarks.

    Returns
    -------
    pandas.DataFrame
        The table, with columns of numbers, dates, booleans or categories. A censored value, such
        as "<0.12" or "35+", is not converted to a number. It stays text among the numbers of its
        column, which then has dtype object, and a `Note` names its row. A fit treats such a value
        as censored if the column is the target. The frame's `attrs` record how each column was
        parsed, so that a model fitted to it parses new rows in the same way.

    Raises
    ------
    ValueError
        If the file cannot be read, or is ambiguous. The message names the setting that decides.

    Examples
    --------
    >>> import io
    >>> import dubito
    >>> table = dubito.read_table(io.StringIO("dose;site\\n1,5;north\\n2,25;south"))
    >>> table["dose"].tolist()
    [1.5, 2.25]
    >>> table = dubito.read_table(io.StringIO("lead,well\\n<0.12,1\\n0.5,2\\n0.7,3"))
    >>> table["lead"].tolist()
    ['<0.12', 0.5, 0.7]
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
    """Return the given columns, or all, converted to numbers, dates, booleans or categories.

    A column that has a parser in `trained` is read as it was in training. For any other, a parser
    is inferred and recorded in the frame's `attrs`.
    """
    cells, given = table.cells, options.column_kinds
    kinds = dict(zip(find_columns(cells.columns, given), given.values(), strict=True))
    conventions = _conventions(table, options)
    names, parsers = list(cells.columns if columns is None else columns), {}

    def convert(name: str) -> pd.Series:
        with_unit = replace(conventions, unit=table.units.get(name))
        if name in trained:
            parsed = parse(cells[name], name, trained[name], with_unit)
        else:
            parsed, parsers[name] = infer(cells[name], name, kinds.get(name), with_unit)
        if parsed.values.dtype.kind in "if":
            warn_of_codes(name, parsed.values.to_numpy(float))
        return parsed.as_text()

    import pyarrow as pa  # If it is absent, `io.files` has already said how to install it.

    with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
        apply = pool.map if len(cells) > _MANY_ROWS else map
        result = dict(zip(names, apply(convert, names), strict=True))
    frame = pd.DataFrame(result, pd.RangeIndex(len(cells)), copy=False)
    _warn_of_infinities(frame)
    for name in (name for name in names if name in parsers and name not in kinds):
        if reading := _kind_warning(name, frame[name]):
            notes.note(f"Column {name!r} was read as {reading}.")
    if parsers:
        record(frame, {name: parsers[name] for name in names if name in parsers})
    return frame.copy(deep=False)  # pandas 2 has cached the columns without that record.


def with_limits_told(frame: pd.DataFrame) -> pd.DataFrame:
    """Issue a note for each column that holds censored values, and return the frame unchanged."""
    for name in frame.columns[frame.dtypes == "object"]:
        cells = frame[name].to_numpy()
        rows = name_rows(np.array([isinstance(cell, str) for cell in cells]), None, cells)
        notes.note(f"Column {name!r} has {rows}. Those stay text, for a fit to take as censored.")
    return frame


def as_written(table: RawTable, options: ReadOptions) -> pd.DataFrame:
    """Return the cells as the file has them, for copying into an output file.

    Only numbers with decimal commas are rewritten, since they would be misread in a plain CSV.
    """
    if table.stored is not None:
        return table.stored
    conventions = _conventions(table, options)
    if table.sep is None or (conventions.decimal or conventions.likely_decimal) != ",":
        return table.cells
    cells = table.cells.copy()
    for name in filter(lambda name: types.is_string_dtype(cells[name]), cells):
        column = Distinct(cells[name])
        values = numerals.guessed(column, conventions)
        unparsed = np.isnan(values) & ~column.among(MISSING)
        has_decimals = column.texts.str.fullmatch(r"[-+]?[\d.,]*[.,]\d+").to_numpy(bool)
        if column.count(unparsed) < len(cells) / 2:
            plain = np.array([f"{value:.15g}" for value in values], object)
            cells[name] = cells[name].mask(
                (has_decimals & ~unparsed)[column.codes], plain[column.codes]
            )
    return cells


def _conventions(table: RawTable, options: ReadOptions) -> Conventions:
    """Infer the decimal mark, and whether NA means missing, from the file as a whole."""
    cells = table.cells
    text = [name for name in cells if types.is_string_dtype(cells[name])][:200]
    sample = {name: _sample(cells[name]) for name in text}
    marks, missing_texts = set(), set()
    for texts in sample.values():
        filled = [cell for cell in texts if cell.lower() not in MISSING]
        numeric = list(filter(numerals.NUMBER_LIKE.fullmatch, filled))
        if len(numeric) > len(filled) / 2:
            missing_texts |= texts & {"", "NA"}
            marks |= set(map(numerals.evident_mark, numeric))
    evident_marks = {mark for mark in marks if mark}
    likely: str | None
    if is_evident := len(evident_marks) == 1:
        likely = evident_marks.pop()
    else:  # Semicolons suggest decimal commas, and tabs suggest neither mark.
        with_commas = any(re.search(r"\d,\d{3}", " ".join(texts)) for texts in sample.values())
        likely = None if table.sep == ";" or (table.sep not in (",", None) and with_commas) else "."
    na_is_missing = bool(table.sep or "sheet" in table.details) and missing_texts != {""}
    return Conventions(
        options.decimal,
        likely,
        is_evident,
        options.date_order,
        na_is_missing,
        tuple(options.missing),
    )


def _sample(values: pd.Series) -> set[str]:
    """Return the distinct texts in a column's first and last rows."""
    ends = [*values.iloc[:_SAMPLE_ROWS].tolist(), *values.iloc[-_SAMPLE_ROWS:].tolist()]
    return {cell.strip()[:100] for cell in ends if isinstance(cell, str)}


def _warn_of_infinities(frame: pd.DataFrame) -> None:
    floats = frame.select_dtypes("floating")
    if names := [name for name in floats if np.isinf(floats[name].to_numpy()).any()]:
        notes.warn(f"Column {checks.listing(names)} holds infinity, which no model accepts.")


def _kind_warning(name: str, values: pd.Series) -> str | None:
    """Return what a column was read as and how to change that, if another kind is plausible."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories
        is_padded = (
            len(levels) > _MANY_LEVELS and levels.astype(str).str.fullmatch(r"\d{1,3}").all()
        )
        message = "categories, because it has leading zeros. For numbers, use --number"
        return message if is_padded else None
    if values.dtype.kind not in "if":
        return None
    sample = values.to_numpy(float)[:: 1 + len(values) // _SAMPLE_ROWS]
    epoch, is_named = epoch_of(sample), _DATE_NAME.search(name)
    # A spreadsheet's day numbers are plausible from 1954 to 2064. "packed" dates are 20240131.
    if epoch == "sheet" and not 20_000 < np.nanmin(sample) <= np.nanmax(sample) < 60_000:
        epoch = None
    if epoch and (is_named or (epoch == "packed" and len(np.unique(sample)) > _MANY_LEVELS)):
        return "numbers. If they are dates, use --date"
    message = "numbers. If they are codes for places, use --category"
    return message if _POSTCODE_NAME.search(name) else None
