import csv
import json

import openpyxl
import pandas as pd
import pytest

from dubito import read_table
from dubito.io.files.writer import write_table

RISKY = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "{=A1}", "x\r=1"]


@pytest.fixture
def frame():
    texts = pd.DataFrame({"=name": RISKY, "signed": "-1.5", "code": "007"}, dtype="string")
    return texts.assign(value=-2.0)


def test_text_is_never_a_formula_in_csv(frame, tmp_path):
    write_table(frame, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=name"
    assert [row[0] for row in rows] == [*(f"'{text}" for text in RISKY[:6]), "{=A1}", "x\n=1"]
    assert rows[0][1:] == ["-1.5", "007", "-2.0"]


def test_text_is_never_a_formula_in_xlsx(frame, tmp_path):
    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert [cell.value for cell in sheet[2]] == ["=1+1", -1.5, "007", -2]


@pytest.mark.parametrize("name", ["a.tsv", "a.csv.gz", "a.parquet", "a.jsonl", "a.json", "a.xlsx"])
def test_each_format_reads_back(tmp_path, name):
    write_table(
        pd.DataFrame({"x": ["1.5", "2"], "code": ["01", "02"]}, dtype="string"), tmp_path / name
    )
    assert read_table(tmp_path / name).to_dict("list") == {"x": [1.5, 2], "code": ["01", "02"]}


def test_json_is_one_document_and_keeps_small_numbers(tmp_path):
    records = [{"x": 1.234567e-13, "y": None}, {"x": 0.1 + 0.2, "y": "é"}]
    write_table(pd.DataFrame(records), tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == records


def test_a_format_that_is_not_written_is_refused(frame, tmp_path):
    with pytest.raises(ValueError, match=r"does not write \.xls files"):
        write_table(frame, tmp_path / "a.xls")
    assert not list(tmp_path.iterdir())
