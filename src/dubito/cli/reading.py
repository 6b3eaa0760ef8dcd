"""Read a command's table under the user's options."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dubito.cli.options import Reading
from dubito.encoding.columns.date import Date
from dubito.io.files.formats import read_raw
from dubito.io.files.pieces import read_pieces
from dubito.io.files.raw import RawTable
from dubito.io.frames import find_columns
from dubito.io.options import KINDS, ReadOptions
from dubito.io.reader import as_written, typed

if TYPE_CHECKING:  # reading a table should not wait for JAX
    from dubito.fitted.fitted import Fitted


def _options(reading: Reading) -> ReadOptions:
    given: dict[str, Any] = {
        name: value for name, value in vars(reading).items() if name not in KINDS
    }
    given["missing"] = reading.missing or ()
    return ReadOptions(**given)


class Table:
    """A file's cells. Only the columns that a command uses are converted, or can stop it."""

    def __init__(self, source: Path | RawTable, reading: Reading) -> None:
        kinds = {name: kind for kind in KINDS for name in getattr(reading, kind) or []}
        self.options = _options(reading)
        self.raw = read_raw(source, self.options) if isinstance(source, Path) else source
        self.kinds = dict(zip(self.find(kinds), kinds.values(), strict=True))

    @classmethod
    def pieces(cls, path: Path, reading: Reading) -> Iterator["Table"]:
        """The file a piece at a time, so that it need not fit in memory."""
        return (
            cls(raw, reading)
            for raw in read_pieces(path, replace(_options(reading), keep_empty_records=True))
        )

    def find(self, names: Iterable[str]) -> list[str]:
        return find_columns(self.raw.cells.columns, names)

    def echo(self) -> pd.DataFrame:
        """The cells to repeat beside predictions."""
        return as_written(self.raw, self.options)

    def guessed(self, without: Iterable[str] = ()) -> pd.DataFrame:
        """The columns as the reader takes them to be."""
        names = self.raw.cells.columns.drop(self.find(without))
        return typed(self.raw, replace(self.options, column_kinds=self.kinds), list(names))

    def column(self, name: str) -> pd.Series:
        return self.guessed(self.raw.cells.columns.drop(self.find([name]))).iloc[:, 0]

    def inputs_for(self, fitted: "Fitted") -> pd.DataFrame:
        """A model's inputs, each read as the kind that it was in training."""
        schema, cells = fitted.schema, self.raw.cells
        if schema.named:
            names = self.find(column.name for column in schema.used)
        else:
            positions = cells.columns.drop(list(fitted.targets.names), errors="ignore")
            names = list(schema.select(pd.DataFrame([positions])).iloc[0])
        pairs = list(zip(names, schema.used, strict=True))
        options = replace(self.options, column_kinds={name: column.kind for name, column in pairs})
        orders = {name: column.order for name, column in pairs if isinstance(column, Date)}
        frame = typed(self.raw, options, names, orders)
        frame = frame.set_axis([column.name for column in schema.used], axis=1)
        return frame.reindex(columns=[column.name for column in schema.columns])

    def targets_for(self, fitted: "Fitted") -> pd.Series | pd.DataFrame:
        names = self.find(fitted.targets.names)
        kinds = dict.fromkeys(names, fitted.targets.kind)
        frame = typed(self.raw, replace(self.options, column_kinds=kinds), names)
        return frame[names[0]] if len(names) == 1 else frame

    def rows_for(self, fitted: "Fitted") -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
        return self.inputs_for(fitted), self.targets_for(fitted)
