"""Categories and booleans."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.io.cells.parser import ALWAYS_MISSING, MISSING, Conventions, Distinct, distinct_texts

TRUE = frozenset({"true", "t", "yes", "y", "on", "1"})
FALSE = frozenset({"false", "f", "no", "n", "off", "0"})
NO_LABEL, NEW_LABEL = -1, -2
_LONG_DECIMAL = re.compile(r"-?(?=[0-9.]{9})[0-9]+\.[0-9]*[1-9](e-?[0-9]+)?")


def to_labels(values: pd.Series) -> pd.Series:
    """Each row's text, or None where there is none."""
    codes, texts = distinct_texts(values)
    return pd.Series(np.array([text or None for text in texts], object)[codes], dtype=object)


def match_labels(labels: Iterable[str], known: Iterable[str]) -> list[int]:
    """Each label's position among the known ones, or else NO_LABEL or NEW_LABEL.

    Where the known ones are a pair of booleans, any spelling of those matches.
    """
    exact = {label: code for code, label in enumerate(known)}
    loose = {loosely(label): code for label, code in reversed(exact.items())}

    if set(loose) <= TRUE | FALSE and len(loose) > 1:
        for side in (TRUE, FALSE):
            loose |= {word: code for own, code in loose.items() if own in side for word in side}

    def match(label: str) -> int:
        if label in exact:
            return exact[label]
        absent = label == "NA" or label.lower() in ALWAYS_MISSING
        return loose.get(loosely(label), NO_LABEL if absent else NEW_LABEL)

    return list(map(match, labels))


def loosely(label: str) -> str:
    """Forget letter case, the zeros that a spreadsheet drops, and the digits that float32 adds."""
    if _LONG_DECIMAL.fullmatch(label):
        with np.errstate(over="ignore"):
            label = repr(float(str(np.float32(label))))
    label = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
    return (label.lstrip("0") or "0") if label.isdigit() else label


def digest(label: str, seeds: tuple[int, ...]) -> int:
    """Return 64 bits from two runs of MurmurHash3, which ONNX Runtime can compute too."""
    from sklearn.utils import murmurhash3_32  # slow to import, and most models do not need it

    high, low = murmurhash3_32(label, seeds[0]), murmurhash3_32(label, seeds[1], positive=True)
    return int(high * 2**32 + low)


def are_booleans(cells: Distinct) -> bool:
    """Both sides must occur, or a lone F or N could be anything; whole words settle it too."""
    true, false = cells.among(TRUE), cells.among(FALSE)
    if not np.all(true | false | cells.among(ALWAYS_MISSING | {"na"})):
        return False
    if cells.among(frozenset({"true", "false", "yes"})).any():
        return True
    words = set(cells.texts[true | false].str.lower())
    return words in ({"t", "f"}, {"y", "n"}, {"on", "off"})


def as_booleans(cells: Distinct) -> pd.Series:
    """True and false become a boolean column. Other pairs keep their most common spelling."""
    labels = np.full(len(cells.texts), None, object)
    for side in (cells.among(TRUE), cells.among(FALSE)):
        if side.any():
            labels[side] = cells.texts[side].iloc[int(cells.counts[side].argmax())]
    if {label.lower() for label in labels if label} <= {"true", "false"}:
        flags = np.where(cells.among(MISSING), None, cells.among(TRUE))  # type: ignore[call-overload]
        return pd.Series(flags[cells.codes], dtype="boolean")
    return _categorical(labels, cells)


def as_categories(
    name: str, cells: Distinct, conventions: Conventions, verbatim: bool
) -> pd.Series:
    """With `verbatim`, only blanks are missing and no spellings are merged."""
    labels = cells.texts.to_numpy(object, copy=True)
    missing = labels == "" if verbatim else cells.among(ALWAYS_MISSING)
    if not verbatim and conventions.na_is_missing and not _are_short_codes(labels[~missing]):
        missing = missing | (labels == "NA")
    labels[missing] = None
    if not verbatim and (merged := _spelling_variants(labels, cells.counts)):
        labels = np.array([merged.get(label, label) for label in labels], object)
        notes.note(
            f"Column {name!r}: read {checks.listing(merged, 3)} as "
            f"{checks.listing(merged.values(), 3)}. To keep them apart, use --category."
        )
    return _categorical(labels, cells)


def _categorical(labels: np.ndarray, cells: Distinct) -> pd.Series:
    return pd.Series(pd.Categorical(labels).take(cells.codes))


def _are_short_codes(labels: np.ndarray) -> bool:
    """Beside EU, APAC or DE, the text NA is North America or Namibia."""
    others = [label for label in labels[:1000] if label != "NA"]
    return (
        any(len(label) == 2 for label in others)
        and all(len(label) <= 5 for label in others)
        and sum(label.isupper() for label in others) > len(others) / 2
    )


def _spelling_variants(labels: np.ndarray, counts: np.ndarray) -> dict[str, str]:
    """Map rarer spellings of a word to its most common one.

    In short codes, case can be the meaning (the genotypes AA, Aa and aa), so there only a lone
    exception is taken for a slip.
    """
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    if len(labels) <= 1000:
        for label, count in zip(labels, counts, strict=True):
            if label and not label[0].isdigit():
                groups[unicodedata.normalize("NFKC", label).casefold().rstrip(".")][label] += count
    merged: dict[str, str] = {}
    for spellings in groups.values():
        if all(s.islower() or s.isupper() or s in (s.title(), s.capitalize()) for s in spellings):
            usual, count = spellings.most_common(1)[0]
            if len(usual) <= 2 and not (count > 1 and spellings.total() == count + 1):
                continue
            merged |= {spelling: usual for spelling in spellings if spelling != usual}
    return merged
