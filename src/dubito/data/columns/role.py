"""Columns that say how a row was measured, and are not inputs."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Mask
from dubito.data.columns.base import Ignored
from dubito.io.cells.interpret import NUMBERS, infer, to_numbers
from dubito.io.cells.labels import FALSE, NEW_LABEL, NO_LABEL, TRUE, match_labels, to_labels
from dubito.io.cells.numerals import converted
from dubito.io.cells.parser import Parser, name_rows

NEEDED = ("exposure", "trials")  # A prediction needs these roles too.
_HAPPENED = TRUE | {"dead", "died", "death", "deceased", "event", "failed", "failure", "observed"}
_NOT_YET = FALSE | {"alive", "living", "survived", "censored", "no event"}
_OPPOSITE = re.compile("(?i)censor|alive|surviv")
_LEAST_EXPOSURE = 1e-30  # This stands for 0, which has no logarithm.


@dataclass(frozen=True)
class Role(Ignored):
    """A column of event indicators, upper ends, errors, exposures, trials or weights."""

    role: str
    place: int = 0  # The position of its target, if each target has such a column.
    usual: float = 1.0  # A typical value, to which exposure is relative.
    labels: tuple[str, ...] = ()  # An event column's labels. The first `events` mean an event.
    events: int = 0
    into: str | None = None  # Its target's unit, if it must be converted to that.
    sets_noise: bool = False  # True if it is a weight that acts as a precision.
    parser: Parser = field(default=NUMBERS, kw_only=True, repr=False)

    @classmethod
    def fit(
        cls,
        name: str,
        values: pd.Series,
        role: str,
        place: int,
        value: str | None,
        into: str | None = None,
    ) -> "Role":
        """Fit the column. `value` is the label that means an event, if the user has named one."""
        column = cls(
            name, len(values), int(values.isna().sum()), f"its role is {role}", role, place
        )
        if role == "event":
            return replace(column, parser=Parser())._with_coding(values, value)
        parsed, parser = infer(values, name, "number")
        column = replace(column, parser=parser, into=into if role in ("upper", "error") else None)
        numbers = column._numbers(pd.Series(parsed.values.to_numpy()))
        usable = numbers[np.isfinite(numbers) & (numbers >= 0)]
        if role == "upper" or not usable.any():
            return column
        typical = usable.mean() if role in NEEDED else np.median(usable)
        return replace(column, usual=float(np.ceil(typical) if role == "trials" else typical))

    @property
    def optional(self) -> bool:
        return self.role not in NEEDED

    def typical(self, count: int) -> pd.Series:
        return pd.Series(np.full(count, self.usual))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"kind": self.role}

    def read(self, values: pd.Series, needed: Mask) -> Floats:
        """Return the column's values for the likelihood. Only the `needed` rows are checked."""
        if self.role == "upper":
            return self._numbers(values)
        numbers = self._happened(values) if self.role == "event" else self._numbers(values)
        if (wrong := self.is_wrong(numbers) & needed).any():
            rule = {
                "event": f"one of {checks.listing(self.labels)}",
                "trials": "a whole number, 0 or more",
            }.get(self.role, "a number, 0 or more")
            shown = to_labels(values).fillna("").to_numpy()
            raise ValueError(
                f"The {self.role} column {self.name!r} has {name_rows(wrong, None, shown)}, but "
                f"each row needs {rule}. Correct or remove those rows."
            )
        return self.field(np.where(needed, numbers, self.usual))

    def log_weights(self, values: pd.Series) -> Floats:
        """Return the log weights, (1, rows), with NaN where a row has no positive weight."""
        numbers = self._numbers(values)
        return np.log(np.where(numbers > 0, numbers, np.nan))[None]

    def _numbers(self, values: pd.Series) -> Floats:
        """Return the values in the target's unit. An error is a difference, so has no offset."""
        numbers = to_numbers(values, self.name, self.parser, finite=self.role != "upper")
        both = converted(self.name, np.append(numbers, 0.0), self.parser.unit, self.into)
        return both[:-1] - both[-1] * (self.role == "error")  # type: ignore[no-any-return]

    def field(self, numbers: Floats) -> Floats:
        """Return the values for the likelihood, with exposure relative to the usual one."""
        is_exposure = self.role == "exposure"
        return np.maximum(numbers / self.usual, _LEAST_EXPOSURE) if is_exposure else numbers

    def is_wrong(self, numbers: Floats) -> Mask:
        return ~(numbers >= 0) | ((numbers % 1 != 0) & (self.role == "trials"))

    def _happened(self, values: pd.Series) -> Floats:
        """Return 1 for an event, 0 for a censored row, and NaN for an unknown label."""
        rows, labels = pd.factorize(to_labels(values))
        codes = np.array([*match_labels(labels, self.labels), NO_LABEL])
        indicators = np.where(codes < 0, np.nan, codes < self.events)
        if all(label.lower() in _HAPPENED for label in self.labels[: self.events]):
            # Plain words need not occur in training.
            for index in np.flatnonzero(codes == NEW_LABEL):
                word = labels[index].lower()
                indicators[index] = word in _HAPPENED if word in _HAPPENED | _NOT_YET else np.nan
        return indicators[rows]

    def _with_coding(self, values: pd.Series, value: str | None) -> "Role":
        """Return the column with the labels that mean an event, and say how it was read."""
        counts = to_labels(values).value_counts()
        counts = counts[[match_labels([label], []) != [NO_LABEL] for label in counts.index]]
        words = counts.index.str.lower()
        if value is not None:
            happened = np.array([match_labels([value], counts.index)[0]]) == np.arange(len(counts))
        elif words.isin(_HAPPENED | _NOT_YET).all():
            happened = words.isin(_HAPPENED)
        else:
            example = f"{self.name}={max(counts.index)}"
            raise ValueError(
                f"Which value of {self.name!r} means that the event happened? It has "
                f"{_counted(counts)}. Say so after the name, as in --event {example} or "
                f"roles={{'event': {example!r}}}."
            )
        if not happened.any():
            raise ValueError(
                f"The table has no events: {self.name!r} has {_counted(counts) or 'no values'}, so "
                "nothing shows when they happen. Check the column or, if one of those values means "
                f"an event, name it as {self.name}=VALUE."
            )
        said = (
            f"In {self.name!r}, {_counted(counts[happened])} means that the event happened, and "
            f"{_counted(counts[~happened]) or 'no row'} that it had not yet (censored)."
        )
        if value is None and _OPPOSITE.search(self.name) and words.isin(TRUE).any():
            notes.warn(f"{said} If it is the other way round, say {self.name}=VALUE.")
        else:
            notes.warn(said, notes.Coding)
        labels = (*counts.index[happened], *counts.index[~happened])
        return replace(self, labels=labels, events=int(happened.sum()))


def _counted(counts: pd.Series) -> str:
    shown = [f"{label[:40]!r} ({checks.counted(n, 'row')})" for label, n in counts[:6].items()]
    return ", ".join(shown) + f" and {len(counts) - 6:,} more values" * (len(counts) > 6)
