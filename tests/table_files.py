"""Tables as files in memory, and ways to read them."""

import io
import warnings

import openpyxl

from dubito import read_table


def read(content, **options):
    return read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )


def quietly(content, **options):
    with warnings.catch_warnings(action="ignore"):
        return read(content, **options)


def column(cells, sep="\t", **options):
    rows = [f"{cell}{sep}{index}" for index, cell in enumerate(cells)]
    return read("\n".join([f"value{sep}other", *rows]), **options)["value"]


def workbook(*sheets, merged=()):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for index, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet {index + 1}")
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(content)
    return content.getvalue()
