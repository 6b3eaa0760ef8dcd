"""Find the table in a sheet of cells: its header, and what lies above, between and below."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dubito.common import checks, notes
from dubito.io import limits
from dubito.io.cells.dates import DATE_LIKE
from dubito.io.cells.numbers import NUMBER_LIKE
from dubito.io.cells.text import MISSING, tidy
from dubito.io.files.raw import column_names

HEAD_ROWS = 300
_UNIT = re.compile(r"[(\[].*[)\]]|[%$€£]|°.?|[mckµμn]?[mgslLVAWN]|[kM]?Pa|h|Hz|ppm|\w{1,3}/\w{1,3}")
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average|summe|gesamt):?")


class Layout(NamedTuple):
    header: list[str]  # blank if the table has none
    header_row: int  # counted from 1, and 0 if there is none
    first_data: int  # counted from 0


def find_layout(head: list[list[str]], header_row: int | None) -> Layout:
    """Read the layout off the first rows."""
    rows = [[tidy(cell[:1000]) for cell in row] for row in head]
    if not any(map(any, rows)):
        raise ValueError("The file is empty. Check that the export worked.")
    if header_row is not None:
        if header_row > len(rows):
            raise ValueError(f"--header-row is {header_row}, past the end. Give a smaller one.")
        header, first_data = header_row - 1, header_row
    else:
        header, first_data = _guess(rows)
        if skipped := [i + 1 for i in range(first_data) if i != header and any(rows[i])]:
            notes.note(
                f"Skipped line {checks.listing(skipped)} as titles or units. "
                "If that is wrong, set --header-row."
            )
        if header < 0:
            notes.note(
                "The table seems to have no header, so its columns are named column_1, column_2 "
                "and so on. If its first line does hold names, set --header-row 1."
            )
    if header < 0:
        return Layout([""] * max(map(len, rows[first_data:])), 0, first_data)
    names = head[header]
    if names and names[0].startswith("# "):  # as NumPy writes a header
        names = [names[0][2:], *names[1:]]
    elif names[:1] == ["#"] and len(names) > max(map(len, rows[first_data:]), default=len(names)):
        names = names[1:]
    return Layout(names, header + 1, first_data)


def _is_value(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell) or DATE_LIKE.fullmatch(cell))


def _guess(rows: list[list[str]]) -> tuple[int, int]:
    """Return the header's index (-1 for none) and that of the first row of data."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    body = [rows[i] for i in filled[len(filled) // 2 :][:40]]
    width = float(np.median([sum(map(bool, row)) for row in body]))
    typed = _typed_columns(body)

    def words(i: int) -> list[str]:
        """What stands where the body has numbers or dates."""
        cells = (rows[i][j] for j in typed if j < len(rows[i]))
        return [cell for cell in cells if cell.lower() not in MISSING and not _is_value(cell)]

    def is_data(i: int) -> bool:
        values = sum(_is_value(rows[i][j]) for j in typed if j < len(rows[i]))
        return values > len(words(i)) and not rows[i][0].endswith(":")

    wide = [i for i in filled if sum(map(bool, rows[i])) > width / 2 and not _is_comment(rows[i])]
    wide = wide or filled
    data = next((i for i, j in pairwise([*wide, wide[-1]]) if is_data(i) and is_data(j)), None)
    if data is None:
        return wide[0], wide[0] + 1
    above = [i for i in wide if i < data]
    if not above:
        if words(data) or _counts_up(rows[data], typed):
            return data, data + 1
        sparse = [i for i in filled if i < data and words(i) and any(rows[i][1:])]
        return (sparse[-1], sparse[-1] + 1) if sparse else (-1, data)

    def fitness(i: int) -> tuple[int, ...]:
        names = {cell for cell in rows[i] if (cell and not _UNIT.fullmatch(cell)) or len(cell) == 1}
        plain = not any(_is_value(cell) or cell.endswith(":") for cell in rows[i])
        valueless = not any(_is_value(rows[i][j]) for j in typed if j < len(rows[i]))
        return (
            bool(words(i)),
            valueless and len(names) >= width - 1,
            len(names),
            plain,
            all(map(any, rows[i:data])),
        )

    header = max(above, key=fitness)
    below = next(i for i in filled if i > header)
    strange, marks = words(below), [cell for cell in rows[below] if cell]
    only_units = all(cell == "-" or _UNIT.fullmatch(cell) for cell in marks)
    untyped = [
        cell for j, cell in enumerate(rows[below]) if j not in typed and cell not in ("", "-")
    ]
    units = (
        any(map(_UNIT.fullmatch, strange))
        or (len(set(strange)) > 1 and not untyped)
        or (only_units and len(marks) <= width / 2)
    )
    return header, below + 1 if units and below < data and not is_data(below) else header + 1


