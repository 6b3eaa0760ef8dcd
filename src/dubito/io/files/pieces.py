"""Read a file of any size a piece at a time."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

from dubito.io import limits
from dubito.io.files import delimited, records
from dubito.io.files.encoding import to_utf8
from dubito.io.files.formats import is_json, is_parquet, is_workbook, read_content
from dubito.io.files.raw import RawTable
from dubito.io.files.source import GZIP, checked, damaged_gzip
from dubito.io.options import ReadOptions

PIECE_BYTES = 16_000_000
_PARQUET_CELLS = 2_000_000


def read_pieces(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """A small file, a workbook or one JSON list is a single piece. All have the first's columns."""
    with ExitStack() as stack:
        file: Any = (
            sys.stdin.buffer if str(path) == "-" else stack.enter_context(checked(path).open("rb"))
        )
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        packed = file.peek(2).startswith(GZIP)
        stream: Any = gzip.GzipFile(fileobj=file) if packed else file
        blocks = _blocks(stream, path, packed)
        first, second = next(blocks, b""), next(blocks, b"")
        if second and is_parquet(first) and file.seekable() and not packed:
            yield from records.parquet_pieces(file, _PARQUET_CELLS)
        elif not second or is_workbook(first) or is_parquet(first) or first.lstrip()[:1] == b"[":
            yield read_content(b"".join([first, second, *blocks]), options)
        else:
            yield from _text_pieces(first, chain([second], blocks), options)


def _blocks(file: IO[bytes], path: Path, packed: bool) -> Iterator[bytes]:
    total = 0
    try:
        while block := file.read(PIECE_BYTES):
            total += len(block)
            if packed and path.is_file():  # only the ratio matters when nothing is held
                limits.check_unpacked(total, path.stat().st_size, streaming=True)
            yield block
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged_gzip(error) from None


def _text_pieces(first: bytes, rest: Iterator[bytes], options: ReadOptions) -> Iterator[RawTable]:
    end = first.rfind(b"\n") if b"\0" not in first[:4096] else len(first) // 4 * 4
    head, encoding = to_utf8(first[: end if end > 0 else None], options.encoding)
    texts = codecs.iterdecode(
        chain([first], rest), "utf-8-sig" if encoding == "utf-8" else encoding
    )
    pieces = _whole_records(texts, quoted=not is_json(head))
    try:
        if not is_json(head):
            yield from delimited.read_pieces(pieces, options)
            return
        columns = None
        for text, _ in pieces:
            table = records.read_json(text.decode())
            columns = table.cells.columns if columns is None else columns
            yield table._replace(cells=table.cells.reindex(columns=columns))
    except UnicodeError as error:
        raise ValueError(
            f"The file is not {encoding} text throughout ({error}). Set --encoding."
        ) from None


def _whole_records(texts: Iterator[str], quoted: bool) -> Iterator[tuple[bytes, bool]]:
    """UTF-8 pieces that end between records, each with whether it is the last."""
    held = next(texts).encode()
    for text in texts:
        # The last tenth is held back, so that a closing remark never opens a piece.
        cut = _last_break(held, len(held) * 9 // 10, quoted)
        yield held[:cut], False
        held = held[cut:] + text.encode()
    yield held, True


def _last_break(text: bytes, before: int, quoted: bool) -> int:
    ending = b"\n" if b"\n" in text else b"\r"
    cut = first = text.rfind(ending, 0, before) + 1
    if not cut:
        raise ValueError(f"A line is over the limit of {PIECE_BYTES:,} bytes. Check the file.")
    inside = quoted and text.count(b'"', 0, cut) % 2
    while inside and first - cut < limits.CELL_CHARACTERS and cut > 1:
        earlier = text.rfind(ending, 0, cut - 1) + 1
        inside, cut = inside ^ text.count(b'"', earlier, cut) % 2, earlier
    # A quote that stays open for longer than any cell is a stray one, such as an inch mark.
    return first if inside or not cut else cut
