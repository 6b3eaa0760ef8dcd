"""Tell a file's format from its content, whatever its name, and read it whole or in pieces."""

import re
from collections.abc import Iterator
from itertools import chain

from dubito.io.files import records
from dubito.io.files.delimited import read_delimited
from dubito.io.files.raw import RawTable
from dubito.io.files.source import Source, as_utf8, blocks, opened
from dubito.io.files.workbook import read_workbook
from dubito.io.options import ReadOptions

PIECE_BYTES = 16_000_000


def read_raw(source: Source, options: ReadOptions) -> RawTable:
    (table,) = read_pieces(source, options, None)
    return table


def read_pieces(source: Source, options: ReadOptions, size: int | None) -> Iterator[RawTable]:
    """Of about `size` bytes, or else one. So is a workbook. All have the first's columns."""
    with opened(source) as file:
        in_place = file.peek(5).startswith(b"PAR1\x15") and file.seekable()
        rest = blocks(file, size or PIECE_BYTES, streaming=bool(size))
        first = next(rest, b"") if size else b"".join(rest)
        if first.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            details, tables = (
                {"format": "workbook"},
                iter([read_workbook(b"".join([first, *rest]), options)]),
            )
        elif options.sheet is not None:
            raise ValueError("The file is not a workbook, so it has no sheets. Leave out --sheet.")
        elif first.startswith(b"PAR1\x15"):
            content = file if in_place else b"".join([first, *rest])
            details, tables = {"format": "Parquet"}, records.read_parquet(content, size)
        elif first[5:9] == b"\0\0\0{":
            raise ValueError(
                "That is a model file, where a table belongs. Check the arguments' order."
            )
        else:
            texts, encoding = as_utf8(first, rest, options.encoding)
            head = next(texts, b"")
            if re.match(
                rb"(?i)\s*(<(!doctype|\?xml|html|head|body|meta|table|div|style|!--)|mime-version:)",
                head,
            ):
                raise ValueError(
                    "The file is a web page (HTML or XML), whatever its name says. Open it in a "
                    "spreadsheet program, and save it as xlsx or CSV."
                )
            is_json = re.match(rb'\s*((\[\s*)?\{\s*["}]|\[\s*\[)', head)
            details = {"format": "JSON" if is_json else "text", "encoding": encoding}
            tables = (
                records.read_json(chain([head], texts), size)
                if is_json
                else read_delimited(head, texts, options, size)
            )
        columns = None
        for table in tables:
            columns = table.cells.columns if columns is None else columns
            cells = (
                table.cells
                if columns.equals(table.cells.columns)
                else table.cells.reindex(columns=columns)
            )
            yield table._replace(cells=cells, details=details | table.details)
