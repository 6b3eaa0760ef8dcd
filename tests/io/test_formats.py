"""Files as other libraries write them, and headers that look like data."""

import datetime
import io
import json
from decimal import Decimal

import joblib
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from table_files import read

from dubito.common.machine import worker_count
from dubito.io.files.formats import read_pieces, read_raw
from dubito.io.files.writer import write_table
from dubito.io.options import ReadOptions


def test_a_formulas_placeholder_is_no_zero():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "bare", "computed"])
        for row in (1, 2, 3):
            sheet.write_row(row, 0, [row, f"=2*A{row + 1}"])
            sheet.write_formula(row, 2, f"=A{row + 1}-1", None, row - 1)
    with pytest.warns(UserWarning, match="'bare' holds formulas with no saved values"):
        frame = read(content.getvalue())
    assert frame["bare"].isna().all()
    assert frame["computed"].tolist() == [0, 1, 2]


def test_json_of_bare_values_with_pandas_own_dates():
    text = json.dumps([[1.5, "x", 1620000000000], [2.5, "y", 1620086400000]])
    frame = read(text, column_kinds={"column_3": "date"})
    assert frame["column_1"].tolist() == [1.5, 2.5]
    assert frame["column_3"].tolist() == list(pd.date_range("2021-05-03", periods=2))


def test_long_whole_numbers_in_json_survive_a_gap():
    content = io.BytesIO(b'{"a": {"id": 9007199254740993}, "b": [1]}\n{"b": 2}')
    assert read_raw(content, ReadOptions()).cells.iloc[0].to_dict() == {
        "a.id": 9007199254740993,
        "b": "[1]",
    }


def test_a_parquet_files_index_is_a_column_once(tmp_path):
    frame = pd.DataFrame({"a": np.arange(900) / 2}, pd.RangeIndex(5, 1805, 2, name="n"))
    for own in (frame, frame.reset_index().set_index("n", drop=False)):
        own.to_parquet(path := tmp_path / "table")
        pieces = [piece.cells for piece in read_pieces(path, ReadOptions(), 1000)]
        assert len(pieces) > 3
        assert pd.concat(pieces).to_dict("list") == frame.reset_index().to_dict("list")


def test_what_is_only_passed_through_is_written(tmp_path):
    cells = [np.array([1, 2]), b"\xff\x00", Decimal("1.25"), datetime.date(1850, 3, 4)]
    frame = pd.DataFrame({name: [cell, None] for name, cell in zip("abcd", cells, strict=True)})
    for ending in ("csv", "jsonl", "parquet", "xlsx"):
        write_table(frame, tmp_path / f"t.{ending}")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == '"[1, 2]",ff00,1.25,1850-03-04'
    first = json.loads((tmp_path / "t.jsonl").read_text().splitlines()[0])
    assert list(first.values()) == [[1, 2], "ff00", 1.25, "1850-03-04"]
    assert pd.read_parquet(tmp_path / "t.parquet").iloc[0, 1:].tolist() == cells[1:]
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [cell.value for cell in sheet[2]] == ["[1, 2]", "ff00", 1.25, "1850-03-04"]


def test_wavelengths_are_a_header():
    rows = "0.5,1.25,-0.5,2.5,{}\n" * 4
    assert list(read("400,410,420,430,wood\n" + rows.format(*"abab")))[::4] == ["400", "wood"]
    uneven = io.BytesIO(b"400,417.5\n0.5,1.25\n")
    assert len(read_raw(uneven, ReadOptions(names=["417.5", "400"])).cells) == 1


def test_a_surveys_second_header_is_no_row():
    rows = "".join(f"{7000 + 13 * k},{'yn'[k % 2]},{'pqr'[k % 3]}\n" for k in range(20))
    with pytest.warns(UserWarning, match="Skipped line 2"):
        assert len(read("id,Happy?,Team\n,Response,Response\n" + rows)) == 20


def test_no_count_of_jobs_follows_joblibs():
    with joblib.parallel_config(n_jobs=3):
        assert worker_count(None) == 3
    assert worker_count(None) == 1
