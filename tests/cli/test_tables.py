import datetime
import io
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from table_files import workbook

from dubito.io.files.formats import read_raw
from dubito.io.options import ReadOptions

MESSY = (
    "Sales\n\nId;Amount;Code;Day\n1;1.200,50 €;007;31.01.2024\n2;;011;02.03.2024\n3;3,50 €;012;\n"
)


def test_inspect_shows_how_a_table_was_read(dubito):
    found = json.loads(dubito("inspect - --json", input=MESSY).stdout)
    assert found["rows"] == 3
    _, amount, code, day = found["columns"]
    assert (amount["kind"], amount["missing"], amount["mean"]) == ("number", 1, 602)
    assert code["levels"] == ["007", "011", "012"]
    assert (day["min"], day["max"]) == ("2024-01-31", "2024-03-02")
    assert "7 to 12" in dubito("inspect - --number code", input=MESSY).stdout


def test_inspect_shows_what_a_model_holds(dubito):
    found = json.loads(dubito("inspect band.dubito --json").stdout)
    assert (found["task"], found["rows"], found["diagnostics"]["ok"]) == (
        "classification",
        160,
        True,
    )
    assert "3 levels" in dubito("inspect price.dubito").stdout


def test_a_messy_table_predicts_as_the_clean_one_and_keeps_its_rows(dubito):
    frame = pd.read_csv("houses.csv").iloc[:, ::-1].rename(columns=str.upper)
    frame.assign(when="01/02/2024").to_csv("messy.csv", sep=";", decimal=",", na_rep="NA")
    clean, messy = (
        dubito(f"predict price.dubito {name} --only-predictions").stdout
        for name in ("houses.csv", "messy.csv")
    )
    assert len(clean.splitlines()) == 161
    assert pd.read_csv(io.StringIO(messy)).to_numpy() == pytest.approx(
        pd.read_csv(io.StringIO(clean)).to_numpy()
    )
    rows = dubito(
        "predict price.dubito -", input="area,age,zone\n50,1,east\n,,\n\nNA,NA,NA\n,,\n"
    ).stdout
    assert len(rows.splitlines()) == 4


def test_a_failed_prediction_leaves_the_old_output(dubito):
    Path("out.csv").write_text("old")
    result = dubito(
        "predict price.dubito - -o out.csv", code=2, input="area,zone\n1,east\n2,east\n"
    )
    assert "no column 'age'" in result.stderr
    assert Path("out.csv").read_text() == "old"


def test_traces_in_a_target_are_censored_and_no_class(dubito):
    cells = ["T" if k % 7 == 0 else f"{k / 10}" for k in range(1, 40)]
    pd.DataFrame({"x": range(3, 120, 3), "rain": cells}).to_csv("rain.csv", index=False)
    said = dubito("fit rain.csv --target rain --effort quick").output
    assert "Task: regression" in said
    assert "below its least value, 0.1" in said


def test_a_few_whole_numbers_are_a_regression_with_a_note(dubito, houses):
    houses[0].assign(stars=(houses[1] // 100).astype(int)).to_csv("stars.csv", index=False)
    result = dubito("fit stars.csv --target stars --effort quick")
    assert "Task: regression" in result.stderr
    assert "--task classification" in result.stderr


@pytest.mark.parametrize(
    ("target", "drop", "score"),
    [pytest.param("price", "band", "rmse", marks=pytest.mark.slow), ("band", "price", "brier")],
)
def test_cv_scores_three_models(dubito, target, drop, score):
    line = f"cv houses.csv --target {target} --drop {drop} --folds 5 --effort quick --json"
    found = json.loads(dubito(line).stdout)
    assert found["rows"] == found["linear"]["rows"] == found["trees"]["rows"] == 160
    assert found["dubito"][score] < found["trees"][score]


def test_decimal_commas_are_repeated_as_points(dubito):
    printed = dubito(
        "predict price.dubito -", input="area;age;zone;cost\n50,5;1;east;1.234\n60;2,5;east;7\n"
    )
    assert printed.stdout.splitlines()[1].startswith("50.5,1,east,1234,")


LONG, SMALL = 2**62 + 1, 1.2345678901234e-13
ROW = {"area": 50, "age": 1.5, "zone": "east"}


@pytest.mark.parametrize("given", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("wanted", ["csv", "parquet", "jsonl", "json", "xlsx"])
def test_the_input_is_echoed_exactly(dubito, given, wanted):
    frame = pd.DataFrame([ROW, ROW]).assign(id=pd.array([LONG, None], "Int64"), dose=SMALL)
    frame.to_csv("in.csv", index=False)
    pyarrow.parquet.write_table(pyarrow.table(frame.to_dict("list")), "in.parquet")
    Path("in.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    dubito(f"predict price.dubito in.{given} -o out.{wanted}")
    cells = read_raw(Path(f"out.{wanted}"), ReadOptions()).cells
    assert int(cells["id"].iloc[0]) == LONG
    assert float(cells["dose"].iloc[1]) == SMALL


def test_a_workbook_keeps_its_cells(dubito):
    kept = ["007", 1.234, datetime.datetime(2024, 1, 31, 12), True, datetime.time(6, 30), 1.2e19]
    Path("in.xlsx").write_bytes(workbook([[*ROW, *"abcdef"], *[[*ROW.values(), *kept]] * 2]))
    dubito("predict price.dubito in.xlsx -o out.xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]][3:9] == kept


def test_another_unit_is_converted_or_refused(dubito):
    frame = pd.read_csv("houses.csv").drop(columns="band").dropna()
    frame.assign(area=frame["area"].map("{:.1f} m²".format)).to_csv("units.csv", index=False)
    dubito("fit units.csv --target price --effort quick -o units.dubito")
    line = "predict units.dubito - --only-predictions"
    plain, alike = (dubito(line, input=f"area,age,zone\n{a},1,east\n") for a in ("50", "50 m2"))
    assert plain.stdout == alike.stdout
    for rows in ("5000 {},1,east", "({}),(years),\n5000,1,east\n6000,2,east"):
        converted = dubito(line, input=f"area,age,zone\n{rows.format('dm2')}\n")
        assert converted.stdout.startswith(plain.stdout[:75])
        refused = dubito(line, code=2, input=f"area,age,zone\n{rows.format('kg')}\n")
        assert "is in 'kg', and the model learned it in 'm2'" in refused.stderr


def test_control_characters_do_not_reach_the_terminal(dubito):
    text = "\x1b[2Jname,n\n" + "\x1b]0;title\x07a,1\nb,2\n" * 3
    for line, code in (("inspect -", 0), ("fit - --target other", 2)):
        shown = dubito(line, code, input=text).output
        assert "name" in shown
        assert not {"\x1b", "\x07"} & set(shown)


def test_cv_by_time_does_not_warn_of_its_own_column(dubito):
    frame = pd.read_csv("houses.csv")[["area", "price"]]
    frame.assign(day=pd.date_range("2020-01-01", periods=160)).to_csv("days.csv", index=False)
    said = dubito("cv days.csv --target price --time day --folds 2 --effort quick").stderr
    assert "2 of 2 done" in said
    assert "'day'" not in said
