"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dubito.common import checks, notes
from dubito.io import limits
from dubito.io.cells.numbers import NUMBER_LIKE
from dubito.io.files.layout import HEAD_ROWS, Layout, find_layout, trim
from dubito.io.files.raw import RawTable
from dubito.io.options import ReadOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since a comma can also be a decimal mark
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES = 1_000_000
_END = "\x1e"


def read_delimited(text: bytes, options: ReadOptions) -> RawTable:
    return next(read_pieces(iter([(text, True)]), options))


def read_pieces(pieces: Iterator[tuple[bytes, bool]], options: ReadOptions) -> Iterator[RawTable]:
    """Read texts that end between records; each comes with whether it is the last."""
    text, last = next(pieces)
    head = text[:_HEAD_BYTES].decode(errors="ignore")
    if len(text) > _HEAD_BYTES:
        head = head[: max(head.rfind("\n"), head.rfind("\r")) + 1] or head
    declared = re.match(r'"?sep=(.)"?[ ,;\t]*(?=[\r\n])', head)
    if declared:
        text, head = text[len(declared[0].encode()) :], head[declared.end() :]
    sep = options.sep or (declared[1] if declared else _guess_separator(head))

    rows, lines = [], []
    for line, row in islice(_records(head, sep), max(HEAD_ROWS, options.header_row or 0)):
        limits.check_shape(1, len(row))
        rows.append(row)
        lines.append(line)
    layout = find_layout(rows, options.header_row)
    skip = lines[layout.first_data] - 1 if layout.first_data < len(rows) else None
    regular = sep != " " and sep.isascii() and f'{sep} "' not in head
    bare = re.compile(rb"[\r\n]" + re.escape(sep.encode()) + rb"+[\r\n]")

    def body(
        text: bytes, last: bool, layout: Layout, skip: int | None
    ) -> tuple[pd.DataFrame, Layout, int]:
        """The rows, the layout and the last line. `skip` counts the lines above the rows."""
        keep = options.keep_empty_records and bool(bare.search(text))
        cells = None
        if regular and skip is not None and not keep:
            cells = _regular_body(text, sep, skip, len(layout.header))
        if cells is None:
            cells, layout = _any_body(text.decode(), sep, layout, without_blank_lines=keep)
        return trim(cells, layout.header, last, keep), layout, cells.index[-1]

    first, layout, line = body(text, last, layout, skip)
    details = {"separator": repr(sep), "header": f"line {layout.header_row}"}
    if not layout.header_row:
        details["header"] = "none"
    if sep == _NO_SEPARATOR:
        details["separator"] = "none"
    yield RawTable(first, details, sep)
    for text, last in pieces:
        cells, _, length = body(text, last, layout._replace(first_data=0), 0)
        cells.index, line = cells.index + line, line + length
        yield RawTable(cells.reindex(columns=first.columns, fill_value=""), details, sep)


def _records(text: str, sep: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line that it starts on."""
    lines = io.StringIO(text, newline="")
    source = (line.replace("\t", " ").strip() + "\n" for line in lines) if sep == " " else lines
    reader = csv.reader(source, delimiter=sep, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"Line {line} starts a cell past the limit of {limits.CELL_CHARACTERS:,} characters. "
            "Shorten it, or look for a quote that is never closed."
        ) from None


def _guess_separator(head: str) -> str:
    """The one that cuts the most lines into the same number of cells."""
    failures = []

    def cut(sep: str) -> list[list[str]]:
        try:
            return [
                row for _, row in islice(_records(head, sep), HEAD_ROWS) if "".join(row).strip()
            ]
        except ValueError as error:
            failures.append(error)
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
    spaced = cut(" ")
    if (
        agreement(spaced) > 0.9
        and len(spaced[0]) > 1
        and any(map(NUMBER_LIKE.fullmatch, spaced[-1]))
    ):
        return " "
    return _NO_SEPARATOR


def _regular_body(text: bytes, sep: str, skip: int, width: int) -> pd.DataFrame | None:
    """The fast path, for rows that all have `width` cells."""
    quoted = b'"' in text
    if quoted and text.count(b'"') % 2:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=sep, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return cells.set_axis(pd.RangeIndex(skip + 1, skip + 1 + len(cells), name="line"))


def _any_body(
    text: str, sep: str, layout: Layout, without_blank_lines: bool
) -> tuple[pd.DataFrame, Layout]:
    """Pad short rows. A long one means that cells have shifted, which cannot be undone."""
    end = "" if text.endswith(("\n", "\r")) else "\n"
    records = list(_records(f"{text}{end}{_END}x", sep))
    line, last = records.pop()
    if last not in ([f"{_END}x"], ["x"]):
        raise ValueError(f"A quote in line {line} is never closed. Close it, or remove it.")
    records = records[layout.first_data :]
    if without_blank_lines:
        records = [(line, row) for line, row in records if len(row) > 1 or "".join(row).strip()]
    lengths = np.array([len(row) for _, row in records if "".join(row).strip()])
    width = len(layout.header)
    if len(lengths) > 1 and np.all(lengths == width + 1) and all(r[-1] for _, r in records if r):
        if not _are_row_names([row[0] for _, row in records if row]):
            width = -1  # refused below
        else:
            layout, width = layout._replace(header=["", *layout.header]), width + 1
    short = []
    for line, row in records:
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(
                f"Line {line} has {len(row)} cells, but the header has {len(layout.header)}. "
                "Quote the cells that hold the separator, or set --sep or --header-row."
            )
        if len(row) < width and any(cell.strip() for cell in row[1:]):
            short.append(line)
        row[width:] = [""] * (width - len(row))
    if short:
        notes.warn(
            f"Line {checks.listing(short)} has fewer cells than the header, so the last ones "
            "count as missing. Check that no cell was lost earlier in the line."
        )
    index = pd.Index([line for line, _ in records], name="line")
    rows = [row for _, row in records]
    return pd.DataFrame(rows, index, range(width), dtype="string[pyarrow]"), layout


def _are_row_names(cells: list[str]) -> bool:
    """R's write.table gives its row names no header cell."""
    counting = cells == list(map(str, range(1, len(cells) + 1)))
    return counting or (
        len(set(cells)) == len(cells) and not any(map(NUMBER_LIKE.fullmatch, cells))
    )
