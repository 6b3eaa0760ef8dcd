import io
import json
from pathlib import Path

import pandas as pd
import pytest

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


def test_a_few_whole_numbers_are_a_regression_with_a_note(dubito, houses):
    houses[0].assign(stars=(houses[1] // 100).astype(int)).to_csv("stars.csv", index=False)
    result = dubito("fit stars.csv --target stars --effort quick")
    assert "Task: regression" in result.stderr
    assert "--task classification" in result.stderr


@pytest.mark.parametrize(
    ("target", "drop", "score"), [("price", "band", "rmse"), ("band", "price", "brier")]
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
