"""Detect a file's format from its content, whatever its name, and read it whole or in pieces.

Parquet and JSON, whose values come typed, are read here too.
"""

import io
import json
import os
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

from dubito.io import limits
from dubito.io.files.delimited import read_delimited
from dubito.io.files.layout import RawTable, column_names
from dubito.io.files.source import Source, Stream, as_utf8, blocks, opened
from dubito.io.files.workbook import read_workbook
from dubito.io.options import ReadOptions

PIECE_BYTES = 16_000_000


def read_parquet(content: Any, size: int | None) -> Iterator[RawTable]:
    """Yield the pieces of a Parquet file or its bytes. Integers stay exact beside nulls."""
    import pyarrow.parquet

    source = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        about = (file := pyarrow.parquet.ParquetFile(source)).metadata
        limits.check_shape(1 if size else about.num_rows, about.num_columns)
        unpacked = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
        limits.check_unpacked(unpacked, source.seek(0, os.SEEK_END), bool(size))
        in_pieces = size and about.num_rows
        first = 0
        for part in (
            file.iter_batches(1 + (size or 0) // 8 // about.num_columns)
            if in_pieces
            else [file.read()]
        ):
            frame = part.to_pandas(integer_object_nulls=True)
            for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
                if isinstance(index, dict):  # Arrow restores a range index only for a whole file.
                    whole = pd.RangeIndex(
                        index["start"], index["stop"], index["step"], name=index["name"]
                    )
                    if len(whole) == about.num_rows:
                        frame.index = whole[first : first + len(frame)]
            first += len(frame)
            yield _named(frame)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Write it again.") from None


def read_json(texts: Iterator[bytes], size: int | None) -> Iterator[RawTable]:
    """Yield the pieces of JSON Lines or of a JSON document. Nested keys give names like a.b."""
    file, number = io.BufferedReader(Stream(texts)), 1
    while lines := file.readlines(size or -1):
        filled = [line for line in lines if line.strip()]
        if number == 1 and not (
            filled[1:] and filled[0].rstrip().endswith(b"}") and filled[1].lstrip()[:1] == b"{"
        ):
            records = _records(_parsed(b"".join(lines) + file.read(), 1))
        else:
            records = [_parsed(line, at) for at, line in enumerate(lines, number) if line.strip()]
        if all(isinstance(record, list) for record in records):
            records = [
                {f"column_{k}": cell for k, cell in enumerate(values, 1)} for values in records
            ]
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("Not every JSON record is an object. Give one object on each line.")
        limits.check_shape(len(records), len({key for record in records for key in record}))
        number += len(lines)
        flat = pd.json_normalize(records)
        yield _named(pd.DataFrame({name: _cells(values) for name, values in flat.items()}))


def _cells(values: pd.Series) -> pd.Series:
    def plain(cell: Any) -> Any:
        if isinstance(cell, list):
            return json.dumps(cell, default=int)
        return int(cell) if isinstance(cell, Decimal) else cell

    return pd.Series(map(plain, values), dtype=object)


def _parsed(text: bytes, line: int) -> Any:
    try:
        return json.loads(
            text.rstrip(), parse_int=Decimal
        )  # An int would become a float beside NaN.
    except (json.JSONDecodeError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        raise ValueError(
            f"Line {line} is not valid JSON ({error}). Give one object on each line."
        ) from None


def _records(document: Any) -> list[Any]:
    """Return a list of records, given one or any other layout of pandas' `to_json`."""
    if isinstance(document, list):
        return document
    if isinstance(data := document.get("data"), list) and document.keys() & {"columns", "schema"}:
        names = document.get("columns")
        return [dict(zip(map(str, names), row, strict=False)) for row in data] if names else data
    parts = [
        dict(enumerate(part)) if isinstance(part, list) else part for part in document.values()
    ]
    if not parts or not all(
        isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts
    ):
        return [document]
    if all(map(str.isdigit, document)) and not all(str(key).isdigit() for key in parts[0]):
        return parts
    return [
        {name: part[key] for name, part in zip(document, parts, strict=True)} for key in parts[0]
    ]


def _named(frame: pd.DataFrame) -> RawTable:
    """Return a raw table with distinct text names, in which a named index becomes a column."""
    if frame.empty:
        raise ValueError("The table has no rows. Check that the export worked.")
    in_index = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(in_index).reset_index(drop=True)
    return RawTable(frame.set_axis(column_names(list(map(str, frame.columns))), axis=1), {})


def read_raw(source: Source, options: ReadOptions) -> RawTable:
    """Read a whole file, leaving its cells unparsed."""
    (table,) = read_pieces(source, options, None)
    return table


def read_pieces(source: Source, options: ReadOptions, size: int | None) -> Iterator[RawTable]:
    """Yield a file in pieces of about `size` bytes, all with the columns of the first.

    A workbook comes in one piece, and so does any file if `size` is None.
    """
    with opened(source) as file:
        in_place = file.peek(5).startswith(b"PAR1\x15") and file.seekable()
        rest = blocks(file, size or PIECE_BYTES, streaming=bool(size))
        first = next(rest, b"") if size else b"".join(rest)
        if first.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            details = {"format": "workbook"}
            tables = iter([read_workbook(b"".join([first, *rest]), options)])
        elif options.sheet is not None:
            raise ValueError("The file is not a workbook, so it has no sheets. Leave out --sheet.")
        elif first.startswith(b"PAR1\x15"):
            content = file if in_place else b"".join([first, *rest])
            details, tables = {"format": "Parquet"}, read_parquet(content, size)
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
                read_json(chain([head], texts), size)
                if is_json
                else read_delimited(head, texts, options, size)
            )
        columns = None
        for table in tables:
            columns = table.cells.columns if columns is None else columns
            cells = table.cells
            if not columns.equals(cells.columns):
                cells = cells.reindex(columns=columns)
            yield table._replace(cells=cells, details=details | table.details)
