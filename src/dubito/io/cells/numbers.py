"""Numbers as people write them: 1.234,5 and $1,234.50, 12% and (40), <0.05."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.io.cells.suffixes import Suffixes, read_suffixes
from dubito.io.cells.text import MISSING, Conventions, Distinct

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|S?Fr\.|kr\.?)"
_FLAG = r"[*#†‡§]+|[(\[]\w{1,3}\.?[)\]]|(?:±|\+/-).*"
_UNIT = r"[°μΩa-zA-Zł㎡][a-zA-Zčłμ]{0,9}[23]?(?:/[a-zA-Z0-9μ]{1,6})*\.?"
_PARTS = (
    rf"^(?P<about>[~≈*]|ca\.|approx\.?)? ?(?P<limit>[<>]=?|[≤≥])? ?(?P<open>\()?(?P<sign>[-+])? ?"
    rf"(?P<currency>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)(?P<after>-)?\)? ?(?P<plus>\+)? ?"
    rf"(?P<unit>[%‰]|{_CURRENCY}|{_UNIT})?(?P<more>\+)? ?(?P<last>{_CURRENCY})?\)?"
    rf" ?(?P<flag>{_FLAG})?$"
)
# Enough to tell a header from a row of data.
NUMBER_LIKE = re.compile(
    rf"[-+−(<>≤≥~ ]*{_CURRENCY}?[-+( ]*[.,]?\d[\d.,'’ ]*(?:[eE][-+]?\d+)?[-–)% €$£*#+]*"
)
_INFINITY = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "Fr.": "CHF", "SFr.": "CHF"}
_LONGEST_WHOLE = 15  # digits that a float holds exactly


class Numbers(NamedTuple):
    """A reading of a column's distinct texts."""

    values: Floats
    strays: Mask
    ambiguous: Mask  # such as 1,234, whose value hangs on the decimal mark
    limits: np.ndarray  # one of <, <=, > and >=, or else empty
    decimal: str | None  # the mark that the column itself shows
    currencies: list[str]
    suffixes: Suffixes


def plain_numbers(values: pd.Series) -> Floats | None:
    """The fast path, for text that is nothing but plain numbers and blanks."""
    try:
        array = pa.array(values, pa.large_string(), from_pandas=True)
        array[:50].filter(pc.not_equal(array[:50], "")).cast(pa.float64())  # most text fails here
        try:
            found = array.cast(pa.float64())
        except pa.ArrowInvalid:
            found = pc.if_else(pc.equal(array, ""), None, array).cast(pa.float64())
        return found.to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def are_codes(texts: pd.Series) -> bool:
    """Whole numbers that would lose something as numbers: leading zeros, or their last digits."""
    texts = pd.Series(texts.unique())
    pattern = rf"0\d+|\d{{{_LONGEST_WHOLE + 1},}}"
    return bool(texts.str.fullmatch(pattern).any()) and not texts.str.contains(r"\d[.,]\d").any()


def evident_mark(text: str) -> str | None:
    """The decimal mark, if this number alone shows it."""
    match = re.search(
        r"(?:\d{4}|(?<![\d.,])0?|\d[.,]\d{3})([.,])\d+\D*$|([.,])(?:\d\d?|\d{4,})\D*$", text
    )
    mark = match and (match[1] or match[2])
    return mark if mark and text.count(mark) == 1 else None


