"""Read CSV and other delimited text.

Arrow splits the text into cells. This module finds the separator and handles uneven rows.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dubito.common import checks, notes
from dubito.io import limits
from dubito.io.cells.numerals import NUMBER_LIKE
from dubito.io.files.layout import HEAD_ROWS, PADDING, RawTable, find_layout
from dubito.io.files.rows import trim
from dubito.io.files.source import Stream
from dubito.io.options import ReadOptions

_SEPARATORS = "\t;|,"  # A tie goes to the earlier, since a comma can also be a decimal mark.
_NO_SEPARATOR, _END = "\x1f", "\x1e."  # _END is appended to the text to reveal an open quote.
_HEAD_BYTES, _BLOCK_BYTES = 1_000_000, 1 << 22


def read_delimited(
    first: bytes, rest: Iterator[bytes], options: ReadOptions, size: int | None
) -> Iterator[RawTable]:
    """Yield the table in pieces of about `size` bytes, from the `first` block and the `rest`."""
    head = first[:_HEAD_BYTES].decode(errors="ignore")
    if len(first) > _HEAD_BYTES:
        head = head[: max(head.rfind("\n"), head.rfind("\r")) + 1] or head
    declared = re.match(r'"?sep=(.)"?[ ,;\t]*(?=[\r\n])', head)
    if declared:
        first, head = first[len(declared[0].encode()) :], head[declared.end() :]
    sep = options.sep or (declared[1] if declared else _guess_separator(head))
    most = max(HEAD_ROWS, options.header_row or 0)
    rows = [row for _, row in islice(_records(io.StringIO(head, ""), sep), most)]
    limits.check_shape(1, max(map(len, rows), default=0))
    layout = find_layout(rows, options)
    details = {
        "separator": "none" if sep == _NO_SEPARATOR else repr(sep),
        "header": f"line {layout.header_row}" if layout.header_row else "none",
    }
    # `predict` takes bare separators for a record, so there blank lines must not look like them.
    bare = options.keep_empty_records and bool(re.search(f"[\r\n]{re.escape(sep)}+[\r\n]", head))
    skip = sum(bool(row) or not bare for row in rows[: layout.first_data])
    text = io.BufferedReader(Stream(chain([first], rest, [f"\n{_END}".encode()])))
    # Arrow knows no spaces around a separator, so such text is left to the csv module.
    cut = _by_arrow if sep != " " and sep.isascii() and f'{sep} "' not in head else _by_csv
    held: list[pd.DataFrame] = []
    for cells in cut(
        text, sep, len(layout.header), skip, bare, min(size or _BLOCK_BYTES, _BLOCK_BYTES)
    ):
        # One batch is held back, so that a footer is never alone in its piece.
        if size and len(cells) and len(held) > size // _BLOCK_BYTES + 1:
            piece, held = pd.concat(held[:-1]), held[-1:]
            yield RawTable(
                trim(piece, layout, options, bare, last=False), details, sep, layout.units
            )
        held.append(cells)
    yield RawTable(trim(pd.concat(held), layout, options, bare), details, sep, layout.units)


def _by_arrow(
    text: Any, sep: str, width: int, skip: int, no_blanks: bool, size: int
) -> Iterator[pd.DataFrame]:
    """Yield the rows after the first `skip` in batches, indexed by their line numbers."""
    odd: dict[int, str] = {}  # These lines have another number of cells.
    names, line = list(map(str, range(width))), 0
    reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
    parsing = pyarrow.csv.ParseOptions(
        delimiter=sep,
        newlines_in_values=True,
        ignore_empty_lines=no_blanks,
        invalid_row_handler=lambda row: odd.update({row.number: row.text}) or "skip",
    )
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    converting = pyarrow.csv.ConvertOptions(check_utf8=False, column_types=schema)
    try:
        batches = pyarrow.csv.open_csv(text, reading, parsing, converting)
        for batch in chain(batches, [None]):
            table = schema.empty_table() if batch is None else batch
            cells = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
            lines = np.arange(line + 1, line + 1 + len(cells) + len(odd))
            cells.index = pd.Index(lines[~np.isin(lines, list(odd))][: len(cells)], name="line")
            line = max([line, *(odd if batch is None else cells.index[-1:])])
            texts = {at: odd.pop(at) for at in sorted(odd) if at <= line}
            if len(cells) and cells.iat[-1, -1].endswith(_END):
                _is_end(cells.index[-1], cells.iloc[-1].tolist())
                cells = cells[:-1]
            cells = cells[cells.index > skip] if lines[:1].sum() <= skip else cells
            rows = ((at, next(_records([raw], sep))[1]) for at, raw in texts.items() if at > skip)
            if texts and len(padded := _padded(rows, width, no_blanks)):
                cells = pd.concat([cells, padded]).sort_index()
            if len(cells) or batch is None:
                yield cells
    except pa.ArrowInvalid:
        raise _too_long(line + 1, " or a later one") from None


def _by_csv(
    text: Any, sep: str, width: int, skip: int, no_blanks: bool, size: int
) -> Iterator[pd.DataFrame]:
    """Yield what `_by_arrow` does, by the slower but more lenient csv module."""
    records = _records(io.TextIOWrapper(text, "utf-8", newline=""), sep)
    rows = islice((record for record in records if record[1] or not no_blanks), skip, None)
    while some := list(islice(rows, 1 + size // 8 // width)):
        yield _padded(some, width, no_blanks)


def _is_end(line: int, row: list[str]) -> bool:
    """Return whether a row is the end marker. Raise an error if an open quote has swallowed it."""
    ends = bool(row) and row[-1].rstrip("\n").endswith(_END)
    if ends and not row[0].startswith(_END):
        raise ValueError(f"A quote in line {line} is never closed. Close it, or remove it.")
    return ends


def _padded(records: Iterable[tuple[int, list[str]]], width: int, no_blanks: bool) -> pd.DataFrame:
    """Return the records as a frame, padding short rows and refusing long ones.

    A long row means that cells have shifted, which cannot be undone.
    """
    rows, short = {}, []
    for line, row in records:
        if _is_end(line, row) or (no_blanks and not row[1:] and not "".join(row).strip()):
            continue
        if any(cell.strip(PADDING) for cell in row[width:]) and not row[0].startswith("#"):
            raise ValueError(
                f"Line {line} has {len(row)} cells, but the header has {width}. "
                "Quote the cells that hold the separator, or set --sep or --header-row."
            )
        if len(row) < width and any(map(str.strip, row[1:])) and not row[0].startswith("#"):
            short.append(line)
        rows[line] = (row + [""] * width)[:width]
    if short:
        notes.warn(
            f"Line {checks.listing(short)} has fewer cells than the header, so the last ones "
            "count as missing. Check that no cell was lost earlier in the line."
        )
    index, names = pd.Index(rows, int, name="line"), list(map(str, range(width)))
    return pd.DataFrame(list(rows.values()), index, names, "string[pyarrow]")


def _records(lines: Iterable[str], sep: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the number of the line that it starts on."""
    source = (
        (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines) if sep == " " else lines
    )
    reader, line = csv.reader(source, delimiter=sep, skipinitialspace=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise _too_long(line) from None


def _too_long(line: int, more: str = "") -> ValueError:
    return ValueError(
        f"Line {line}{more} starts a cell past the limit of {limits.CELL_CHARACTERS:,} characters. "
        "Shorten it, or look for a quote that is never closed."
    )


def _guess_separator(head: str) -> str:
    """Return the separator that splits the most lines into the same number of cells."""
    lines = list(islice(io.StringIO(head, ""), 4 * HEAD_ROWS))
    plain = [line for line in lines if not line.startswith("# ")] or lines

    def cut(sep: str) -> list[list[str]]:
        try:
            return [
                row for _, row in islice(_records(plain, sep), HEAD_ROWS) if "".join(row).strip()
            ]
        except ValueError:
            return []

    def agreement(rows: list[list[str]]) -> float:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        several = sum(widths.values())
        return (max(widths.values()) + several) / 2 / len(rows) if widths else 0.0

    cuts = {sep: cut(sep) for sep in _SEPARATORS}
    best = max(cuts, key=lambda sep: agreement(cuts[sep]))
    if agreement(rows := cuts[best]) > 0.5 or (agreement(rows) and len(rows[-1]) > 1):
        # One column of numbers with commas in them has no comma in its header.
        joined = all(NUMBER_LIKE.fullmatch(",".join(row)) for row in rows[1:])
        return _NO_SEPARATOR if best == "," and len(rows[0]) == 1 and joined else best
    # Prose may stand above such a table, but not a header of one word above values with units.
    body = (spaced := cut(" "))[len(spaced) // 2 :]
    if agreement(body) > 0.9 and any(map(NUMBER_LIKE.fullmatch, row := body[len(body) // 2])):
        first = next(cells for cells in spaced if len(cells) == len(row))
        if (
            first is spaced[0]
            or not any(map(NUMBER_LIKE.fullmatch, first))
            or all(map(NUMBER_LIKE.fullmatch, row)) > (len(spaced[0]) == 1)
        ):
            return " "
    return _NO_SEPARATOR
