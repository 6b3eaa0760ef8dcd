"""Write a table as CSV, TSV, xlsx, Parquet or JSON Lines, by the file's ending.

A spreadsheet runs a cell that starts with =, +, - or @ as a formula. In text files such a cell
gets a leading apostrophe, unless it is just a number. In xlsx it is stored as text.
"""

import gzip
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd
from pandas.api import types

from dubito.common.files import replacing
from dubito.io.cells.numbers import are_codes, plain_numbers

_FORMULA_START = r"\s*[-=+@＝＋－＠]|[\t\r]"
_SIGNED_NUMBER = r" *[-+][$€£]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?[ %€]*"
_SHEET_ROWS, _SHEET_CELL_CHARACTERS = 1_048_575, 32_767


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    write_pieces([frame], path)


def write_pieces(frames: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Without a path, write CSV to standard output. Text formats are written as the pieces come."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        _write(frames, sys.stdout.buffer, ".csv")
        return
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    with replacing(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                _write(frames, packed, ending)  # type: ignore[arg-type]
        else:
            _write(frames, file, ending)


def _write(frames: Iterable[pd.DataFrame], file: IO[bytes], ending: str) -> None:
    if ending in (".xlsx", ".parquet"):  # a column's type is known only once all of it is
        whole = _with_numbers(pd.concat(frames, ignore_index=True))
        file.write(_workbook(whole) if ending == ".xlsx" else whole.to_parquet(index=False))
        return
    for index, frame in enumerate(frames):
        if ending in (".jsonl", ".ndjson"):
            lines = _with_numbers(frame).to_json(
                orient="records", lines=True, date_format="iso", double_precision=15
            )
            file.write(lines.encode())
        else:
            _write_text(frame, file, "\t" if ending == ".tsv" else ",", with_header=index == 0)


def _is_text(values: pd.Series) -> bool:
    return not (types.is_numeric_dtype(values) or types.is_datetime64_any_dtype(values))


def _write_text(frame: pd.DataFrame, file: IO[bytes], sep: str, with_header: bool) -> None:
    safe = {
        name: _defused(values) if _is_text(values) else values for name, values in frame.items()
    }
    header = with_header and _defused(pd.Series(frame.columns)).tolist()
    pd.DataFrame(safe).to_csv(file, sep=sep, header=header, index=False, lineterminator="\n")


def _defused(values: pd.Series) -> pd.Series:
    # A bare carriage return is not quoted on writing, and would start a new row on reading.
    texts = values.astype("string").fillna("").str.replace(r"\r\n?", "\n", regex=True)
    risky = texts.str.match(f"(?:{_FORMULA_START})") & ~texts.str.fullmatch(_SIGNED_NUMBER)
    return texts.mask(risky, "'" + texts) if risky.any() else texts


def _with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Typed formats get numbers where a text column holds nothing else."""

    def converted(values: pd.Series) -> pd.Series:
        if not _is_text(values):
            return values
        texts = values.astype("string[pyarrow]")
        numbers = plain_numbers(texts)
        return texts if numbers is None or are_codes(texts) else pd.Series(numbers, values.index)

    return pd.DataFrame({name: converted(values) for name, values in frame.items()})


def _workbook(frame: pd.DataFrame) -> bytes:
    import xlsxwriter

    longest = max(
        (frame[c].str.len().fillna(0).max() for c in frame if _is_text(frame[c])), default=0
    )
    if len(frame) > _SHEET_ROWS or longest > _SHEET_CELL_CHARACTERS:
        raise ValueError("A worksheet cannot hold so many rows, or so long a cell. Write a CSV.")
    content = io.BytesIO()
    settings = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with xlsxwriter.Workbook(
        content, settings | {"default_date_format": "yyyy-mm-dd hh:mm"}
    ) as book:
        sheet = book.add_worksheet()
        for column, (name, values) in enumerate(frame.items()):
            sheet.write_string(0, column, name)
            for row, (value, known) in enumerate(
                zip(values.tolist(), values.notna(), strict=True), 1
            ):
                if known:
                    (sheet.write_string if isinstance(value, str) else sheet.write)(
                        row, column, value
                    )
    return content.getvalue()