def parse(cells: Distinct, conventions: Conventions) -> Numbers:
    texts = cells.texts.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
    texts = texts.str.replace(r"(\d[.,])-+( \D+)?$", r"\g<1>00\2", regex=True)  # no cents
    found = pc.extract_regex(pa.array(texts.str.replace("’", "'")), _PARTS)
    parts = {
        name: pc.struct_field(found, name).fill_null("").to_pandas().astype("string[pyarrow]")
        for name in re.findall(r"\?P<(\w+)>", _PARTS)
    }
    digits, unit = parts["digits"], parts["unit"]
    by_mark = {mark: _with_mark(digits, mark) for mark in ".,"}
    valid = {mark: ~np.isnan(values) for mark, values in by_mark.items()}
    points, commas = cells.count(valid["."] & ~valid[","]), cells.count(valid[","] & ~valid["."])
    shown = None if points == commas == 0 else "." if points >= commas else ","
    values = by_mark[conventions.decimal or shown or conventions.likely_decimal or "."]
    ambiguous = valid["."] & valid[","] & (by_mark["."] != by_mark[","])

    is_money = unit.str.fullmatch(_CURRENCY)
    symbols = pd.concat([parts["currency"], parts["last"], unit[is_money]])
    currencies = sorted({_SYMBOLS.get(own, own) for own in symbols.unique()} - {""})
    flagged = _mask(parts["about"] + parts["flag"] != "")
    suffixes = read_suffixes(
        unit.mask(is_money, ""),
        cells.counts * ~np.isnan(values),
        flagged,
        bool(currencies),
        shown is not None,
    )
    values = values * suffixes.factors
    signs = parts["open"] + parts["sign"] + parts["inner"] + parts["after"]
    values = np.where(_mask(signs.str.contains("[-(]")), -values, values)
    limits = (parts["limit"] + parts["plus"] + parts["more"]).replace(
        {"≤": "<=", "≥": ">=", "+": ">="}
    )
    values[~_mask(limits.isin(["", "<", "<=", ">", ">="]))] = np.nan
    infinite = cells.among(_INFINITY)
    values[infinite] = np.where(_mask(texts.str.startswith("-")), -np.inf, np.inf)[infinite]
    return Numbers(
        values,
        np.isnan(values) & ~cells.among(MISSING),
        ambiguous & (shown is None and conventions.decimal is None),
        np.where(np.isnan(values), "", limits.to_numpy(str)),
        shown,
        currencies,
        suffixes,
    )


def accept(name: str, cells: Distinct, numbers: Numbers, conventions: Conventions) -> Floats:
    """Say what was assumed, and give each row's value. A limit that is kept is text: <0.12."""
    if numbers.ambiguous.any():
        example = cells.texts[numbers.ambiguous].iloc[0]
        if conventions.likely_decimal is None:
            raise ValueError(
                f"Column {name!r} has {cells.where(numbers.ambiguous)}, and nothing shows whether "
                "that mark is a decimal one or separates thousands. Settle it with --decimal . "
                "or --decimal , (decimal= in read_table)."
            )
        if conventions.likely_decimal not in example:
            notes.note(
                f"Column {name!r}: read {example!r} as {numbers.values[numbers.ambiguous][0]:.10g}."
                " If that mark is a decimal one, set --decimal."
            )
    percent = _mask(cells.texts.str.contains("%", regex=False))
    if percent.any() and (~percent & (np.abs(numbers.values) > 0)).any():
        notes.warn(
            f"Column {name!r} has percent signs in some cells only. Each was read as it stands, "
            "12% as 12, so check that the others are not fractions."
        )
    for rows, treatment in numbers.suffixes.remarks:
        if (rows := rows & ~numbers.strays).any():
            notes.note(f"Column {name!r} has {cells.where(rows)}: {treatment}.")
    values, limited = numbers.values, numbers.limits != ""
    if limited.any() and conventions.keep_limits:
        pairs = zip(numbers.limits, values.tolist(), strict=True)
        values = np.array([f"{side}{at!r}" if side else at for side, at in pairs], object)
    elif limited.any():
        below = np.char.startswith(numbers.limits, "<")
        values = np.where(below & (values > 0), values / 2, values)
        (notes.warn if below.any() else notes.note)(
            f"Column {name!r} has limits: {cells.where(limited)}. A value below a limit was taken "
            "as half the limit, and one above a limit as the limit itself. A target that is left "
            "as text is fitted as censored instead."
        )
    if len(numbers.currencies) > 1:
        notes.warn(
            f"Column {name!r} mixes the currencies {checks.listing(numbers.currencies)}. "
            "The amounts were read as they stand, so convert them to one first."
        )
    return values[cells.codes]


def _mask(flags: pd.Series) -> Mask:
    return flags.to_numpy(bool)


def _with_mark(digits: pd.Series, mark: str) -> Floats:
    """The values if `mark` is the decimal one, and NaN where it cannot be."""
    group = "[,' ]" if mark == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+" + r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == ".")
    fits = digits.str.fullmatch(rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE].*)?")
    plain = digits.where(fits).str.replace(group, "", regex=True).str.replace(mark, ".")
    return np.array(pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
