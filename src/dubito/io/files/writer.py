"""Write a table as CSV, TSV, xlsx, Parquet, JSON or JSON Lines, by the file's ending.

A spreadsheet runs a cell that starts with =, +, - or @ as a formula. In text files such a cell
gets a leading apostrophe, unless it is just a number. In xlsx it is stored as text.
"""

import datetime
import gzip
import io
import json
import sys
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from dubito.common.files import replacing
from dubito.common.notes import printable
from dubito.io.cells.numerals import are_codes, plain_numbers

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # Arrow's \s is ASCII only.
_FORMULA_START = rf"[{_SPACES}]*[-=+@＝＋－＠]|[\t\r]"
_SIGNED_NUMBER = r" *[-+][$€£]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[ %€]*"
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_NOT_WRITTEN = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".html", ".htm", ".xml", ".pdf", ".png", ".svg", ".zip"),
    *(".bz2", ".xz", ".zst", ".feather", ".arrow", ".orc", ".pkl", ".h5", ".db", ".sav", ".dta"),
)
_SHEET_ROWS, _SHEET_CELL_CHARACTERS = 1_048_575, 32_767


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    """Write a table to `path`, or as CSV to standard output if that is None or "-"."""
    write_pieces([frame], path)


def write_pieces(frames: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write the pieces of one table as `write_table` does. Text is written as the pieces arrive."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        shown = (frame.map(_for_terminal).rename(columns=_for_terminal) for frame in frames)
        _write(shown if sys.stdout.isatty() else frames, sys.stdout.buffer, ".csv")
        return
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in _NOT_WRITTEN:
        raise ValueError(
            f"dubito does not write {ending} files. End the name with .csv, .tsv, .xlsx, .parquet, "
            ".json or .jsonl, with or without .gz."
        )
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                _write(frames, packed, ending)  # type: ignore[arg-type]
        else:
            _write(frames, file, ending)


def _write(frames: Iterable[pd.DataFrame], file: IO[bytes], ending: str) -> None:
    if ending in (".xlsx", ".parquet"):  # A column's type depends on all of its rows.
        whole = _with_numbers(pd.concat(frames, ignore_index=True))
        file.write(_workbook(whole) if ending == ".xlsx" else _parquet(whole))
        return
    for index, frame in enumerate(frames):
        if ending not in (".json", ".jsonl", ".ndjson"):
            _write_text(frame, file, "\t" if ending == ".tsv" else ",", with_header=index == 0)
            continue
        # pandas' own writer keeps a fixed number of decimal places, and so loses small numbers.
        typed = _with_numbers(frame).astype(object)
        typed = typed.mask(typed.map(lambda item: isinstance(item, float) and np.isinf(item)))
        records = typed.where(typed.notna(), None).to_dict("records")
        lines = (json.dumps(item, default=_plain) for item in records)
        if ending == ".json":
            file.write(((",\n" if index else "[\n") + ",\n".join(lines)).encode())
        else:
            file.write("".join(f"{line}\n" for line in lines).encode())
    file.write(b"\n]\n" * (ending == ".json"))


def _plain(value: Any) -> Any:
    """Convert a value that JSON has no form for. Bytes are written in hexadecimal."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() else float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list | dict):
        return json.dumps(value, default=_plain, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def _as_text(values: pd.Series) -> pd.Series:
    texts = values.map(_text, na_action="ignore") if values.dtype == object else values
    return texts.astype("string")


def _for_terminal(value: Any) -> Any:
    return printable(value) if isinstance(value, str) else value


def _parquet(frame: pd.DataFrame) -> bytes:
    """Return the table as a Parquet file, in which a column of mixed types becomes text."""
    for name in frame.columns[frame.dtypes == "object"]:
        try:
            pa.array(frame[name], from_pandas=True)
        except (pa.ArrowException, OverflowError):
            frame[name] = _as_text(frame[name])
    return frame.to_parquet(index=False)


def _is_text(values: pd.Series) -> bool:
    return not (types.is_numeric_dtype(values) or types.is_datetime64_any_dtype(values))


def _write_text(frame: pd.DataFrame, file: IO[bytes], sep: str, with_header: bool) -> None:
    safe = {
        name: _escape_formulas(values) if _is_text(values) else values
        for name, values in frame.items()
    }
    header = with_header and _escape_formulas(pd.Series(frame.columns)).tolist()
    pd.DataFrame(safe).to_csv(file, sep=sep, header=header, index=False, lineterminator="\n")


def _escape_formulas(values: pd.Series) -> pd.Series:
    """Return a column as text in which a spreadsheet would run no cell as a formula."""
    texts = _as_text(values).astype("string[pyarrow]").fillna("")
    # A bare carriage return is not quoted on writing, and would start a new row on reading.
    texts = texts.str.replace(r"\r\n?", "\n", regex=True)
    risky = texts.str.match(f"(?:{_FORMULA_START})") & ~texts.str.fullmatch(_SIGNED_NUMBER)
    return texts.mask(risky, "'" + texts) if risky.any() else texts


def _with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the text columns that hold only numbers, for the formats that have types."""

    def converted(values: pd.Series) -> pd.Series:
        if not _is_text(values) or values.dtype == object:  # Such cells already have types.
            return values
        texts = values.astype("string[pyarrow]")
        numbers = plain_numbers(texts)
        if numbers is None or are_codes(texts):
            return texts
        are_whole = texts.str.fullmatch(r"(?:-?\d{1,15})?").all()
        return pd.Series(numbers, values.index, "Int64" if are_whole else float)

    return pd.DataFrame({name: converted(values) for name, values in frame.items()})


def _workbook(frame: pd.DataFrame) -> bytes:
    """Return the table as an xlsx file. What a sheet cannot hold exactly is stored as text."""
    import xlsxwriter

    longest = max(
        (_as_text(frame[c]).str.len().fillna(0).max() for c in frame if _is_text(frame[c])),
        default=0,
    )
    if len(frame) > _SHEET_ROWS or longest > _SHEET_CELL_CHARACTERS:
        raise ValueError("A worksheet cannot hold so many rows, or so long a cell. Write a CSV.")
    content = io.BytesIO()
    settings = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(content, settings) as book:
        sheet = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": style}) for kind, style in _FORMATS.items()}
        for column, (name, values) in enumerate(frame.items()):
            sheet.write_string(0, column, name)
            for row, (value, known) in enumerate(
                zip(values.tolist(), values.notna(), strict=True), 1
            ):
                cell_format = next(
                    (style for kind, style in formats.items() if isinstance(value, kind)), None
                )
                is_exact = isinstance(value, float) or (
                    isinstance(value, int | Decimal)
                    and len(Decimal(value).normalize().as_tuple().digits) <= 15
                    and abs(float(value)) < 1e15
                )
                # A spreadsheet's dates are right only from March 1900.
                is_date = isinstance(value, datetime.date)
                is_early = is_date and (value.year, value.month) < (1900, 3)
                if known and (cell_format or is_exact) and not is_early:
                    sheet.write(row, column, value, cell_format)
                elif known:
                    sheet.write_string(
                        row, column, _text(value).removesuffix(" 00:00:00" * is_early)
                    )
    return content.getvalue()
