"""Set aside the rows inside and below a table that are not data."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dubito.common import checks, notes
from dubito.common.arrays import Mask
from dubito.io import limits
from dubito.io.cells.text import MISSING, tidy
from dubito.io.files.layout import PADDING, Layout, is_value, typed_columns
from dubito.io.files.raw import column_names
from dubito.io.files.summaries import find_summaries
from dubito.io.options import ReadOptions

_END_ROWS, _MOST_SUSPECTS = 40, 3000
_MARKED = re.compile(r"(?i)```|#( |$)|// |\*|(source|notes?)\b.*:")


def trim(
    cells: pd.DataFrame,
    layout: Layout,
    options: ReadOptions,
    keep_empty: bool = False,
    last: bool = True,
) -> pd.DataFrame:
    """Name the columns of a frame of text, and drop the rows and columns that are not table."""
    limits.check_shape(*cells.shape)
    header = layout.header + [""] * (cells.shape[1] - len(layout.header))
    is_padded = header[-1].endswith((",", ";"))
    header = [
        name if name.strip(PADDING) else "" for name in (*header[:-1], header[-1].rstrip(PADDING))
    ]
    cells = cells.set_axis(column_names(header), axis=1)
    if is_padded:
        cells[cells.columns[-1]] = cells.iloc[:, -1].str.rstrip(PADDING)
    for name, values in cells.items():
        # Bytes are quicker to count than characters, and never fewer.
        if (pc.max(pc.binary_length(pa.array(values))).as_py() or 0) > limits.CELL_CHARACTERS:
            remedy = "Shorten it, or look for a quote that is never closed."
            limits.check(
                f"Too many characters in a cell of {name!r}",
                values.str.len().max(),
                limits.CELL_CHARACTERS,
                remedy,
            )
    unnamed = [name for name, given in zip(cells, header, strict=True) if not given]
    cells = cells.drop(columns=[n for n in unnamed if (cells[n].str.strip(PADDING) == "").all()])

    blank = _rows_equal_to(cells, [""] * cells.shape[1])
    before_last = np.cumsum(~blank[::-1])[::-1] > 0
    if keep_empty or cells.shape[1] == 1:  # a blank row is then a record, except at the end
        blank &= last & ~before_last
    if (inner := blank & before_last & (np.cumsum(~blank) > 0)).any():
        notes.note(f"Skipped line {checks.listing(cells.index[inner])}, where every cell is empty.")
    cells = _without(cells, blank)
    if cells.shape[1] > 1 and len(cells) and not options.all_rows:
        for kind, find in (
            ("a repeated header", _headers),
            ("titles or remarks", _remarks),
            ("totals or other summaries", find_summaries),
        ):
            if len(cells) and (found := find(cells, _typed(cells), last)).any():
                notes.note(
                    f"Skipped line {checks.listing(cells.index[found])} as {kind}. "
                    "To keep every row, use --all-rows."
                )
                cells = _without(cells, found)
    if cells.empty:
        raise ValueError("The table has a header but no rows. Check that the export worked.")
    return cells


def _without(cells: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    kept = len(rows) - int(rows.sum())
    return cells[~rows] if rows[:kept].any() else cells[:kept]


def _typed(cells: pd.DataFrame) -> list[int]:
    """The columns of numbers or dates."""
    return typed_columns(_texts(cells, range(0, len(cells), 1 + len(cells) // _END_ROWS)))


def _texts(cells: pd.DataFrame, rows: Iterable[int]) -> list[list[str]]:
    """Cell by cell, since Arrow copies a whole column to take some rows of it."""
    columns = [pa.array(values) for _, values in cells.items()]
    return [[tidy(column[at].as_py()[:1000]) for column in columns] for at in rows]


def _rows_equal_to(cells: pd.DataFrame, texts: list[str]) -> Mask:
    equal = ~_are_numbers(cells.iloc[:, 0]) | texts[0].removeprefix("-")[:1].isdigit()
    for (_, values), text in zip(cells.items(), texts, strict=True):
        if not equal.any():
            break
        own = values if equal.all() else values[equal]
        equal[equal] = (own.str.strip() == text).to_numpy(bool)
    return equal


def _are_numbers(texts: pd.Series) -> Mask:
    """By a digit at the start, or after a minus. It is ten times as quick as a pattern."""
    found = [np.zeros(0, bool)]
    for own in filter(len, pa.chunked_array(pa.array(texts)).cast(pa.large_string()).chunks):
        _, ends, data = own.buffers()
        ends = np.frombuffer(ends, np.int64)[own.offset :][: len(own) + 1]
        data = np.frombuffer(data or b" ", np.uint8)
        at = ends[:-1] + (data.take(ends[:-1], mode="clip") == ord("-"))
        found.append((at < ends[1:]) & (data.take(at, mode="clip") - ord("0") < 10))
    return np.concatenate(found)


def _headers(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    return _rows_equal_to(cells, list(cells.columns)) & (not all(map(is_value, cells.columns)))


def _remarks(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """Rows that hold words and no value, unless they may be a record with gaps; and a footer."""
    found = np.zeros(len(cells), bool)
    apart = np.diff(cells.index, prepend=cells.index[0]) > 1
    beside_a_gap = apart | np.append(apart[1:], False)
    for at, row in _suspects(cells, typed):
        words = {row[j] for j in typed if row[j].lower() not in MISSING and not is_value(row[j])}
        others = [(j, cell) for j, cell in enumerate(row) if cell and j not in typed]
        if _MARKED.match(row[0]) and (0 in typed or row[0].startswith("# ") or not any(row[1:])):
            found[at] = not is_value(row[0].lstrip("*# ")) and not any(
                is_value(row[j]) for j in typed[1:]
            )
        elif not any(is_value(row[j]) for j in typed):
            is_alone = row[0] and not any(row[1:]) and (words or beside_a_gap[at])
            is_prose = any(word.count(" ") > 3 for word in words)
            if (
                is_prose
                or (len(words) > 1 and words.isdisjoint(_texts(cells, [at - 1])[0]))
                or is_alone
            ):
                seen = [(j, row[j]) for j in typed if row[j] in words and not is_alone] + others
                found[at] = all(
                    (cells.iloc[:, j] == cell).mean() <= max(0.02, 1 / len(cells))
                    for j, cell in seen
                )
    rows = range(len(cells))
    usual = np.median([sum(map(bool, row)) for row in _texts(cells, rows[:_END_ROWS])])
    has_words, footer = False, rows[:1:-1][: _END_ROWS * last]
    for at, row in zip(footer, _texts(cells, footer), strict=True):
        values = sum(is_value(row[j]) or row[j].lower() in MISSING - {""} for j in typed)
        if (values * 2 > len(typed) and sum(map(bool, row)) > usual / 2) or (
            not typed and any(row[1:])
        ):
            break
        has_words |= any(" " in cell or cell.endswith(":") for cell in row) or not any(row[1:])
        if has_words and (apart[at] or found[at]):
            found[at:] = True
    return found


def _suspects(cells: pd.DataFrame, typed: list[int]) -> Iterator[tuple[int, list[str]]]:
    """The rows that start with a mark, or whose last typed cell does not start with a number."""
    first, other = (cells.iloc[:, j] for j in (0, typed[-1] if typed else -1))
    rows = np.flatnonzero(~(_are_numbers(first) & _are_numbers(other)))
    first, other = (own if len(rows) == len(own) else own.iloc[rows] for own in (first, other))
    is_odd = ~other.str.match(r"\W*\d" if typed else ".")
    rows = rows[(first.str.match("[#*/`]") | is_odd).to_numpy(bool)]
    if len(rows) > _MOST_SUSPECTS:  # gaps are common there, so ask the other columns too
        for j in typed[:20]:
            rows = rows[~cells.iloc[rows, j].str.match(r"\W*\d").to_numpy(bool)]
    return zip(rows[:_MOST_SUSPECTS], _texts(cells, rows[:_MOST_SUSPECTS]), strict=False)
