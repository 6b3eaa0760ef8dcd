"""Read a table from a sheet of a workbook."""

import datetime
import io
import posixpath
import re
import zipfile
import zlib
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dubito.common import checks, notes
from dubito.io import limits
from dubito.io.cells.limits import unmistakable
from dubito.io.cells.parser import tidy
from dubito.io.files import layout
from dubito.io.files.layout import HEAD_ROWS, RawTable
from dubito.io.files.rows import trim
from dubito.io.options import ReadOptions

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*[^/>]?(?<!/)>')
_FORMULA = re.compile(
    rb'<c (?=[^>]*?\br="([A-Z]+)(\d+)")([^>]*)><f[^<]*(?:</f>)?(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    """Return the chosen sheet's table, with its cells both as text and as the stored values."""
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _choose_sheet(book, options.sheet)
        sheet = book.get_sheet_by_name(name)
        grid = _unmerged(sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or [])
        formulas = _uncomputed(data, name) if data.startswith(b"PK") else []
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(
            f"The file is not a workbook that can be opened ({error}). If it is an archive, "
            "unpack it; otherwise save it again as xlsx or CSV, without a password."
        ) from None
    for row, at in formulas:
        if row < len(grid) and at < len(grid[row]):
            grid[row][at] = ""
    rows = [list(map(_text, row)) for row in grid]
    parts = layout.find_layout(rows[: max(HEAD_ROWS, options.header_row or 0)], options)
    index = pd.RangeIndex(parts.first_data + 1, len(rows) + 1, name="line")
    body = pd.DataFrame(rows[parts.first_data :], index, range(len(rows[0])), "string[pyarrow]")
    header = f"line {parts.header_row}" if parts.header_row else "none"
    cells, names = trim(body, parts, options), layout.column_names(parts.header)
    if empty := [names[at] for at in sorted({at for _, at in formulas}) if at < len(names)]:
        notes.warn(
            f"Column {checks.listing(empty)} holds formulas with no saved values, which count as "
            "missing. To compute them, open the workbook in a spreadsheet program and save it."
        )
    stored = pd.DataFrame(
        [list(map(_stored, row)) for row in grid[parts.first_data :]], index, names, object
    )
    details = {"sheet": name, "header": header}
    return RawTable(cells, details, None, parts.units, stored.loc[cells.index, cells.columns])


def _unmerged(grid: list[list[Any]], merged: list[Any]) -> list[list[Any]]:
    """Copy each merged cell's value down its rows, and join a merged heading to the names below."""
    merged = [(a, b) for a, b in merged if a[0] < len(grid) and a[1] < len(grid[0])]
    for (top, left), (bottom, _) in merged:
        for row in grid[top : bottom + 1]:
            row[left] = grid[top][left]
    for top in sorted({a[0] for a, b in merged if a[1] < b[1] and a[0] < min(30, len(grid) - 2)}):
        above, below = ([_text(cell) for cell in row] for row in grid[top : top + 2])
        spans = [(a[1], b[1], b[0]) for a, b in merged if a[0] == top]
        is_title = sum(map(bool, above)) == 1 and not any(below[: min(spans)[0]])
        is_tied = any(bottom == top + 1 and left == right for left, right, bottom in spans)
        if not is_title and any(below) and (is_tied or not any(map(layout.is_value, below))):
            for left, right, _ in spans:
                above[left : right + 1] = [above[left]] * len(above[left : right + 1])
            joined = (
                " ".join(dict.fromkeys(pair)).strip() for pair in zip(above, below, strict=True)
            )
            grid[top : top + 2] = [""] * len(above), list(joined)
    return grid


def _uncomputed(data: bytes, sheet: str) -> list[tuple[int, int]]:
    """Return the row and column of each formula that has no saved value.

    A library that cannot compute formulas writes 0 for all of them, which counts as no value.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return []
        sheets, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}")).iter()
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        keys = next(element.attrib.values() for element in sheets if element.get("name") == sheet)
        target = next(element.get("Target", "") for element in links if element.get("Id") in keys)
        formulas = _FORMULA.findall(archive.read(posixpath.join("/xl", target)[1:]))
        asks = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    computed = {letters for letters, *_, value in formulas if value not in (b"", b"0") or not asks}
    return [
        (int(row) - 1, _column(letters) - 1)
        for letters, row, kind, value in formulas
        if (value == b"0" and letters not in computed) or not (value or b't="str"' in kind)
    ]


def _column(letters: bytes) -> int:
    """Return the number of a column, counted from 1, from its letters."""
    return sum((c - 64) * 26**power for power, c in enumerate(reversed(letters)))


def _check_size(data: bytes) -> None:
    """Refuse a huge sheet. It is read as a rectangle, so one distant cell can exhaust memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked(sum(part.file_size for part in archive.infolist()), len(data))
        for name in archive.namelist():
            if "worksheets/" in name and (cells := _FILLED_CELL.findall(archive.read(name))):
                columns = max(map(_column, {column for column, _ in cells}))
                limits.check_shape(max(int(row) for _, row in cells), columns, limits.SHEET_CELLS)


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None) -> str:
    """Return the name of the wanted sheet, or else of the first visible one that holds a table."""
    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        choices = by_number | {name.casefold(): name for name in names}
        if str(wanted).casefold() not in choices:
            checks.one_of("sheet", wanted, names)
        return choices[str(wanted).casefold()]
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    filled = [name for name in visible if book.get_sheet_by_name(name).height > 1] or names[:1]
    if len(filled) == 1:
        return filled[0]
    # A cover has words alone, or a few facts, and is smaller than the table.
    heads = {name: book.get_sheet_by_name(name).to_python(nrows=HEAD_ROWS) for name in filled}
    sizes = {name: sum(cell != "" for row in rows for cell in row) for name, rows in heads.items()}
    for name, rows in heads.items():
        values = layout.typed_columns([list(map(_text, row)) for row in rows[len(rows) // 2 :]])
        if sizes[name] * (5 if values else 1) >= max(sizes.values()) or (values and len(rows) > 5):
            break
    others = checks.listing(other for other in filled if other != name)
    notes.note(f"Read the sheet {name!r}. For {others}, use --sheet.")
    return name


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        return f"{tidy(cell.total_seconds())} s"
    if isinstance(cell, int | float) and abs(cell) >= 1e15:
        return f"{cell:.17e}"  # So many plain digits would be taken for a code.
    return cell if isinstance(cell, str) else (unmistakable if type(cell) is float else tidy)(cell)


def _stored(cell: Any) -> Any:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return None if cell == "" else int(cell) if is_whole else cell
