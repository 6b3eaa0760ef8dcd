"""Spreadsheets."""

import datetime
import io
import re
import zipfile
import zlib
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dubito.common import checks, notes
from dubito.io import limits
from dubito.io.cells.text import tidy
from dubito.io.files.layout import HEAD_ROWS, find_layout, trim
from dubito.io.files.raw import RawTable
from dubito.io.options import ReadOptions

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*[^/>]?(?<!/)>')


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _choose_sheet(book, options.sheet)
        grid = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"The file is not a workbook that can be opened ({error}). If it is an archive, "
            "unpack it; otherwise save it again as xlsx or CSV, without a password."
        ) from None
    rows = [list(map(_text, row)) for row in grid]
    layout = find_layout(rows[: max(HEAD_ROWS, options.header_row or 0)], options.header_row)
    index = pd.RangeIndex(layout.first_data + 1, len(rows) + 1, name="line")
    body = pd.DataFrame(rows[layout.first_data :], index, range(len(rows[0])), "string[pyarrow]")
    header = f"line {layout.header_row}" if layout.header_row else "none"
    return RawTable(trim(body, layout.header), {"sheet": name, "header": header})


def _check_size(data: bytes) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away can exhaust memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked(sum(part.file_size for part in archive.infolist()), len(data))
        for name in archive.namelist():
            if "worksheets/" in name and (cells := _FILLED_CELL.findall(archive.read(name))):
                letters = max({column for column, _ in cells}, key=lambda c: (len(c), c))
                columns = sum((c - 64) * 26**power for power, c in enumerate(reversed(letters)))
                limits.check_shape(max(int(row) for _, row in cells), columns, limits.SHEET_CELLS)


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        choices = by_number | {name.casefold(): name for name in names}
        if str(wanted).casefold() not in choices:
            checks.one_of("sheet", wanted, names)
        return choices[str(wanted).casefold()]
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    filled = [name for name in visible if book.get_sheet_by_name(name).height > 1] or names[:1]
    if len(filled) > 1:
        notes.note(f"Read the sheet {filled[0]!r}. For {checks.listing(filled[1:])}, use --sheet.")
    return filled[0]


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return tidy(cell.total_seconds())
    if isinstance(cell, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", repr(cell)):
        return f"{cell!r}0"  # so that it cannot be taken for thousands
    return cell if isinstance(cell, str) else tidy(cell)
