"""Decide what each input column becomes, and which to set aside."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from dubito.common.arrays import Floats
from dubito.data.columns.base import FEW_ROWS, Column, Ignored
from dubito.data.columns.category import Category
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number
from dubito.data.columns.text import Text, are_tags
from dubito.io import limits
from dubito.io.cells.interpret import to_numbers
from dubito.io.cells.labels import to_labels

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|rowid|rownames?)$|^id[\W_]|^unnamed|^#$"
    r"|^(index|row|no\.?|nr\.?|row[\W_]?(no|num|number|index))$)|[a-z](Id|ID)$"
)
_QUANTITY = re.compile(
    r"(?i)(^|[\W_])(x\d*|t|n|time|second|minute|hour|day|week|month|quarter|year|period|age|dose"
    r"|step|cycle|epoch|trial|depth|size|rank|temp\w*|speed|distance|position|angle|load)s?($|[\W_])"
)
_TEXT, _TOO_LITTLE = "free text", "too little text to learn from"
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}")
# These are a proportion of the rows and a number of labels.
_STOCK_ANSWER_SHARE, _LEAST_VARIED = 0.05, 20
_SIXTH_DIGIT, _SINGLE_STEP, _MOST_ROUNDED_LEVELS = 1e-5, 2.4e-7, 16


def fit_column(
    name: str,
    values: pd.Series,
    weight: Floats,
    kind: str | None = None,
    *,
    screen: bool,
    standardize: bool,
    enrich: bool,
) -> Column:
    """Fit the kind of column that suits these typed values.

    With `screen`, identifiers are set aside. With no `kind`, free text is detected.
    """
    is_number = types.is_numeric_dtype(values) and not types.is_bool_dtype(values)
    if is_number:
        values = pd.Series(to_numbers(values, name))
    elif not types.is_datetime64_any_dtype(values):
        values = to_labels(values)
    missing = int(values.isna().sum())
    reason = None
    if missing == len(values):
        reason = "empty"
    elif not missing and (values == values.iloc[0]).all() and (standardize or not is_number):
        reason = "constant"
    elif is_number and standardize and _is_rounding(values.dropna().to_numpy()):
        if not missing:
            reason = "constant"
        values = values.where(values.isna(), values.median())  # Only missingness matters.
    elif screen and is_number:
        reason = _numbering_reason(name, values.to_numpy())
    elif not kind and values.dtype == object:
        reason = _text_reason(name, values.dropna(), len(values))
        reason = reason if screen or reason == _TEXT else None
    if reason == _TEXT or (kind == "text" and not reason):
        return Text.fit(name, values) or Ignored(name, len(values), missing, _TOO_LITTLE)
    if reason:
        value = None
        if reason in ("constant", "empty") and len(values) >= FEW_ROWS:
            value = (
                float(values.iloc[0]) if is_number and not missing else to_labels(values)[0] or ""
            )
        return Ignored(name, len(values), missing, reason, value=value)
    if is_number:
        return Number.fit(name, values.to_numpy(), weight, standardize, enrich)
    if values.dtype != object:
        return Date.fit(name, values)
    limits.check(f"Too many categories in {name!r}", values.nunique(), limits.LEVELS, "Drop it.")
    return Category.fit(name, values, weight)


def _is_rounding(numbers: Floats) -> bool:
    """Return whether they are constant but for rounding, as a sum of proportions is (or that less
    1).
    """
    span, size = np.ptp(numbers), np.abs(numbers).max()
    if not 0 < span <= _SIXTH_DIGIT * max(size, 1) or np.all(numbers % 1 == 0):
        return False
    levels = np.unique(numbers)
    if len(levels) > _MOST_ROUNDED_LEVELS:
        return False
    step = np.diff(levels).min()
    # Only the last bits differ.
    if np.frexp(step)[0] == 0.5 and span <= _MOST_ROUNDED_LEVELS * step:
        return bool(step <= _SINGLE_STEP * size or step < _SINGLE_STEP)
    return bool(np.abs(numbers[:, None] - [1, 100]).mean(axis=0).min() < span / 2)


def _numbering_reason(name: str, numbers: Floats) -> str | None:
    """Return why to set whole numbers aside, if their name or order shows that they only count."""
    if len(numbers) < 5 or not np.all(numbers == np.floor(numbers)):
        return None
    if _IDENTIFIER.search(name) and _identify_rows(pd.Series(numbers), len(numbers)):
        return "an identifier"
    # Numbers may be skipped, as rows without a target and cross-validation drop some.
    counts_rows = numbers.min() >= 0 and numbers.max() <= 1.5 * len(numbers)
    counts_up = numbers[0] < 10 and np.all(np.diff(numbers) > 0)
    if counts_rows and counts_up and not _QUANTITY.search(name):
        return "a row number"
    return None


def _identify_rows(values: pd.Series, rows: int) -> bool:
    """Return whether most of so many rows, or nearly all that have a value, have a unique one.

    Such a column still forms groups, as tickets do families, if many rows share a label by threes
    or more. The commonest label does not count for that, since it may be a placeholder.
    """
    counts = values.value_counts().to_numpy()
    in_groups = counts[1:][counts[1:] > 2].sum()
    return bool(np.sum(counts == 1) > min(rows / 2, 0.8 * len(values)) and in_groups < rows / 12)


def _text_reason(name: str, labels: pd.Series, rows: int) -> str | None:
    """Return whether the labels are free text or identifiers, in words, or None for categories.

    Stock answers, such as "none", do not hide the text in the other cells.
    """
    counts = labels.value_counts()
    are_addresses = counts.index.str.fullmatch(r".{0,60}\w@[-\w.]+\.\w+>?")
    if counts.median() < FEW_ROWS and np.mean(are_addresses) > 0.5:
        return "an identifier"  # An e-mail address names a person, even on several rows.
    rest = labels[labels.map(counts) <= max(1, _STOCK_ANSWER_SHARE * len(labels))]
    is_hidden = (
        _LEAST_VARIED < len(rest) < len(labels) and _unrepeated_reason(name, rest, rows) == _TEXT
    )
    return _TEXT if is_hidden else _unrepeated_reason(name, labels, rows)


def _unrepeated_reason(name: str, labels: pd.Series, rows: int) -> str | None:
    """Tell free text and identifiers from categories. People's names are labels, and not text.

    In a script without spaces, two characters count as a word.
    """
    counts, some = labels.value_counts(), labels.iloc[:: 1 + len(labels) // 500]
    words = np.mean([max(label.count(" ") + 1, len(_UNSPACED.findall(label))) for label in some])
    if len(counts) > _LEAST_VARIED and are_tags(some):
        words = some.str.count(r"[^\W_]+").mean()
    is_varied = len(counts) > max(_LEAST_VARIED, (0.2 if words >= 4 else 0.5) * len(labels))
    if is_varied or (len(counts) == len(labels) and (len(counts) >= 8 or _IDENTIFIER.search(name))):
        is_person = re.search("(?i)^(full.?)?name$|person|employee|customer|client|patient", name)
        if words >= 2 and not (is_person and words < 3.5 and some.str.istitle().mean() > 0.8):
            return _TEXT
        if _identify_rows(labels, rows) or len(counts) > limits.LEVELS:
            return "an identifier"
    return None
