"""Drop the rows inside and below a table that are not data, such as totals and remarks."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.io import limits
from dubito.io.cells.numerals import Written
from dubito.io.cells.parser import MISSING, Conventions, Distinct, tidy
from dubito.io.files.layout import PADDING, Layout, column_names, is_value, typed_columns
from dubito.io.options import ReadOptions

_TOTAL = r"(?:sub|grand ?)?tota+l\w{0,2}|sum|summ?[ea]|somme|gesamt\w*|итого|всего|[合小総总][計计]"
_OTHER = (
    r"mean|average|avg|median|min(?:imum)?|max(?:imum)?|s\.?d|std\w*|count|all|overall|mittel\w*"
)
_LABEL = rf"(?i)(?:^|[ (:_-])(?:{_TOTAL}|{_OTHER})(?:$|[ ):._-])"
_MOST_COLUMNS, _MOST_CANDIDATES, _SMALL = 20, 2000, 5000
_SUM, _MEAN = 0, 1  # These are positions among the statistics of `_matches`.
_END_ROWS, _MOST_SUSPECTS = 40, 3000
_MARKED = re.compile(r"(?i)```|#( |$)|// |\*|(source|notes?)\b.*:")


def find_summaries(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """Return which rows are totals, means and the like: labels suggest, and arithmetic confirms.

    `typed` lists the columns of numbers or dates, and `last` is whether the table ends here.
    """
    is_summary, labelled, odd = np.zeros((3, len(cells)), bool)
    labels = []
    for j in [j for j in range(min(3, cells.shape[1])) if j not in typed or not j]:
        column = cells.iloc[:, j]
        texts = pd.Series(
            (column if j not in typed or len(cells) <= _SMALL else column.iloc[-20:]).unique()
        )
        if len(words := texts[texts.str.contains(_LABEL) & (texts.str.len() < 60)]):
            labels.append(column.where(column.isin(words)).to_numpy(object, na_value=None))
            labelled |= pd.notna(labels[-1])
        if len(cells) <= _SMALL:  # A label in any language is unique, or blank for a subtotal.
            is_end = np.isin(np.arange(len(cells)), [0, len(cells) - 1])
            is_word = j not in typed or ~column.str.contains(r"\d").to_numpy(bool)
            odd |= (column.str.strip() == "").to_numpy(bool)
            odd |= is_end & is_word & ~column.duplicated(keep=False).to_numpy()
    candidates = np.flatnonzero(labelled | (odd & (odd.mean() < 0.4)))
    if not 0 < len(candidates) <= min(_MOST_CANDIDATES, len(cells) - 2):
        return is_summary
    values, tolerance = _numbers(cells.iloc[:, typed[:_MOST_COLUMNS]])
    start, block, weak = 0, slice(0), np.zeros(len(cells), bool)
    for at in candidates.tolist():
        block = block if at and (is_summary | weak)[at - 1] else slice(start, at)
        is_top = not np.any(~labelled[:at]) and at < 5
        spans = [block, slice(at), *[slice(at + 1, None)] * is_top]
        matches = [
            _matches(
                values[s][~(is_summary | weak | labelled & is_top)[s]], values[at], tolerance[at]
            )
            for s in spans
        ]
        counts, rows = (np.array(part) for part in zip(*matches, strict=True))
        filled = np.sum(np.nan_to_num(values[at]) != 0)
        enough = (counts >= max(1, filled / 2)) & (rows[:, None] >= 2)
        if labelled[at]:
            is_summary[at] = enough[:, _SUM].any() or np.any(enough & (counts > 2))
            enough &= counts > filled / 2  # One minimum or median often matches by chance.
            weak[at] = enough.any() and (at > len(cells) - 10 or is_top or enough[:, _MEAN].any())
        else:
            is_summary[at] = np.any(
                (counts[:, _SUM] == filled) & (filled * rows >= 6) & (rows >= 3)
            )
        start = at + 1 if is_summary[at] or weak[at] else start
    # A grade can be "Average", and a child "Max", so such a row needs company, or to stand out.
    either = np.pad(is_summary | weak, 1)
    stands_out = labelled & (np.diff(cells.index, prepend=cells.index[0]) > 1)
    tail = cells.iloc[-1].str.strip()
    stands_out[-1] |= (tail == "").any() or 0 in typed or np.sum(~np.isnan(values[-1])) > 1
    is_summary |= weak & (either[:-2] | either[2:] | stands_out)
    # Among the many rows of a level such as "average", a few meet some statistic by chance.
    confirmed = (pd.Series(is_summary).groupby(label).transform("mean") > 0.5 for label in labels)
    is_summary &= np.any([~labelled, *confirmed], axis=0)
    # A closing total may be of more rows than were exported.
    word = next((cell for cell in tail if cell), "")
    if last and re.fullmatch(f"(?i)(?:{_TOTAL}):?", word):
        is_summary[-1] |= (cells.iloc[:, list(tail).index(word)].str.strip() == word).sum() == 1
    return is_summary


def _numbers(cells: pd.DataFrame) -> tuple[Floats, Floats]:
    """Return the cells' values, and half a unit of their last digits, both as (rows, columns)."""
    values, tolerance = np.full((2, *cells.shape), np.nan)
    for j, (_, column) in enumerate(cells.items()):
        distinct = Distinct(column)
        reading = Written(distinct, Conventions())
        places = (
            distinct.texts.str.extract(f"[{reading.shown or '.'}](\\d+)")[0].str.len().fillna(0)
        )
        values[:, j] = reading.values(reading.parser())[0][distinct.codes]
        tolerance[:, j] = (0.5 / 10 ** places.to_numpy(float))[distinct.codes]
    return values, tolerance


