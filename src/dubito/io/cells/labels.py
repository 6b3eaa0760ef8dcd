"""Parse categories and booleans, and match labels to those seen in training."""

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
    """Return each row's normalised text, or None where it is missing."""
    codes, texts = distinct_texts(values)
    return pd.Series(np.array([text or None for text in texts], object)[codes], dtype=object)


def match_labels(labels: Iterable[str], known: Iterable[str]) -> list[int]:
    """Return each label's index among the known ones, NO_LABEL if missing or NEW_LABEL if unseen.

    If the known labels are a pair of booleans, any spelling of those matches.
    """
    exact = {label: code for code, label in enumerate(known)}
    loose = {loosely(label): code for label, code in reversed(exact.items())}

    if set(loose) <= TRUE | FALSE and len(loose) > 1:
        for side in (TRUE, FALSE):
            loose |= {word: code for label, code in loose.items() if label in side for word in side}

    def match(label: str) -> int:
        if label in exact:
            return exact[label]
        absent = label == "NA" or label.lower() in ALWAYS_MISSING
        return loose.get(loosely(label), NO_LABEL if absent else NEW_LABEL)

    return list(map(match, labels))


def loosely(label: str) -> str:
    """Normalise case, the zeros that spreadsheets drop and the digits that float32 adds."""
    if _LONG_DECIMAL.fullmatch(label):
        with np.errstate(over="ignore"):
            label = repr(float(str(np.float32(label))))
    label = unicodedata.normalize("NFKC", label).casefold().removesuffix(".0").rstrip(".")
    return (label.lstrip("0") or "0") if label.isdigit() else label


def digest(label: str, seeds: tuple[int, ...]) -> int:
    """Return a 64-bit hash from two runs of MurmurHash3, which ONNX Runtime can compute too."""
    from sklearn.utils import murmurhash3_32  # It is slow to import, and rarely needed.

    high, low = murmurhash3_32(label, seeds[0]), murmurhash3_32(label, seeds[1], positive=True)
    return int(high * 2**32 + low)


def are_booleans(cells: Distinct) -> bool:
    """Return whether a column holds only spellings of true and false, and missing values.

    A lone F or N could be anything, so both values must occur, unless true, false or yes does.
    """
    true, false = cells.among(TRUE), cells.among(FALSE)
    if not np.all(true | false | cells.among(ALWAYS_MISSING | {"na"})):
        return False
    if cells.among(frozenset({"true", "false", "yes"})).any():
        return True
    words = set(cells.texts[true | false].str.lower())
    return words in ({"t", "f"}, {"y", "n"}, {"on", "off"})


def as_booleans(cells: Distinct) -> pd.Series:
    """Return true and false as booleans, and other pairs as categories in their usual spelling."""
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
    """Return a categorical column, in which variant spellings of a label are merged.

    With `verbatim`, only blank cells are missing and no spellings are merged.
    """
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
    """Return whether the labels are codes such as EU or DE, among which NA is a place too."""
    others = [label for label in labels[:1000] if label != "NA"]
    return (
        any(len(label) == 2 for label in others)
        and all(len(label) <= 5 for label in others)
        and sum(label.isupper() for label in others) > len(others) / 2
    )


def _spelling_variants(labels: np.ndarray, counts: np.ndarray) -> dict[str, str]:
    """Map the rarer spellings of each word to its most common one.

    In short codes, case can carry the meaning (the genotypes AA, Aa and aa), so there only a single
    exception is taken for a typing error.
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
