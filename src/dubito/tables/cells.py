"""Cells as numbers or as labels."""

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats


def to_numbers(values: pd.Series, name: str) -> Floats:
    try:
        numbers = pd.to_numeric(values).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers: {error}.") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} holds infinity. Replace it, or make it missing.")
    return numbers


def label(value: object) -> str:
    """A category's text, the same whether a code arrives as 1, 1.0 or "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def to_labels(values: pd.Series) -> pd.Series:
    codes, uniques = pd.factorize(values)
    return pd.Series(np.array([*map(label, uniques), None], object)[codes], dtype=object)
