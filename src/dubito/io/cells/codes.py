"""Numbers that stand for a gap, such as -999."""

import re
from functools import cache

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.io.cells.numerals import Written, guessed
from dubito.io.cells.parser import USUAL, Conventions, Distinct, Parser, name_rows, tidy

_NINES = re.compile(r"-?9{2,}(\.9+)?|-9|-?8{3,}")
_CODE = re.compile(r"-?(9+[5-9]|([5-8])\2+)|-[1-9]")  # others that come with those
_LEAST_OTHERS, _MOST_CODES = 3, 5


def blanked(
    values: pd.Series,
    missing: tuple[str, ...],
    conventions: Conventions = USUAL,
    parser: Parser | None = None,
) -> pd.Series:
    """Without the cells that spell one of those texts, or are the same number."""
    if not missing:
        return values
    if values.dtype.kind in "iuf":
        return values.mask(values.isin(code_values(missing)))
    written = Written(cells := Distinct(values), conventions)
    same = np.isin(written.bare(parser or written.parser()), code_values(missing))
    return values.mask((same | cells.texts.isin(list(map(tidy, missing))).to_numpy())[cells.codes])


def absent_from(values: pd.Series, missing: tuple[str, ...]) -> tuple[str, ...]:
    """A code that is among values which were read without it has since become a value."""
    return tuple(own for own in missing if blanked(values, (own,)).count() == values.count())


@cache
def code_values(missing: tuple[str, ...]) -> list[float]:
    found = guessed(Distinct(pd.Series(missing, dtype=object)), Conventions())
    return found[~np.isnan(found)].tolist()  # type: ignore[no-any-return]


def warn_of_codes(name: str, values: Floats) -> None:
    """Values at an end that stand apart, and are nines or the like, or negative and repeated."""
    for end, sign in {np.fmin.reduce(values): 1, np.fmax.reduce(values): -1}.items():
        is_nines = bool(_NINES.fullmatch(f"{end:.12g}"))
        if not (is_nines or (end < 0 and end.is_integer())):
            continue
        levels = np.unique(values[~np.isnan(values)])[::sign]
        like = [is_nines and bool(_CODE.fullmatch(f"{own:.12g}")) for own in levels[1:_MOST_CODES]]
        for count in range(1 + [*like, False].index(False), 0, -1):
            if _stand_apart(codes := levels[:count], levels[count:], is_nines):
                if (rows := np.isin(values, codes)).sum() > 1 or is_nines:
                    shown = [f"{own:.12g}" for own in sorted(codes)]
                    notes.warn(
                        f"Column {name!r} is {' or '.join(shown)} in "
                        f"{checks.counted(int(rows.sum()), 'row')}, far from its other values "
                        f"({name_rows(rows, None, values)}). If that is a code for missing, say so "
                        f"with --missing {' --missing '.join(shown)}, or replace it by NaN."
                    )
                break


def _stand_apart(codes: Floats, others: Floats, are_nines: bool) -> bool:
    if len(others) < _LEAST_OTHERS + 2 * (not are_nines):
        return False
    gap, span = abs(others[0] - codes[-1]), np.ptp(others)
    return bool(gap > span / 2 or codes.max() < 0 <= others.min() if are_nines else gap > 2 * span)
