"""Numbers as people write them: 1.234,5 and $1,234.50, 12% and (40), <0.05."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dubito.common.arrays import Floats, Mask
from dubito.io.cells import units
from dubito.io.cells.limits import SIDES
from dubito.io.cells.parser import Parser
from dubito.io.cells.text import Conventions, Distinct

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|S?Fr\.|kr\.?)"
_ANCHOR = r"[-=:] ?[^\W\d].*|\([^\W\d].{3,}\)"  # as in 10 - Certainly
_FLAG = rf"[*#†‡§]+|[(\[]\w{{1,3}}\.?[)\]]|(?:±|\+/-).*|{_ANCHOR}"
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


class Written:
    """The parts of a column's distinct texts."""

    def __init__(self, cells: Distinct, conventions: Conventions) -> None:
        texts = cells.texts.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
        texts = texts.str.replace(r"(\d[.,])-+( \D+)?$", r"\g<1>00\2", regex=True)  # no cents
        found = pc.extract_regex(pa.array(texts.str.replace("’", "'")), _PARTS)
        parts = {
            name: pd.Series(pd.arrays.ArrowStringArray(pc.struct_field(found, name).fill_null("")))
            for name in re.findall(r"\?P<(\w+)>", _PARTS)
        }
        self.cells, self.conventions, self.digits = cells, conventions, parts["digits"]
        signs = parts["open"] + parts["sign"] + parts["inner"] + parts["after"]
        limits = parts["limit"] + parts["plus"] + parts["more"]
        self.limits = limits.replace({"≤": "<=", "≥": ">=", "+": ">="}).to_numpy(str)
        self.signs = np.where(_mask(signs.str.contains("[-(]")), -1, 1)
        self.signs = np.where(np.isin(self.limits, SIDES), self.signs, np.nan)
        self.by_mark = {mark: _with_mark(self.digits, mark) for mark in ".,"}
        self.is_text = np.isnan(cells.given)
        points, commas = (~np.isnan(own) & self.is_text for own in self.by_mark.values())
        self.ambiguous = points & commas & (self.by_mark["."] != self.by_mark[","])
        counts = cells.count(points & ~commas), cells.count(commas & ~points)
        self.shown = ".,"[counts[0] < counts[1]] if any(counts) else None
        priced = parts["unit"].str.fullmatch(_CURRENCY)
        symbols = pd.concat([parts["currency"], parts["last"], parts["unit"][priced]])
        self.currencies = sorted({_SYMBOLS.get(own, own) for own in symbols.unique()} - {""})
        self.suffixes = parts["unit"].mask(priced, "").where(points | commas, "")
        self.flagged = _mask(parts["about"] + parts["flag"] != "")
        self.anchored = _mask(parts["flag"].str.fullmatch(f"(?:{_ANCHOR})"))

    def parser(self, name: str = "") -> Parser:
        """As these cells alone show it."""
        mark = self.mark(Parser())
        tally = pd.Series(self.cells.counts * _mask(self.digits != "")).groupby(self.suffixes).sum()
        unit, letters = units.infer(name, tally, bool(self.currencies), self.shown is not None)
        unit = unit or "".join(self.currencies[:1]) or self.conventions.unit
        has = {own: self.digits[self.is_text].str.contains(own, regex=False).any() for own in ".,"}
        decimal, grouped = mark if any(has.values()) else None, has[",."[mark == ","]]
        given = self.conventions
        apart = bool(decimal) and not (given.is_evident and given.likely_decimal == decimal)
        return Parser("number", (), False, decimal, bool(grouped), apart, unit, letters)

    def mark(self, parser: Parser) -> str | None:
        """The training rows settle only the marks that they had, and only if the file does not."""
        given, own = self.conventions, parser.decimal
        is_evident = given.is_evident and not parser.apart
        if found := given.decimal or self.shown or (is_evident and given.likely_decimal):
            return found
        is_met = own and (
            parser.grouped or self.digits[self.ambiguous].str.contains(own, regex=False).all()
        )
        return own if is_met else given.likely_decimal

    def bare(self, parser: Parser) -> Floats:
        """Of the cells that are just a number, in any unit of the parser's."""
        own = ["", units.spelled_alike(parser.unit or "%")]
        is_bare = _mask(self.suffixes.map(units.spelled_alike).isin(own)) & (self.limits == "")
        found = np.where(is_bare, self.signs * self.by_mark[self.mark(parser) or "."], np.nan)
        return np.where(self.is_text, found, self.cells.given)

    def values(self, parser: Parser) -> tuple[Floats, np.ndarray]:
        """And a remark on each."""
        which, kinds = pd.factorize(self.suffixes)
        priced, stated = bool(self.currencies) or is_money(parser.unit), self.conventions.unit
        each = [
            units.meaning(own or (parser.unit and stated) or "", parser, priced) for own in kinds
        ]
        factors, shifts, remarks = (
            np.array(part)[which]
            for part in zip(*(own or (np.nan, 0, "") for own in each), strict=True)
        )
        found = self.signs * self.by_mark[self.mark(parser) or "."] * factors + shifts
        infinite = self.cells.among(_INFINITY)
        found[infinite] = np.where(self.cells.matching("[-−–].*"), -np.inf, np.inf)[infinite]
        dropped = np.where(self.flagged, "the mark beside a number was dropped", remarks)
        return np.where(self.is_text, found, self.cells.given), dropped


def guessed(cells: Distinct, conventions: Conventions) -> Floats:
    """Of each distinct text, in silence."""
    return (own := Written(cells, conventions)).values(own.parser())[0]


def is_money(unit: str | None) -> bool:
    return bool(unit and re.fullmatch(_CURRENCY, unit))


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
    except (pa.ArrowException, TypeError):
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


def _mask(flags: pd.Series) -> Mask:
    return flags.to_numpy(bool)


def _with_mark(digits: pd.Series, mark: str) -> Floats:
    """The values if `mark` is the decimal one, and NaN where it cannot be."""
    group = "[,' ]" if mark == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+" + r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == ".")
    fits = digits.str.fullmatch(rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE].*)?")
    plain = digits.where(fits).str.replace(group, "", regex=True).str.replace(mark, ".")
    return np.array(pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
