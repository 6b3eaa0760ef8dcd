"""Rows of totals, means and the like. Their words suggest them, and arithmetic confirms them."""

import re

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Mask
from dubito.io.cells.numerals import Written
from dubito.io.cells.text import Conventions, Distinct

_TOTAL = r"(?:sub|grand ?)?tota+l\w{0,2}|sum|summ?[ea]|somme|gesamt\w*|итого|всего|[合小総总][計计]"
_OTHER = (
    r"mean|average|avg|median|min(?:imum)?|max(?:imum)?|s\.?d|std\w*|count|all|overall|mittel\w*"
)
_LABEL = rf"(?i)(?:^|[ (:_-])(?:{_TOTAL}|{_OTHER})(?:$|[ ):._-])"
_MOST_COLUMNS, _MOST_CANDIDATES, _SMALL = 20, 2000, 5000
_SUM, _MEAN = 0, 1  # places among the statistics


def find_summaries(cells: pd.DataFrame, typed: list[int], last: bool) -> Mask:
    """`typed` are the columns of values, and `last` is whether the table ends here."""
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
            odd |= (column.str.strip() == "").to_numpy(bool) | (
                is_end & is_word & ~column.duplicated(keep=False).to_numpy()
            )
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
        values[:, j], slack[:, j] = (
            reading.values(reading.parser())[0][own.codes],
            (0.5 / 10 ** places.to_numpy(float))[own.codes],
        )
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
