"""Parse numbers as people write them, such as 1.234,5, $1,234.50, 12% and (40), and their units."""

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
_ANCHOR = r"[-=:] ?[^\W\d].*|\([^\W\d].{3,}\)"  # This is the label in "10 - Certainly".
_FLAG = rf"[*#†‡§]+|[(\[]\w{{1,3}}\.?[)\]]|(?:±|\+/-).*|{_ANCHOR}"
_UNIT = r"[°μΩa-zA-Zł㎡][a-zA-Zčłμ]{0,9}[23]?(?:/[a-zA-Z0-9μ]{1,6})*\.?"
_PARTS = (
    rf"^(?P<about>[~≈*]|ca\.|approx\.?)? ?(?P<limit>[<>]=?|[≤≥])? ?(?P<open>\()?(?P<sign>[-+])? ?"
    rf"(?P<currency>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.])?(?:[eE][-+]?\d+)?)(?P<after>-)?\)? ?(?P<plus>\+)? ?"
    rf"(?P<unit>[%‰]|{_CURRENCY}|{_UNIT})?(?P<more>\+)? ?(?P<last>{_CURRENCY})?\)?"
    rf" ?(?P<flag>{_FLAG})?$"
)
# This rough pattern is enough to tell a header from a row of data.
NUMBER_LIKE = re.compile(
    rf"[-+−(<>≤≥~ ]*{_CURRENCY}?[-+( ]*[.,]?\d[\d.,'’ ]*(?:[eE][-+]?\d+)?[-–)% €$£*#+]*"
)
_PLAIN = re.compile(r"(?ai)(?:[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))?")
_INFINITY = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity", "∞"))
_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "Fr.": "CHF", "SFr.": "CHF"}
_LONGEST_WHOLE = 15  # A float holds this many digits exactly.


_MULTIPLIERS |= {"b": 1e9, "bn": 1e9, "mrd": 1e9, "billion": 1e9, "t": 1e12, "trillion": 1e12}
_COMPASS = {"n": 1.0, "e": 1.0, "s": -1.0, "w": -1.0}
_SIXTIETHS = r"([0-5]?\d(?:[.,]\d+)?)"
_ANGLE = rf"(?<![\d.,])(\d{{1,3}})° ?{_SIXTIETHS}['′] ?(?:{_SIXTIETHS}(?:[\"”]|''|′′) ?)?"
_COORDINATE_NAME = re.compile(r"(?i)(^|[\W_])(lat|lon|lng|long)($|[\W_]|itude)")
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
    """Return a unit's canonical spelling, so that hrs, hour and h compare equal."""
    if cased := _by_case(unit):
        return cased
    unit = unit.casefold().rstrip(".").replace(" ", "").replace("²", "2").replace("³", "3")
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    return _SPELLINGS.get(unit, unit)


def infer_units(
    name: str, tally: pd.Series, is_money: bool, has_fractions: bool
) -> tuple[Any, Any]:
    """Return a parser's `unit` and `letters`, from the number of rows that have each suffix."""
    tally = tally[tally > 0].sort_values(ascending=False, kind="stable")
    written = [suffix for suffix in tally.index if suffix]
    kinds = {spelled_alike(suffix) for suffix in tally.index}
    if not (others := kinds - {""}):
        return None, "none"
    # With no currency, 300 K alone is a temperature, and m alone is metres.
    is_plain = len(kinds) > 1 and "m" not in written and not others <= {"m", "mm", "t", "b"}
    if others <= _MULTIPLIERS.keys() and (is_money or is_plain):
        return None, "multipliers"
    points = {suffix.lstrip("°") for suffix in others}
    if points <= _COMPASS.keys() and (
        points in ({"n", "s"}, {"e", "w"}) or points != others or _COORDINATE_NAME.search(name)
    ):
        return None, "compass"
    if tally.index[0] or (others - {spelled_alike(written[0])} and are_alike(written)):
        return written[0], None
    return None, "flags" if has_fractions and all(
        len(suffix) == 1 for suffix in written
    ) else "none"


