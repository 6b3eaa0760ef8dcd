"""Tell a file's format from its content, whatever its name."""

import re

from dubito.io.files.delimited import read_delimited
from dubito.io.files.encoding import to_utf8
from dubito.io.files.raw import RawTable
from dubito.io.files.records import read_json, read_parquet
from dubito.io.files.source import Source, blocks, opened
from dubito.io.files.workbook import read_workbook
from dubito.io.options import ReadOptions

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_workbook(data: bytes) -> bool:
    return data.startswith(_WORKBOOKS)


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15")


def is_json(text: bytes) -> bool:
    return bool(re.match(rb'\s*(\[\s*)?\{\s*["}]', text))


def read_raw(source: Source, options: ReadOptions) -> RawTable:
    with opened(source) as file:
        return read_content(b"".join(blocks(file, 1 << 24, streaming=False)), options)


def read_content(data: bytes, options: ReadOptions) -> RawTable:
    if is_workbook(data):
        return _described(read_workbook(data, options), format="workbook")
    if options.sheet is not None:
        raise ValueError("The file is not a workbook, so it has no sheets. Leave out --sheet.")
    if is_parquet(data):
        return _described(read_parquet(data), format="Parquet")
    if data[5:9] == b"\0\0\0{":
        raise ValueError("That is a model file, where a table belongs. Check the arguments' order.")
    text, encoding = to_utf8(data, options.encoding)
    if is_json(text):
        return _described(read_json(text.decode()), format="JSON", encoding=encoding)
    return _described(read_delimited(text, options), format="text", encoding=encoding)


def _described(table: RawTable, **details: str) -> RawTable:
    return table._replace(details=details | table.details)
