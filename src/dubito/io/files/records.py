"""Formats whose values come typed: Parquet and JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from dubito.io import limits
from dubito.io.files.raw import RawTable, column_names


def read_parquet(data: bytes) -> RawTable:
    with _parquet(pa.py_buffer(data)) as file:
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        limits.check_unpacked(sum(group.total_byte_size for group in groups), len(data))
        return _named(file.read().to_pandas())


def parquet_pieces(source: IO[bytes], cells: int) -> Iterator[RawTable]:
    with _parquet(source) as file:
        limits.check_shape(1, file.metadata.num_columns)
        for batch in file.iter_batches(1 + cells // file.metadata.num_columns):
            yield _named(batch.to_pandas())


@contextmanager
def _parquet(source: Any) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        yield pyarrow.parquet.ParquetFile(source)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged ({error}). Write it again.") from None


def read_json(text: str) -> RawTable:
    """One object a line, or one list of objects. Nested objects give columns such as a.b."""
    records: list[dict[str, Any]] = []
    for number, line in enumerate([text] if text.lstrip()[0] == "[" else text.split("\n"), 1):
        try:
            value = json.loads(line) if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(
                f"Line {number} is not valid JSON ({error}). Give one object on each line."
            ) from None
        found = value if isinstance(value, list) else [value]
        if not all(isinstance(record, dict) for record in found):
            raise ValueError(f"Line {number} is not a JSON object. Give one object on each line.")
        records += map(_flat, found)
    limits.check_shape(len(records), len({key for record in records for key in record}))
    return _named(pd.DataFrame(records))


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = json.dumps(value) if isinstance(value, list) else value
    return flat


def _named(frame: pd.DataFrame) -> RawTable:
    if frame.empty:
        raise ValueError("The table has no rows. Check that the export worked.")
    frame = frame.reset_index(drop=not any(frame.index.names))
    return RawTable(frame.set_axis(column_names(list(map(str, frame.columns))), axis=1), {})