def are_alike(units: list[str]) -> bool:
    """Return whether all the units can be converted to one another."""
    return all(_rule(unit, units[0]) for unit in units)


def may_be_no_unit(suffix: str) -> bool:
    """Return whether a suffix may be a multiplier or a compass point, which changes the value."""
    multipliers = _MULTIPLIERS.keys() - {"m", "mm", "t", "b"}
    return suffix in ("K", "M", "B", "S", "W") or spelled_alike(suffix) in multipliers


def unit_meaning(suffix: str, parser: Parser, is_money: bool) -> tuple[float, float, str] | None:
    """Return the factor and shift that a suffix implies, and a remark; or None if it is unknown."""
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
    """Convert values from the `given` unit to the `wanted` one, if both are known."""
    if not (given and wanted) or (rule := _rule(given, wanted)) == (1, 0):
        return values
    if rule is None:
        raise ValueError(unit_mismatch(name, given, wanted))
    return values * rule[0] + rule[1]


def unit_mismatch(name: str, given: str, wanted: str) -> str:
    """Return the message for a column whose unit cannot be converted to that of training."""
    return (
        f"Column {name!r} is in {given!r}, and the model learned it in {wanted!r}. "
        "Convert the values, and write that unit or none."
    )


@cache
def _rule(given: str, wanted: str) -> tuple[float, float] | None:
    """Return the factor and shift that convert between two units, or None if there are none."""
    if spelled_alike(given) == spelled_alike(wanted):
        return 1.0, 0.0
    for ours, theirs in product(_known(given), _known(wanted)):
        # Pint counts bits and radians as 1. But a bit is no cycle, and a cycle has 2π radians.
        left = dict((1 * _registry().get_root_units(ours / theirs)[1]).unit_items())
        cycles = math.tau ** -left.pop("radian", 0)
        if not left:
            zero, far = (cycles * _registry().convert(x, ours, theirs) for x in (0.0, 1e6))
            return float(f"{(far - zero) / 1e6:.14g}"), float(f"{zero:.14g}")
    return None


def _known(unit: str) -> list[Any]:
    """Return the Pint units that a text may mean, as written or in lower case, likeliest first.

    For a word in capitals, such as ML, lower case is the likelier.
    """
    import pint

    units, unit = [], _by_case(unit) or unit
    for text in [unit, spelled_alike(unit)][:: -1 if unit[1:].isupper() and unit.isupper() else 1]:
        if (len(text) > 1 or text in _LONE_UNITS) and text.lower() not in _NO_UNITS:
            text = re.sub(r"(?<=[^\W\d])([23])\b", r"**\1", text.replace("°c", "°C"))
            try:
                units.append(_registry().Unit(text.replace("°f", "°F")))
            except (pint.PintError, ValueError, TypeError, AssertionError):
                continue
    return units


@cache
def _registry() -> Any:
    import pint  # It is slow to load, and most columns have only one unit.

    return pint.UnitRegistry()


