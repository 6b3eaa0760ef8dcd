"""Numbers that stand for a gap, such as -999."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.io.cells import numbers
from dubito.io.cells.text import Conventions, Distinct, name_rows

_NINES = re.compile(r"-?9{2,}(\.9+)?|-9|-?8{3,}")
_LEAST_OTHERS = 5


def blanked(values: pd.Series, missing: Sequence[str], conventions: Conventions) -> pd.Series:
    """Without the cells that spell one of those texts, or are the same number."""
    if not missing:
        return values
    cells, codes = Distinct(values), Distinct(pd.Series(list(missing), dtype=object))
    same = np.isin(
        numbers.parse(cells, conventions).values, numbers.parse(codes, conventions).values
    )
    return values.mask((same | cells.texts.isin(codes.texts[:-1]).to_numpy())[cells.codes])


def warn_of_codes(name: str, values: Floats) -> None:
    """A value at either end that stands apart, and is all nines, or negative and repeated."""
    for code in {np.fmin.reduce(values), np.fmax.reduce(values)}:
        is_nines = bool(_NINES.fullmatch(f"{code:.12g}"))
        if not (is_nines or (code < 0 and code.is_integer())):
            continue
        rows = values == code
        others = values[~rows & ~np.isnan(values)]
        if len(np.unique(others[:10_000])) < _LEAST_OTHERS:
            continue
        gap, span = np.abs(others - code).min(), np.ptp(others)
        if (
            (gap > span / 2 or code < 0 <= others.min())
            if is_nines
            else (gap > 2 * span and rows.sum() > 1)
        ):
            notes.warn(
                f"Column {name!r} is {code:.12g} in {checks.counted(int(rows.sum()), 'row')}, far "
                f"from its other values ({name_rows(rows, None, values)}). If that is a code for "
                f"missing, say so with --missing {code:.12g}, or replace it by NaN."
            )