def _typed_columns(body: list[list[str]]) -> list[int]:
    typed = []
    for j in range(min(max(map(len, body)), 200)):
        cells = [row[j] for row in body if j < len(row) and row[j].lower() not in MISSING]
        if cells and sum(map(_is_value, cells)) > len(cells) / 2:
            typed.append(j)
    return typed


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("# ")


def _counts_up(row: list[str], typed: list[int]) -> bool:
    """A header of years, or of column numbers from 0."""
    cells = [row[j] for j in typed if j < len(row) and row[j]]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = list(map(int, cells))
    steps = {b - a for a, b in pairwise(numbers)}
    years = all(1800 < number < 2200 for number in numbers)
    return (steps == {1} and numbers[0] == 0 and len(cells) > 2) or (years and len(steps) == 1)


def trim(
    cells: pd.DataFrame, header: list[str], last: bool = True, keep_empty: bool = False
) -> pd.DataFrame:
    """Name the columns of a frame of text, and drop the rows and columns that are not table."""
    limits.check_shape(*cells.shape)
    header = header + [""] * (cells.shape[1] - len(header))
    cells = cells.set_axis(column_names(header), axis=1)
    for name, values in cells.items():
        # Bytes are quicker to count than characters, and never fewer.
        if (pc.max(pc.binary_length(pa.array(values))).as_py() or 0) > limits.CELL_CHARACTERS:
            limits.check(
                f"Too many characters in a cell of {name!r}",
                values.str.len().max(),
                limits.CELL_CHARACTERS,
                "Shorten it, or look for a quote that is never closed.",
            )
    unnamed = [name for name, given in zip(cells, header, strict=True) if not given.strip()]
    cells = cells.drop(columns=[name for name in unnamed if (cells[name].str.strip() == "").all()])

    first = cells.iloc[:, 0].str.strip()
    blank = _rows_equal_to(cells, first, [""] * cells.shape[1])
    if keep_empty or cells.shape[1] == 1:  # a blank row is then a record, except at the end
        blank &= last & (np.cumsum(~blank[::-1])[::-1] == 0)
    if (inner := blank & (np.cumsum(~blank[::-1])[::-1] > 0) & (np.cumsum(~blank) > 0)).any():
        notes.note(f"Skipped line {checks.listing(cells.index[inner])}, where every cell is empty.")
    if blank.any():
        cells, first = cells[~blank], first[~blank]
    if cells.shape[1] > 1 and not all(map(_is_value, cells.columns)):
        repeats = _rows_equal_to(cells, first, list(cells.columns))
        if repeats.any():
            notes.note(
                f"Skipped the repeated header in line {checks.listing(cells.index[repeats])}."
            )
            cells = cells[~repeats]
    cells = _without_footer(cells) if last else cells
    if cells.empty:
        raise ValueError("The table has a header but no rows. Check that the export worked.")
    return cells


def _rows_equal_to(cells: pd.DataFrame, first: pd.Series, texts: list[str]) -> np.ndarray:
    """`first` is the first column, stripped. It rules out most rows at once."""
    equal = (first == texts[0]).to_numpy(bool, copy=True)
    for name, text in zip(cells.columns[1:], texts[1:], strict=True):
        if not equal.any():
            break
        equal[equal] = (cells[name][equal].str.strip() == text).to_numpy(bool)
    return equal


def _without_footer(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop closing totals, and remarks that stand alone in the first column."""
    end = len(cells)
    while end > max(2, len(cells) - 10) and cells.shape[1] > 1:
        row = [tidy(cell) for cell in cells.iloc[end - 1]]
        j, first = next((j, cell) for j, cell in enumerate([*row, "end"]) if cell)
        if j == len(row) or _is_value(first) or first.lower() in MISSING:
            break
        earlier = cells.iloc[max(0, end - 21) : end - 1, j].map(tidy)
        out_of_place = np.mean(list(map(_is_value, earlier))) > 0.5
        apart = cells.index[end - 1] > cells.index[end - 2] + 1
        marked = re.match(r"(?i)```|# |\*|(source|notes?)\b.*:", first)
        remark = not any(row[1:]) and (out_of_place or apart or marked)
        alone = (cells.iloc[:, j] == cells.iloc[end - 1, j]).sum() == 1
        # "Average" can also be a grade, in a row like any other.
        unlike = out_of_place or apart or not all(row) or not re.match("(?i)mean|average", first)
        summary = _SUMMARY.fullmatch(first) and alone and unlike
        if not (remark or summary):
            break
        end -= 1
    if end < len(cells):
        notes.note(
            f"Skipped line {checks.listing(cells.index[end:])} at the end as totals or remarks."
        )
    return cells.iloc[:end]