class Written:
    """This splits each of a column's distinct texts into sign, digits, currency, suffix and so on.

    `by_mark` holds the values under each decimal mark, `ambiguous` says where those differ, and
    `shown` is the mark that the unambiguous cells favour. `limits` holds censoring signs. `flagged`
    marks texts such as ~5 or 5*, and `anchored` marks labelled points such as "10 - Certainly".
    """

    def __init__(self, cells: Distinct, conventions: Conventions) -> None:
        texts = cells.texts.str.normalize("NFKC").str.replace("[−–]", "-", regex=True)
        texts = texts.str.replace(r"(\d[.,])-+( \D+)?$", r"\g<1>00\2", regex=True)  # 5,- is 5,00.
        texts = texts.str.replace("’", "'")
        parts = _parts(_in_decimal_degrees(texts, conventions))
        self.cells, self.conventions, self.digits = cells, conventions, parts["digits"]
        signs = parts["open"] + parts["sign"] + parts["inner"] + parts["after"]
        limits = parts["limit"] + parts["plus"] + parts["more"]
        self.limits = limits.replace({"≤": "<=", "≥": ">=", "+": ">="}).to_numpy(str)
        self.signs = np.where(_mask(signs.str.contains("[-(]")), -1, 1)
        self.signs = np.where(np.isin(self.limits, SIDES), self.signs, np.nan)
        self.by_mark = {mark: _with_mark(self.digits, mark) for mark in ".,"}
        self.is_text = np.isnan(cells.given)
        points, commas = (~np.isnan(item) & self.is_text for item in self.by_mark.values())
        self.ambiguous = points & commas & (self.by_mark["."] != self.by_mark[","])
        counts = cells.count(points & ~commas), cells.count(commas & ~points)
        self.shown = ".,"[counts[0] < counts[1]] if any(counts) else None
        priced = parts["unit"].str.fullmatch(_CURRENCY)
        symbols = pd.concat([parts["currency"], parts["last"], parts["unit"][priced]])
        self.currencies = sorted({_SYMBOLS.get(item, item) for item in symbols.unique()} - {""})
        self.suffixes = parts["unit"].mask(priced, "").where(points | commas, "")
        self.flagged = _mask(parts["about"] + parts["flag"] != "")
        self.anchored = _mask(parts["flag"].str.fullmatch(f"(?:{_ANCHOR})"))

    def parser(self, name: str = "") -> Parser:
        """Return the parser that these cells alone suggest."""
        mark = self.mark(Parser())
        tally = pd.Series(self.cells.counts * _mask(self.digits != "")).groupby(self.suffixes).sum()
        unit, letters = infer_units(name, tally, bool(self.currencies), self.shown is not None)
        unit = unit or "".join(self.currencies[:1]) or self.conventions.unit
        has = {
            sign: self.digits[self.is_text].str.contains(sign, regex=False).any() for sign in ".,"
        }
        decimal, grouped = mark if any(has.values()) else None, has[",."[mark == ","]]
        given = self.conventions
        apart = bool(decimal) and not (given.is_evident and given.likely_decimal == decimal)
        return Parser("number", (), False, decimal, bool(grouped), apart, unit, letters)

    def mark(self, parser: Parser) -> str | None:
        """Return the decimal mark, or None if nothing settles it.

        The user's setting and the file's evidence come first. The training data settle only the
        marks that occurred in them.
        """
        given, trained = self.conventions, parser.decimal
        is_evident = given.is_evident and not parser.apart
        if settled := given.decimal or self.shown or (is_evident and given.likely_decimal):
            return settled
        is_met = trained and (
            parser.grouped or self.digits[self.ambiguous].str.contains(trained, regex=False).all()
        )
        return trained if is_met else given.likely_decimal

    def bare(self, parser: Parser) -> Floats:
        """Return the values of uncensored cells with no suffix but the unit, and else NaN."""
        units = ["", spelled_alike(parser.unit or "%")]
        is_bare = _mask(self.suffixes.map(spelled_alike).isin(units)) & (self.limits == "")
        values = np.where(is_bare, self.signs * self.by_mark[self.mark(parser) or "."], np.nan)
        return np.where(self.is_text, values, self.cells.given)

    def values(self, parser: Parser) -> tuple[Floats, np.ndarray]:
        """Return each text's value in the parser's unit, and a remark on how it was read."""
        which, kinds = pd.factorize(self.suffixes)
        priced, stated = bool(self.currencies) or is_money(parser.unit), self.conventions.unit
        meanings = [
            unit_meaning(item or (parser.unit and stated) or "", parser, priced) for item in kinds
        ]
        factors, shifts, remarks = (
            np.array(part)[which]
            for part in zip(*(item or (np.nan, 0, "") for item in meanings), strict=True)
        )
        values = self.signs * self.by_mark[self.mark(parser) or "."] * factors + shifts
        infinite = self.cells.among(_INFINITY)
        values[infinite] = np.where(self.cells.matching("[-−–].*"), -np.inf, np.inf)[infinite]
        dropped = np.where(self.flagged, "the mark beside a number was dropped", remarks)
        return np.where(self.is_text, values, self.cells.given), dropped