def _matches(block: Floats, row: Floats, tolerance: Floats) -> tuple[list[int], int]:
    """Return how many of the row's values each statistic of the block matches, and its length."""
    if not block.size:
        return [0] * 8, 0
    cells = np.ma.masked_invalid(block)
    statistics = np.ma.sum, np.ma.mean, np.ma.median, np.ma.min, np.ma.max, np.ma.std
    each = [*(f(cells, axis=0) for f in statistics), cells.std(axis=0, ddof=1), cells.count(axis=0)]
    tolerance = tolerance + 1e-9 * np.abs(row)
    # The terms of a sum of fractions were rounded too.
    wider = tolerance * np.where(tolerance < 0.4, len(block) ** 0.5, 1)
    return [
        int(np.sum((np.abs(statistic - row) <= (tolerance if k else wider)) & (row != 0)))
        for k, statistic in enumerate(np.ma.vstack(each).filled(np.nan))
    ], len(block)


def trim(
    cells: pd.DataFrame,
    layout: Layout,
    options: ReadOptions,
    keep_empty: bool = False,
    last: bool = True,
) -> pd.DataFrame:
    """Name the columns of a frame of text, and drop the rows and columns that are not data."""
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
            problem = f"Too many characters in a cell of {name!r}"
            limits.check(problem, values.str.len().max(), limits.CELL_CHARACTERS, remedy)
    unnamed = [name for name, given in zip(cells, header, strict=True) if not given]
    cells = cells.drop(columns=[n for n in unnamed if (cells[n].str.strip(PADDING) == "").all()])

    blank = _rows_equal_to(cells, [""] * cells.shape[1])
    before_last = np.cumsum(~blank[::-1])[::-1] > 0
    if keep_empty or cells.shape[1] == 1:  # A blank row is then a record, except at the end.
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
            if len(cells) and (dropped := find(cells, _typed(cells), last)).any():
                notes.note(
                    f"Skipped line {checks.listing(cells.index[dropped])} as {kind}. "
                    "To keep every row, use --all-rows."
                )
                cells = _without(cells, dropped)
    if cells.empty:
        raise ValueError("The table has a header but no rows. Check that the export worked.")
    return cells


