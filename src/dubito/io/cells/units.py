"""What the letters after a column's numbers are: units, multipliers, compass points or flags."""

import math
import re
from functools import cache
from itertools import product
from typing import Any

import pandas as pd

from dubito.common.arrays import Floats
from dubito.io.cells.parser import Parser

_MULTIPLIERS = {"k": 1e3, "thousand": 1e3} | dict.fromkeys(["m", "mn", "mm", "mio", "million"], 1e6)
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


def infer(name: str, tally: pd.Series, is_money: bool, has_fractions: bool) -> tuple[Any, Any]:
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
    return suffix in ("K", "M", "B", "S", "W") or (
        spelled_alike(suffix) in _MULTIPLIERS.keys() - {"m", "mm", "t", "b"}
    )


def meaning(suffix: str, parser: Parser, is_money: bool) -> tuple[float, float, str] | None:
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
        raise ValueError(mismatch(name, given, wanted))
    return values * rule[0] + rule[1]


def mismatch(name: str, given: str, wanted: str) -> str:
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
