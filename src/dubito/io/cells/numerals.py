"""Numbers as people write them, such as 1.234,5, $1,234.50, 12% and (40), and their units."""

import math
import re
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Mask
from dubito.io.cells.limits import SIDES
from dubito.io.cells.parser import HAS_ARROW, Conventions, Distinct, Parser

if HAS_ARROW:
    import pyarrow as pa
    import pyarrow.compute as pc

_MULTIPLIERS = {"k": 1e3, "thousand": 1e3} | dict.fromkeys(["m", "mn", "mm", "mio", "million"], 1e6)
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
_PLAIN = re.compile(r"(?ai)(?:[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))?")
_INFINITY = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "Fr.": "CHF", "SFr.": "CHF"}
_LONGEST_WHOLE = 15  # digits that a float holds exactly


_MULTIPLIERS |= {"b": 1e9, "bn": 1e9, "mrd": 1e9, "billion": 1e9, "t": 1e12, "trillion": 1e12}
_COMPASS = {"n": 1.0, "e": 1.0, "s": -1.0, "w": -1.0}
_PLACE = re.compile(r"(?i)(^|[\W_])(lat|lon|lng|long)($|[\W_]|itude)")
_SPELLINGS = {"sec": "s", "second": "s", "minute": "min", "hr": "h", "hour": "h", "d": "day"}
_SPELLINGS |= {"yr": "year", "sqm": "m2", "degc": "°c", "degf": "°f", "ug": "μg"}
_SPELLINGS |= {"gr": "g", "eur": "€", "usd": "$", "gbp": "£"}
# Pint knows nearly every letter or two, as in the labels 1a, 3rd and 9am.
_LONE_UNITS, _NO_UNITS = "gmlshdtKLMVAWJN", {"am", "pm", "st", "nd", "rd", "th", "gr", "mt"}


def _by_case(unit: str) -> str | None:
    """Return Pint's name for a unit whose letter case is its meaning, as in Mb and MB."""
    if data := re.fullmatch(r"(?i)([kmgt])(i?)(b|bit|byte)s?(/s|ps)?", unit):
        size, binary, word, rate = data.groups()
        is_bytes = word == "B" or word.lower() == "byte" or (unit.islower() and len(unit) == 2)
        prefix = "k" if size in "kK" and not binary else size.upper() + binary.lower()
        return prefix + ("byte" if is_bytes else "bit") + "/s" * bool(rate)
    if re.fullmatch(r"[mM](Wh?|Pa|V|J|N|Hz|A|Ω)|[pnμm]M|[μm]S(/.+)?", unit):
        return unit
    return {"Cal": "kcal", "NM": "nmi", "Nm": "N*m", "kNm": "kN*m"}.get(unit)


def spelled_alike(unit: str) -> str:
    if cased := _by_case(unit):
        return cased
    unit = unit.casefold().rstrip(".").replace(" ", "").replace("²", "2").replace("³", "3")
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    return _SPELLINGS.get(unit, unit)


def infer_units(
    name: str, tally: pd.Series, is_money: bool, has_fractions: bool
) -> tuple[Any, Any]:
    """A parser's `unit` and `letters`, from how many rows have each suffix."""
    tally = tally[tally > 0].sort_values(ascending=False, kind="stable")
    written = [own for own in tally.index if own]
    kinds = {spelled_alike(own) for own in tally.index}
    if not (others := kinds - {""}):
        return None, "none"
    # With no currency, 300 K alone is a temperature, and m alone is metres.
    is_plain = len(kinds) > 1 and "m" not in written and not others <= {"m", "mm", "t", "b"}
    if others <= _MULTIPLIERS.keys() and (is_money or is_plain):
        return None, "multipliers"
    points = {own.lstrip("°") for own in others}
    if points <= _COMPASS.keys() and (
        points in ({"n", "s"}, {"e", "w"}) or points != others or _PLACE.search(name)
    ):
        return None, "compass"
    if tally.index[0] or (others - {spelled_alike(written[0])} and are_alike(written)):
        return written[0], None
    return None, "flags" if has_fractions and all(len(own) == 1 for own in written) else "none"


def are_alike(units: list[str]) -> bool:
    return all(_rule(own, units[0]) for own in units)


def may_be_no_unit(suffix: str) -> bool:
    """Whether it would change a bare number's value."""
    multipliers = _MULTIPLIERS.keys() - {"m", "mm", "t", "b"}
    return suffix in ("K", "M", "B", "S", "W") or spelled_alike(suffix) in multipliers


