"""Find a table's header in a grid of cells, and the titles and units above its first row."""

import re
from collections.abc import Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.io.cells.dates import DATE_LIKE
from dubito.io.cells.numerals import NUMBER_LIKE
from dubito.io.cells.parser import MISSING, tidy
from dubito.io.frames import distinct
from dubito.io.options import ReadOptions

HEAD_ROWS = 300
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%$€£]|°.?|deg ?[CF]|[mckµμn]?[mgslLVAWN]|[kM]?Pa|h|Hz|ppm|\w{1,3}/\w{1,3}"
)
_BRACKETED = re.compile(r"([(\[]\D[^)\]]*[)\]])?")
PADDING = " \t,;"  # A program may leave these after a row's last cell.


class RawTable(NamedTuple):
    """This is a table whose header is known, but whose cells are still as the file has them."""

    cells: pd.DataFrame  # An index called "line" holds each row's line in the file.
    details: dict[str, str]  # These tell `dubito inspect` how the file was read.
    sep: str | None = None  # Only delimited text has a separator.
    units: Mapping[str, str] = {}  # They come from a row under the header.
    stored: pd.DataFrame | None = None  # These are a workbook's values; `cells` is their text.


def column_names(header: list[str]) -> list[str]:
    """Return distinct, tidy names for a header, with column_1 and so on for blank cells."""
    return distinct(tidy(name) or f"column_{index + 1}" for index, name in enumerate(header))


class Layout(NamedTuple):
    """A layout says where a table's header and data begin, and gives its names and units."""

    header: list[str]  # The names are blank if the table has no header.
    header_row: int  # It is counted from 1, and is 0 if there is no header.
    first_data: int  # It is counted from 0.
    units: Mapping[str, str] = {}  # The keys are column names.


def find_layout(head: list[list[str]], options: ReadOptions) -> Layout:
    """Infer the layout from the first rows, and report what is skipped."""
    rows = [[tidy(cell[:1000]) if cell.strip(PADDING) else "" for cell in row] for row in head]
    if not any(map(any, rows)):
        raise ValueError("The file is empty. Check that the export worked.")
    if (header_row := options.header_row) is not None:
        if header_row > len(rows):
            raise ValueError(f"--header-row is {header_row}, past the end. Give a smaller one.")
        header, first_data = header_row - 1, header_row
    else:
        header, first_data = _guess(rows)
        known = [i for i, row in enumerate(rows) if options.names and {*options.names} <= {*row}]
        if known and header not in known:
            header, first_data = known[0], known[0] + 1
        first_data += header >= 0 and _is_subheading(rows[first_data:])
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
    names, body = head[header], [row for row in rows[first_data:] if any(row)]
    if names and names[0].startswith("# "):  # NumPy writes a header as a comment.
        names = [names[0][2:], *names[1:]]
    elif names[:1] == ["#"] and len(names) > max(map(len, body), default=len(names)):
        names = names[1:]
    if (
        body[1:]
        and all(len(row) == len(names) + 1 and row[-1] for row in body)
        and _are_row_names([row[0] for row in body])
    ):
        names = ["", *names]
    under = (zip(column_names(names), row, strict=False) for row in rows[header + 1 : first_data])
    units = {
        name: cell.strip("()[]") for pairs in under for name, cell in pairs if _UNIT.fullmatch(cell)
    }
    return Layout(names, header + 1, first_data, units)


def _is_subheading(rows: list[list[str]]) -> bool:
    """Return whether the first row is a second line of the header.

    That is a row of units in brackets, or of words under a survey's questions, such as Response,
    that occur in no later row.
    """
    if rows[1:] and any(rows[0]) and all(map(_BRACKETED.fullmatch, rows[0])):
        return not any(map(_BRACKETED.fullmatch, filter(None, rows[1])))
    if len(rows) < 10 or not (typed := typed_columns(rows[1:])):
        return False
    words = {j: cell for j, cell in enumerate(rows[0]) if cell}
    is_apart = not any(j in typed or cell in row for j, cell in words.items() for row in rows[1:])
    return is_apart and (len(set(words.values())) < len(words) or "Response" in words.values())


