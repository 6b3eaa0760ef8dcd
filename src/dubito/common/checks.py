"""Check arguments, with errors that name the argument, its value and what is allowed."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


def is_number(value: object) -> bool:
    """Return whether the value is a finite real number. A bool does not count as one."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def positive(name: str, value: object) -> None:
    """Require a finite number above 0."""
    if not (is_number(value) and float(value) > 0):  # type: ignore[arg-type]
        raise ValueError(f"{name} must be a positive number, not {value!r}.")


def fraction(name: str, value: object) -> None:
    """Require a number strictly between 0 and 1."""
    if not (is_number(value) and 0 < float(value) < 1):  # type: ignore[arg-type]
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.9, not {value!r}.")


def whole(name: str, value: object, least: int = 1) -> None:
    """Require an integer of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def ends(owner: str, low: Any, high: Any, finite: bool = False) -> None:
    """Require the bounds of an interval to be in order. Unless `finite`, None means no bound."""
    given = [end for end in (low, high) if finite or end is not None]
    if not all(map(is_number, given)) or (len(given) == 2 and low >= high):
        raise ValueError(
            f"{owner} ends must be numbers{' or None' * (not finite)}, the lower one first, "
            f"not {low!r} and {high!r}."
        )


def slope(value: object) -> None:
    """Require a leaky ReLU's negative slope to lie in [0, 1)."""
    if not (is_number(value) and 0 <= float(value) < 1):  # type: ignore[arg-type]
        raise ValueError(f"negative_slope must be at least 0 and below 1, not {value!r}.")


def flag(name: str, value: object) -> None:
    """Require True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def one_of(name: str, value: object, choices: Iterable[str], besides: str = "") -> None:
    """Require one of the `choices`. `besides` describes any other form that the caller accepts."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(
            f"Unknown {name} {value!r}.{did_you_mean(value, choices)} "
            f"Choose from {listing(choices, most=30)}{besides and f', or give {besides}'}."
        )


def did_you_mean(value: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice, or an empty string if none is close."""
    close = difflib.get_close_matches(str(value), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items, each cut to a readable length, and count the rest."""
    items = list(items)
    shown = [repr(item[:60]) if isinstance(item, str) else str(item) for item in items[:most]]
    return ", ".join(shown) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