def unit_meaning(suffix: str, parser: Parser, is_money: bool) -> tuple[float, float, str] | None:
    """A factor, a shift, and what to say of them; or None if the suffix cannot be read."""
    alike = spelled_alike(suffix)
    if not suffix or alike == spelled_alike(parser.unit or "%"):
        return 1.0, 0.0, ""
    if alike in _MULTIPLIERS and (is_money or parser.letters == "multipliers"):
        return _MULTIPLIERS[alike], 0.0, "the letters were read as thousands, millions and so on"
    if parser.letters == "compass" and alike.lstrip("°") in _COMPASS:
        return _COMPASS[alike.lstrip("°")], 0.0, "south and west were read as negative"
    if parser.letters == "flags" and len(suffix) == 1:
        return 1.0, 0.0, "the letter was dropped as a flag"
    rule = _rule(suffix, parser.unit) if parser.unit else None
    return rule and (*rule, f"that was converted to {parser.unit}")


def converted(name: str, values: Floats, given: str | None, wanted: str | None) -> Floats:
    if not (given and wanted) or (rule := _rule(given, wanted)) == (1, 0):
        return values
    if rule is None:
        raise ValueError(unit_mismatch(name, given, wanted))
    return values * rule[0] + rule[1]


def unit_mismatch(name: str, given: str, wanted: str) -> str:
    return (
        f"Column {name!r} is in {given!r}, and the model learned it in {wanted!r}. "
        "Convert the values, and write that unit or none."
    )


@cache
def _rule(given: str, wanted: str) -> tuple[float, float] | None:
    if spelled_alike(given) == spelled_alike(wanted):
        return 1.0, 0.0
    for ours, theirs in product(_known(given), _known(wanted)):
        # Pint counts bits and radians as 1. But a bit is no cycle, and a cycle has 2π radians.
        left = dict((1 * _registry().get_root_units(ours / theirs)[1]).unit_items())
        cycles = math.tau ** -left.pop("radian", 0)
        if not left:
            zero, far = (cycles * _registry().convert(own, ours, theirs) for own in (0.0, 1e6))
            return float(f"{(far - zero) / 1e6:.14g}"), float(f"{zero:.14g}")
    return None


def _known(unit: str) -> list[Any]:
    """As it is written and in lower case. A word in capitals, such as ML, is rather the second."""
    import pint

    found, unit = [], _by_case(unit) or unit
    for text in [unit, spelled_alike(unit)][:: -1 if unit[1:].isupper() and unit.isupper() else 1]:
        if (len(text) > 1 or text in _LONE_UNITS) and text.lower() not in _NO_UNITS:
            text = re.sub(r"(?<=[^\W\d])([23])\b", r"**\1", text.replace("°c", "°C"))
            try:
                found.append(_registry().Unit(text.replace("°f", "°F")))
            except (pint.PintError, ValueError, TypeError, AssertionError):
                continue
    return found


@cache
def _registry() -> Any:
    import pint  # it is slow to load, and most tables have one unit in a column

    return pint.UnitRegistry()


class Written:
    """The parts of a column's distinct texts."""

    def __init__(self, cells: Distinct, conventions: Conventions) -> None:
        texts = cells.texts.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
        texts = texts.str.replace(r"(\d[.,])-+( \D+)?$", r"\g<1>00\2", regex=True)  # no cents
        parts = _parts(texts.str.replace("’", "'"))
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
        unit, letters = infer_units(name, tally, bool(self.currencies), self.shown is not None)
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
        own = ["", spelled_alike(parser.unit or "%")]
        is_bare = _mask(self.suffixes.map(spelled_alike).isin(own)) & (self.limits == "")
        found = np.where(is_bare, self.signs * self.by_mark[self.mark(parser) or "."], np.nan)
        return np.where(self.is_text, found, self.cells.given)

    def values(self, parser: Parser) -> tuple[Floats, np.ndarray]:
        """And a remark on each."""
        which, kinds = pd.factorize(self.suffixes)
        priced, stated = bool(self.currencies) or is_money(parser.unit), self.conventions.unit
        each = [
            unit_meaning(own or (parser.unit and stated) or "", parser, priced) for own in kinds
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


def _parts(texts: pd.Series) -> dict[str, pd.Series]:
    if not HAS_ARROW:
        return dict(texts.str.extract(_PARTS, re.ASCII).fillna("").items())
    matches = pc.extract_regex(pa.array(texts), _PARTS)
    return {
        name: pd.Series(pd.arrays.ArrowStringArray(pc.struct_field(matches, name).fill_null("")))
        for name in re.findall(r"\?P<(\w+)>", _PARTS)
    }


def guessed(cells: Distinct, conventions: Conventions) -> Floats:
    """Of each distinct text, in silence."""
    return (own := Written(cells, conventions)).values(own.parser())[0]


def is_money(unit: str | None) -> bool:
    return bool(unit and re.fullmatch(_CURRENCY, unit))


def plain_numbers(values: pd.Series) -> Floats | None:
    """The fast path, for text that is nothing but plain numbers and blanks."""
    if not HAS_ARROW:
        texts = values.to_numpy(object, na_value="")
        is_plain = all(isinstance(text, str) and _PLAIN.fullmatch(text) for text in texts)
        return np.array([text or "nan" for text in texts], float) if is_plain else None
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
    if not HAS_ARROW:
        return np.array(plain.fillna("nan").tolist(), float)
    return np.array(pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