def _in_decimal_degrees(texts: pd.Series, conventions: Conventions) -> pd.Series:
    """Rewrite angles such as 20°25'30"S, which then reads 20.4250000°S. Other texts are kept."""
    if not texts.str.contains("°").any():  # A replacement by a function is slow.
        return texts
    mark = conventions.decimal or conventions.likely_decimal or "."

    def rewritten(angle: re.Match[str]) -> str:
        degrees, minutes, seconds = (float(part.replace(",", ".")) for part in angle.groups("0"))
        return f"{degrees + minutes / 60 + seconds / 3600:.7f}°".replace(".", mark)

    return texts.str.replace(_ANGLE, rewritten, regex=True)


def _parts(texts: pd.Series) -> dict[str, pd.Series]:
    """Return the named groups of `_PARTS` for each text, with "" for those that are absent."""
    if not HAS_ARROW:
        return dict(texts.str.extract(_PARTS, re.ASCII).fillna("").items())
    matches = pc.extract_regex(pa.array(texts), _PARTS)
    return {
        name: pd.Series(pd.arrays.ArrowStringArray(pc.struct_field(matches, name).fill_null("")))
        for name in re.findall(r"\?P<(\w+)>", _PARTS)
    }


def guessed(cells: Distinct, conventions: Conventions) -> Floats:
    """Return each distinct text's value by an inferred parser, without issuing any notes."""
    return (written := Written(cells, conventions)).values(written.parser())[0]


def is_money(unit: str | None) -> bool:
    """Return whether the unit is a currency."""
    return bool(unit and re.fullmatch(_CURRENCY, unit))


def plain_numbers(values: pd.Series) -> Floats | None:
    """Convert text that is nothing but plain numbers and blanks quickly, or else return None."""
    if not HAS_ARROW:
        texts = values.to_numpy(object, na_value="")
        is_plain = all(isinstance(text, str) and _PLAIN.fullmatch(text) for text in texts)
        return np.array([text or "nan" for text in texts], float) if is_plain else None
    try:
        array = pa.array(values, pa.large_string(), from_pandas=True)
        array[:50].filter(pc.not_equal(array[:50], "")).cast(pa.float64())  # Most text fails here.
        try:
            floats = array.cast(pa.float64())
        except pa.ArrowInvalid:
            floats = pc.if_else(pc.equal(array, ""), None, array).cast(pa.float64())
        return floats.to_numpy(zero_copy_only=False)
    except (pa.ArrowException, TypeError):
        return None


def are_codes(texts: pd.Series) -> bool:
    """Return whether the texts are integers that would lose leading zeros or digits as floats."""
    texts = pd.Series(texts.unique())
    pattern = rf"0\d+|\d{{{_LONGEST_WHOLE + 1},}}"
    return bool(texts.str.fullmatch(pattern).any()) and not texts.str.contains(r"\d[.,]\d").any()


def evident_mark(text: str) -> str | None:
    """Return the decimal mark if this number alone shows it, and otherwise None."""
    match = re.search(
        r"(?:\d{4}|(?<![\d.,])0?|\d[.,]\d{3})([.,])\d+\D*$|([.,])(?:\d\d?|\d{4,})\D*$", text
    )
    mark = match and (match[1] or match[2])
    return mark if mark and text.count(mark) == 1 else None


def _mask(flags: pd.Series) -> Mask:
    return flags.to_numpy(bool)


def _with_mark(digits: pd.Series, mark: str) -> Floats:
    """Return the values if `mark` is the decimal mark, with NaN where it cannot be."""
    group = "[,' ]" if mark == "." else "[.' ]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+" + r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == ".")
    fits = digits.str.fullmatch(rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE].*)?")
    plain = digits.where(fits).str.replace(group, "", regex=True).str.replace(mark, ".")
    if not HAS_ARROW:
        return np.array(plain.fillna("nan").tolist(), float)
    return np.array(pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
