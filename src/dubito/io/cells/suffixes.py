"""What the letters after a column's numbers are: its unit, multipliers, other units, or flags."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Ints, Mask

_MULTIPLIERS = {"k": 1e3, "thousand": 1e3} | dict.fromkeys(["m", "mn", "mm", "mio", "million"], 1e6)
_MULTIPLIERS |= {"b": 1e9, "bn": 1e9, "mrd": 1e9, "billion": 1e9, "t": 1e12, "trillion": 1e12}
_SCALES = (
    {"μg": 1e-6, "mg": 1e-3, "g": 1, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237},
    {"μm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048},
    {"μl": 1e-6, "ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l": 1},
    {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "day": 86400, "week": 604800},
    {"day": 1, "week": 7, "month": 30.436875, "year": 365.2425},
)
_SPELLINGS = {"sec": "s", "second": "s", "minute": "min", "hr": "h", "hour": "h", "d": "day"}
_SPELLINGS |= {"yr": "year", "sqm": "m2", "degc": "°c", "degf": "°f", "ug": "μg"}


class Suffixes(NamedTuple):
    factors: Floats  # for each distinct text; NaN where it is no number after all
    unit: str
    remarks: list[tuple[Mask, str]]


def spelled_alike(unit: str) -> str:
    unit = unit.casefold().rstrip(".").replace(" ", "").replace("²", "2").replace("³", "3")
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    return _SPELLINGS.get(unit, unit)


def read_suffixes(
    texts: pd.Series, counts: Ints, flagged: Mask, is_money: bool, has_fractions: bool
) -> Suffixes:
    """`counts` is how many rows have each text, and 0 for one that is no number."""
    found, kinds = pd.factorize(texts.where(counts > 0, ""))
    units = np.array([spelled_alike(own) for own in kinds], object)[found]
    tally = pd.Series(counts).groupby(units).sum()
    usual, others = tally.idxmax(), set(tally.index[tally > 0]) - {""}
    remarks = [(flagged, "the mark beside a number was dropped")]
    factors = {"": 1.0, "%": 1.0, usual: 1.0}
    # With no currency, 300 K alone is a temperature, and m alone is metres.
    is_plain = (
        others <= _MULTIPLIERS.keys()
        and (tally > 0).sum() > 1
        and not {"m", "mm", "t", "b"} >= others
    )
    if (
        others
        and others <= _MULTIPLIERS.keys()
        and (is_money or (is_plain and "m" not in set(kinds)))
    ):
        factors, usual = factors | _MULTIPLIERS, ""
        remarks.append((units != "", "the letters were read as thousands, millions and so on"))
    elif len(others) > 1 and (
        scale := next((own for own in _SCALES if others <= own.keys()), None)
    ):
        usual = tally[sorted(others)].idxmax()
        factors |= {unit: scale[unit] / scale[usual] for unit in others}
        remarks.append(((units != usual) & (units != ""), f"that was converted to {usual}"))
    elif has_fractions and not usual and all(len(own) == 1 for own in kinds if own):
        factors |= dict.fromkeys(others, 1.0)
        remarks.append(((units != "") & (units != "%"), "the letter was dropped as a flag"))
    return Suffixes(pd.Series(units).map(factors).to_numpy(float), usual, remarks)
