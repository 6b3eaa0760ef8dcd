"""This module holds and validates the settings for reading a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dubito.common import checks

KINDS = ("number", "category", "date", "text")


@dataclass(frozen=True)
class ReadOptions:
    """These settings say how to read a file. A setting of None is inferred from its content.

    `read_table` documents all but the last two, which only the commands set.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    column_kinds: Mapping[str, str] = field(default_factory=dict)
    all_rows: bool = False
    names: Sequence[str] = ()  # The header row is recognised by these column names.
    keep_empty_records: bool = False  # Keep rows of bare separators between other rows.

    def __post_init__(self) -> None:
        sep = {"\\t": "\t", "tab": "\t", "space": " "}.get(self.sep or "", self.sep)
        object.__setattr__(self, "sep", sep)
        if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
            raise ValueError(f"The separator must be one character, tab or space, not {sep!r}.")
        if self.decimal is not None:
            checks.one_of("decimal mark", self.decimal, [".", ","])
        if self.date_order is not None:
            checks.one_of("date order", self.date_order, ["dmy", "mdy", "ymd"])
        if self.header_row is not None:
            checks.whole("The header row", self.header_row, least=0)
        check_kinds(self.column_kinds)


def check_kinds(kinds: object) -> None:
    """Raise an error unless `kinds` maps each column name to one of `KINDS`."""
    if not isinstance(kinds, Mapping):
        raise ValueError(f"column_kinds must map column names to kinds, not be {kinds!r}.")
    for kind in kinds.values():
        checks.one_of("column kind", kind, KINDS)