def _are_row_names(cells: list[str]) -> bool:
    """Return whether the cells look like R's row names, for which write.table writes no header."""
    counting = cells == list(map(str, range(1, len(cells) + 1)))
    return counting or (
        len(set(cells)) == len(cells) and not any(map(NUMBER_LIKE.fullmatch, cells))
    )


def is_value(cell: str) -> bool:
    """Return whether a cell looks like a number or a date."""
    return bool(NUMBER_LIKE.fullmatch(cell) or DATE_LIKE.fullmatch(cell))


def _guess(rows: list[list[str]]) -> tuple[int, int]:
    """Return the header's index (-1 for none) and that of the first row of data."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    body = [rows[i] for i in filled[len(filled) // 2 :][:40]]
    width = float(np.median([sum(map(bool, row)) for row in body]))
    typed = typed_columns(body)

    def words(i: int) -> list[str]:
        """Return the words that row i has in the columns of numbers or dates."""
        cells = (rows[i][j] for j in typed if j < len(rows[i]))
        return [cell for cell in cells if cell.lower() not in MISSING and not is_value(cell)]

    def is_data(i: int) -> bool:
        values = sum(is_value(rows[i][j]) for j in typed if j < len(rows[i]))
        return values > len(words(i)) and not rows[i][0].endswith(":")

    wide = [
        i
        for i in filled
        if sum(map(bool, rows[i])) > width / 2 and not _is_comment(rows[i], len(body[-1]))
    ]
    # Prose between spaces has more cells than the table.
    wide = [i for i in wide if sum(map(bool, rows[i])) <= max(map(len, body))] or filled
    data = next((i for i, j in pairwise([*wide, wide[-1]]) if is_data(i) and is_data(j)), None)
    if data is None:
        return wide[0], wide[0] + 1
    above = [i for i in wide if i < data]
    if not above:
        if words(data) or _counts_up(rows[data], rows[data + 1 :][:3], typed):
            return data, data + 1
        sparse = [i for i in filled if i < data and words(i) and any(rows[i][1:])]
        sparse = [
            i
            for i in sparse
            if len(rows[i]) <= len(rows[data]) + (rows[i][0] == "#") or not all(rows[i])
        ]
        return (sparse[-1], sparse[-1] + 1) if sparse else (-1, data)

    def fitness(i: int) -> tuple[int, ...]:
        names = {cell for cell in rows[i] if (cell and not _UNIT.fullmatch(cell)) or len(cell) == 1}
        plain = not any(is_value(cell) or cell.endswith(":") for cell in rows[i])
        valueless = not any(is_value(rows[i][j]) for j in typed if j < len(rows[i]))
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
    if not (units and below < data and not is_data(below)):
        return header, header + 1
    # Formats and the like may follow the units.
    more = takewhile(
        lambda i: not any(map(is_value, rows[i])) and len(words(i)) > 1, range(below + 1, data)
    )
    return header, max(more, default=below) + 1


def typed_columns(body: list[list[str]]) -> list[int]:
    """Return the positions of the columns that hold mostly numbers or dates."""
    typed = []
    for j in range(min(max(map(len, body)), 200)):
        cells = [row[j] for row in body if j < len(row) and row[j].lower() not in MISSING]
        if cells and sum(map(is_value, cells)) > len(cells) / 2:
            typed.append(j)
    return typed


def _is_comment(row: list[str], width: int) -> bool:
    return row[0].startswith("# ") or (row[0] == "#" and len(row) > width)


def _counts_up(row: list[str], below: list[list[str]], typed: list[int]) -> bool:
    """Return whether a row of integers is a header.

    It is one if it holds evenly spaced years, column numbers from 0, or even steps above fractions.
    """
    cells = [row[j] for j in typed if j < len(row) and row[j]]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    numbers = list(map(int, cells))
    steps = {b - a for a, b in pairwise(numbers)}
    years = all(1800 < number < 2200 for number in numbers)
    others = [later[j] for later in below for j in typed if j < len(later)]
    stands_out = (
        len(cells) > 3 and min(steps) > 0 and sum(map(str.isdecimal, others)) < len(others) / 4
    )
    return len(steps) == 1 and (years or stands_out or numbers[:3] == [0, 1, 2])