def _without(cells: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    """Drop the masked rows, without a copy if they are all at the end."""
    kept = len(rows) - int(rows.sum())
    return cells[~rows] if rows[:kept].any() else cells[:kept]


def _typed(cells: pd.DataFrame) -> list[int]:
    """Return the positions of the columns of numbers or dates, judged on a sample of rows."""
    return typed_columns(_texts(cells, range(0, len(cells), 1 + len(cells) // _END_ROWS)))


def _texts(cells: pd.DataFrame, rows: Iterable[int]) -> list[list[str]]:
    """Return those rows as tidy text, cell by cell, since Arrow would copy whole columns."""
    columns = [pa.array(values) for _, values in cells.items()]
    return [[tidy(column[at].as_py()[:1000]) for column in columns] for at in rows]


def _rows_equal_to(cells: pd.DataFrame, texts: list[str]) -> Mask:
    """Return which rows consist of exactly those texts, apart from surrounding spaces."""
    equal = ~_are_numbers(cells.iloc[:, 0]) | texts[0].removeprefix("-")[:1].isdigit()
    for (_, values), text in zip(cells.items(), texts, strict=True):
        if not equal.any():
            break
        remaining = values if equal.all() else values[equal]
        equal[equal] = (remaining.str.strip() == text).to_numpy(bool)
    return equal


def _are_numbers(texts: pd.Series) -> Mask:
    """Return which texts start with a digit, after any minus. A regex is ten times slower."""
    masks = [np.zeros(0, bool)]
    for chunk in filter(len, pa.chunked_array(pa.array(texts)).cast(pa.large_string()).chunks):
        _, ends, data = chunk.buffers()
        ends = np.frombuffer(ends, np.int64)[chunk.offset :][: len(chunk) + 1]
        data = np.frombuffer(data or b" ", np.uint8)
        at = ends[:-1] + (data.take(ends[:-1], mode="clip") == ord("-"))
        masks.append((at < ends[1:]) & (data.take(at, mode="clip") - ord("0") < 10))
    return np.concatenate(masks)


def _headers(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """Return which rows repeat the header."""
    return _rows_equal_to(cells, list(cells.columns)) & (not all(map(is_value, cells.columns)))


def _remarks(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """Return which rows are remarks or a footer.

    A remark holds words and no value, and cannot be taken for a record with missing values.
    """
    is_remark = np.zeros(len(cells), bool)
    apart = np.diff(cells.index, prepend=cells.index[0]) > 1
    beside_blank = apart | np.append(apart[1:], False)
    for at, row in _suspects(cells, typed):
        words = {row[j] for j in typed if row[j].lower() not in MISSING and not is_value(row[j])}
        others = [(j, cell) for j, cell in enumerate(row) if cell and j not in typed]
        if _MARKED.match(row[0]) and (0 in typed or row[0].startswith("# ") or not any(row[1:])):
            is_remark[at] = not is_value(row[0].lstrip("*# ")) and not any(
                is_value(row[j]) for j in typed[1:]
            )
        elif not any(is_value(row[j]) for j in typed):
            is_alone = row[0] and not any(row[1:]) and (words or beside_blank[at])
            is_prose = any(word.count(" ") > 3 for word in words)
            if (
                is_prose
                or (len(words) > 1 and words.isdisjoint(_texts(cells, [at - 1])[0]))
                or is_alone
            ):
                seen = [(j, row[j]) for j in typed if row[j] in words and not is_alone] + others
                is_remark[at] = all(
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
        if has_words and (apart[at] or is_remark[at]):
            is_remark[at:] = True
    return is_remark


def _suspects(cells: pd.DataFrame, typed: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that start with a comment mark, or lack a number in the last typed column."""
    first, other = (cells.iloc[:, j] for j in (0, typed[-1] if typed else -1))
    rows = np.flatnonzero(~(_are_numbers(first) & _are_numbers(other)))
    first, other = (
        column if len(rows) == len(column) else column.iloc[rows] for column in (first, other)
    )
    is_odd = ~other.str.match(r"\W*\d" if typed else ".")
    rows = rows[(first.str.match("[#*/`]") | is_odd).to_numpy(bool)]
    if len(rows) > _MOST_SUSPECTS:  # That column is often missing, so check the others too.
        for j in typed[:20]:
            rows = rows[~cells.iloc[rows, j].str.match(r"\W*\d").to_numpy(bool)]
    return zip(rows[:_MOST_SUSPECTS], _texts(cells, rows[:_MOST_SUSPECTS]), strict=False)
