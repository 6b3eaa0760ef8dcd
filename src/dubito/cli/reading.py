"""Read a command's table under the user's options."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dubito.cli.options import Reading
from dubito.common import checks
from dubito.io.cells.interpret import NUMBERS
from dubito.io.cells.parser import Distinct, Parser
from dubito.io.files import formats
from dubito.io.files.layout import RawTable
from dubito.io.frames import find_columns, match_columns
from dubito.io.options import KINDS, ReadOptions
from dubito.io.reader import as_written, typed

if TYPE_CHECKING:
    from dubito.prediction.fitted import Fitted


def _options(reading: Reading, names: Sequence[str]) -> ReadOptions:
    given: dict[str, Any] = {
        name: value for name, value in vars(reading).items() if name not in KINDS
    }
    given["missing"] = reading.missing or ()
    return ReadOptions(**given, names=names)


def names_in(fitted: "Fitted") -> list[str]:
    """Return the names of the model's inputs, which help the reader to find the header row."""
    return [column.name for column in fitted.schema.used if fitted.schema.named]


def role_kind(role: str) -> str:
    """Return the kind that a column with this role is read as."""
    return "category" if role in ("event", "group", "treatment") else "number"


class Table:
    """A table holds a file's cells as text, and converts columns on demand.

    A column that the command does not use is never converted, so it cannot cause an error.
    """

    def __init__(
        self, source: Path | RawTable, reading: Reading, names: Sequence[str] = ()
    ) -> None:
        """Read the file, whose header is expected to contain `names`."""
        kinds = {name: kind for kind in KINDS for name in getattr(reading, kind) or []}
        self.options, self.segments = _options(reading, names), list[str]()
        self.raw = formats.read_raw(source, self.options) if isinstance(source, Path) else source
        self.kinds = dict(zip(self.find(kinds), kinds.values(), strict=True))

    @classmethod
    def pieces(cls, path: Path, reading: Reading, names: Sequence[str]) -> Iterator["Table"]:
        """Return the file in chunks, so that it need not fit in memory."""
        options = replace(_options(reading, names), keep_empty_records=True)
        pieces = formats.read_pieces(path, options, formats.PIECE_BYTES)
        return (cls(raw, reading) for raw in pieces)

    def find(self, names: Iterable[str]) -> list[str]:
        """Return the table's spelling of each column name, or raise an error if one is absent."""
        return find_columns(self.raw.cells.columns, names)

    def echo(self) -> pd.DataFrame:
        """Return the cells as they were written, to repeat beside predictions."""
        return as_written(self.raw, self.options)

    def guessed(self, without: Iterable[str] = (), kinds: Mapping[str, str] = {}) -> pd.DataFrame:
        """Return the columns, each converted to the kind that was given or inferred."""
        names = self.raw.cells.columns.drop(self.find(without))
        options = replace(self.options, column_kinds={**self.kinds, **kinds})
        return typed(self.raw, options, list(names))

    def with_cells(self, values: Mapping[str, str], fitted: "Fitted") -> "Table":
        """Return a copy in which each of these inputs holds the given text in every row."""
        schema, changed = fitted.schema, copy.copy(self)
        inputs = [
            column.name
            for column in (*schema.used, *schema.parts[1:], *schema.roles)
            if column in schema.used or not column.optional
        ]
        cells = self.raw.cells.copy()
        for given, text in values.items():
            if not (name := match_columns(inputs, [given]).get(given)):
                checks.one_of("input", given, inputs)
            name = match_columns(cells.columns, [name or given]).get(name or given, name)
            cells[name] = pd.Series(text, cells.index, "string")
        changed.raw = self.raw._replace(cells=cells)
        return changed

    def has_limits(self, name: str) -> bool:
        """Return whether a column has cells that look censored, such as <5 or 90+."""
        return bool(Distinct(self.raw.cells[name]).texts.str.contains(r"^[<>≤≥]|\+$").any())

    def column(self, name: str) -> pd.Series:
        return self.guessed(self.raw.cells.columns.drop(self.find([name]))).iloc[:, 0]

    def listed(self, given: list[str] | None) -> list[str]:
        """Return the columns that an option names. It may be repeated, list several, or be none."""
        columns, names = self.raw.cells.columns, list[str]()
        for text in given or []:
            is_column = match_columns(columns, [text])
            names += [text] if is_column else [] if text.lower() == "none" else text.split(",")
        return self.find(names)

    def labels(self, names: list[str] | None) -> pd.DataFrame | None:
        """Return these columns as they are written, to split the rows into segments by."""
        if not names:
            return None
        columns = self.segments = list(dict.fromkeys(self.find(names)))
        return self._parsed(dict.fromkeys(columns, Parser())).astype(object)

    def inputs_for(
        self, fitted: "Fitted", measured: bool = False, some: bool = False, also: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Return a model's inputs, each read as the kind that it was in training.

        With `measured`, the columns that describe how the target was measured, such as its error,
        are included; `also` names single ones. With `some`, the table may lack any of the columns.
        """
        schema, cells = fitted.schema, self.raw.cells
        roles = (
            role for role in schema.roles if measured or not role.optional or role.name in also
        )
        wanted = [*schema.used, *schema.parts[1:], *roles]
        if schema.named:
            self.find(column.name for column in wanted if schema.needs(column) and not some)
            names = match_columns(
                cells.columns, [column.name for column in (*wanted, *schema.constants)]
            )
        else:
            positions = cells.columns.drop(list(fitted.targets.names), errors="ignore")
            if len(positions) > len(schema.columns):
                positions = positions.drop(self.segments, errors="ignore")
            names = schema.as_given(pd.DataFrame([positions])).iloc[0].dropna().to_dict()
        by_header = {
            names[column.name]: column
            for column in (*wanted, *schema.constants)
            if column.name in names
        }
        # Only drift reads a constant column, so its cells stay text and cannot stop the command.
        parsers = {
            k: column.parser if column in wanted else Parser() for k, column in by_header.items()
        }
        frame = self._parsed(
            parsers | {k: NUMBERS for k in by_header if by_header[k] in schema.parts}
        )
        frame = frame.set_axis([column.name for column in by_header.values()], axis=1)
        spare = [
            *schema.roles,
            *(column for column in schema.used if column.name not in schema.names),
        ]
        absent = [
            column for column in (schema.columns if some else spare) if column.name not in frame
        ]
        return frame.reindex(
            columns=[column.name for column in schema.columns if column not in absent]
        )

    def _parsed(self, parsers: Mapping[str, Parser]) -> pd.DataFrame:
        return typed(self.raw, self.options, list(parsers), parsers)

    def has_targets(self, fitted: "Fitted") -> bool:
        """Return whether the table has any value of the model's targets."""
        names = match_columns(self.raw.cells.columns, fitted.targets.names).values()
        return any(Distinct(self.raw.cells[name]).filled for name in names)

    def targets_for(self, fitted: "Fitted") -> pd.Series | pd.DataFrame:
        """Return the model's targets, read as they were in training."""
        if both := set(fitted.targets.names) & {column.name for column in fitted.schema.used}:
            raise ValueError(
                f"The model's target and one of its inputs are both called {min(both)!r}, so a "
                "table cannot hold both. Fit it with another name for y, as in y.rename('target')."
            )
        names = self.find(fitted.targets.names)
        frame = self._parsed({name: fitted.targets.parser(k) for k, name in enumerate(names)})
        return frame[names[0]] if len(names) == 1 else frame

    def rows_for(self, fitted: "Fitted") -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
        """Return the inputs and the targets, for scoring or updating a model."""
        return self.inputs_for(fitted, measured=True), self.targets_for(fitted)
