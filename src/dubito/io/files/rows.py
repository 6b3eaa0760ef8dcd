"""Set aside the rows inside and below a table that are not data."""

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
_SUM, _MEAN = 0, 1  # places among the statistics
_END_ROWS, _MOST_SUSPECTS = 40, 3000
_MARKED = re.compile(r"(?i)```|#( |$)|// |\*|(source|notes?)\b.*:")


def find_summaries(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """Rows of totals, means and the like. Their words suggest them, and arithmetic confirms them.

    `typed` are the columns of values, and `last` is whether the table ends here.
    """
    found, labelled, odd = np.zeros((3, len(cells)), bool)
    labels = []
    for j in [j for j in range(min(3, cells.shape[1])) if j not in typed or not j]:
        column = cells.iloc[:, j]
        texts = pd.Series(
            (column if j not in typed or len(cells) <= _SMALL else column.iloc[-20:]).unique()
        )
        if len(words := texts[texts.str.contains(_LABEL) & (texts.str.len() < 60)]):
            labels.append(column.where(column.isin(words)).to_numpy(object, na_value=None))
            labelled |= pd.notna(labels[-1])
        if len(cells) <= _SMALL:  # a label in any language stands alone, and a subtotal's is blank
            is_end = np.isin(np.arange(len(cells)), [0, len(cells) - 1])
            is_word = j not in typed or ~column.str.contains(r"\d").to_numpy(bool)
            odd |= (column.str.strip() == "").to_numpy(bool)
            odd |= is_end & is_word & ~column.duplicated(keep=False).to_numpy()
    candidates = np.flatnonzero(labelled | (odd & (odd.mean() < 0.4)))
    if not 0 < len(candidates) <= min(_MOST_CANDIDATES, len(cells) - 2):
        return found
    values, slack = _numbers(cells.iloc[:, typed[:_MOST_COLUMNS]])
    start, block, weak = 0, slice(0), np.zeros(len(cells), bool)
    for at in candidates.tolist():
        block = block if at and (found | weak)[at - 1] else slice(start, at)
        is_top = not np.any(~labelled[:at]) and at < 5
        spans = [block, slice(at), *[slice(at + 1, None)] * is_top]
        own = [
            _matches(values[s][~(found | weak | labelled & is_top)[s]], values[at], slack[at])
            for s in spans
        ]
        counts, rows = (np.array(part) for part in zip(*own, strict=True))
        filled = np.sum(np.nan_to_num(values[at]) != 0)
        enough = (counts >= max(1, filled / 2)) & (rows[:, None] >= 2)
        if labelled[at]:
            found[at] = enough[:, _SUM].any() or np.any(enough & (counts > 2))
            enough &= counts > filled / 2  # one least or middle value is often met by chance
            weak[at] = enough.any() and (at > len(cells) - 10 or is_top or enough[:, _MEAN].any())
        else:
            found[at] = np.any((counts[:, _SUM] == filled) & (filled * rows >= 6) & (rows >= 3))
        start = at + 1 if found[at] or weak[at] else start
    # A grade can be "Average", and a child "Max", so such a row needs company, or to stand out.
    either = np.pad(found | weak, 1)
    stands_out = labelled & (np.diff(cells.index, prepend=cells.index[0]) > 1)
    tail = cells.iloc[-1].str.strip()
    stands_out[-1] |= (tail == "").any() or 0 in typed or np.sum(~np.isnan(values[-1])) > 1
    found |= weak & (either[:-2] | either[2:] | stands_out)
    # Among the many rows of a level such as "average", a few meet some statistic by chance.
    confirmed = (pd.Series(found).groupby(own).transform("mean") > 0.5 for own in labels)
    found &= np.any([~labelled, *confirmed], axis=0)
    # A closing total may be of more rows than were exported.
    word = next((cell for cell in tail if cell), "")
    if last and re.fullmatch(f"(?i)(?:{_TOTAL}):?", word):
        found[-1] |= (cells.iloc[:, list(tail).index(word)].str.strip() == word).sum() == 1
    return found


def _numbers(cells: pd.DataFrame) -> tuple[Floats, Floats]:
    """(rows, columns): the values, and half a unit of each one's last digit."""
    values, slack = np.full((2, *cells.shape), np.nan)
    for j, (_, column) in enumerate(cells.items()):
        own = Distinct(column)
        reading = Written(own, Conventions())
        places = own.texts.str.extract(f"[{reading.shown or '.'}](\\d+)")[0].str.len().fillna(0)
        values[:, j] = reading.values(reading.parser())[0][own.codes]
        slack[:, j] = (0.5 / 10 ** places.to_numpy(float))[own.codes]
    return values, slack


def _matches(block: Floats, row: Floats, slack: Floats) -> tuple[list[int], int]:
    """For each statistic of the block, how many of the row's values it gives; and its rows."""
    if not block.size:
        return [0] * 8, 0
    cells = np.ma.masked_invalid(block)
    statistics = np.ma.sum, np.ma.mean, np.ma.median, np.ma.min, np.ma.max, np.ma.std
    each = [*(f(cells, axis=0) for f in statistics), cells.std(axis=0, ddof=1), cells.count(axis=0)]
    slack = slack + 1e-9 * np.abs(row)
    # The terms of a sum of fractions were rounded too.
    wider = slack * np.where(slack < 0.4, len(block) ** 0.5, 1)
    return [
        int(np.sum((np.abs(own - row) <= (slack if k else wider)) & (row != 0)))
        for k, own in enumerate(np.ma.vstack(each).filled(np.nan))
    ], len(block)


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
            problem = f"Too many characters in a cell of {name!r}"
            limits.check(problem, values.str.len().max(), limits.CELL_CHARACTERS, remedy)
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
