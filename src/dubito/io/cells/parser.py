"""What a column's training cells showed, by which all its later cells are read."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd

from dubito.common.specs import Spec, tupled

RECORD = "dubito"  # the key in a frame's attrs. It holds text, since pandas copies and saves those
SEVERAL_ZONES = "several"


@dataclass(frozen=True)
class Parser(Spec):
    kind: str = "category"
    missing: tuple[str, ...] = ()  # the user's codes
    words: bool = False  # whether some cells could not be read
    # Of numbers:
    decimal: str | None = None
    grouped: bool = False  # whether thousands were set apart
    apart: bool = False  # whether that mark held though the file as a whole did not show it
    unit: str | None = None
    letters: str | None = None  # others than units: "multipliers", "compass", "flags" or "none"
    clock: str | None = None  # if they are durations, whether 45:00 is "h:m" or "m:s"; or "h:m?"
    least: float | None = None  # what "not detected" lies below
    # Of dates:
    order: str | None = None
    year: float | None = None  # that they lay around
    zone: str | None = None  # of times that name none
    epoch: str | None = None  # what a bare number counts


def record(frame: pd.DataFrame, parsers: Mapping[str, Parser]) -> None:
    """Leave them with a frame that they have read, for a fit to take over."""
    found, plain = {}, Parser().arguments()
    for name, own in parsers.items():
        changed = {key: value for key, value in own.arguments().items() if value != plain[key]}
        found[name] = changed, _ends(frame[name]) if own.unit else None
    frame.attrs[RECORD] = json.dumps(found)


def recorded(values: pd.Series, name: str) -> tuple[Parser | None, bool]:
    """The parser that read those values, and whether they seem to be in its unit still."""
    each = _loaded(text) if isinstance(text := values.attrs.get(RECORD), str) else {}
    if not (found := each.get(name) or each.get(name.casefold())):
        return None, False
    parser, ends = Parser(**{key: tupled(value) for key, value in found[0].items()}), found[1]
    if ends and not ends[0] <= (own := _ends(values))[0] <= own[1] <= ends[1]:
        return Parser(parser.kind, parser.missing), False  # they have been converted since
    return parser, bool(ends) and ends == own


def has_units(frame: pd.DataFrame) -> bool:
    return '"unit":' in str(frame.attrs.get(RECORD))


@lru_cache(maxsize=2)
def _loaded(text: str) -> Any:
    found = json.loads(text)
    return {name.casefold(): own for name, own in found.items()} | found


def _ends(values: pd.Series) -> list[float]:
    numbers = pd.to_numeric(values, errors="coerce")
    return [float(numbers.min()), float(numbers.max())]
