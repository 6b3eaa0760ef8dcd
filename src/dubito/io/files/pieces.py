"""Read a file of any size a piece at a time."""

import codecs
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from dubito.io import limits
from dubito.io.files import delimited, records
from dubito.io.files.encoding import to_utf8
from dubito.io.files.formats import is_json, is_parquet, is_workbook, read_content
from dubito.io.files.raw import RawTable
from dubito.io.files.source import blocks, opened
from dubito.io.options import ReadOptions

PIECE_BYTES = 16_000_000
_PARQUET_CELLS = 2_000_000


def read_pieces(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """A small file, a workbook or one JSON list is a single piece. All have the first's columns."""
    with opened(path) as file:
        in_place = is_parquet(file.peek(5)) and file.seekable()
        rest = blocks(file, PIECE_BYTES, streaming=True)
        first, second = next(rest, b""), next(rest, b"")
        if second and in_place:
            yield from records.parquet_pieces(file, _PARQUET_CELLS)
        elif not second or is_workbook(first) or is_parquet(first) or first.lstrip()[:1] == b"[":
            yield read_content(b"".join([first, second, *rest]), options)
        else:
            yield from _text_pieces(first, chain([second], rest), options)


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
