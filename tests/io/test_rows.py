"""Rows that are not data: above, inside and below the table."""

import numpy as np
import pandas as pd
import pytest
from table_files import quietly, read

from dubito import read_table

ROWS = [("north", 4, 10.5), ("south", 7, 12.25), ("east", 1, 30.0), ("west", 9, 8.75)] * 2
ROWS = [(name, count + k, size + k) for k, (name, count, size) in enumerate(ROWS)]
FRAME = pd.DataFrame(ROWS, columns=["region", "units", "sales"])
HEADER, *LINES = FRAME.to_csv(index=False).splitlines()


def summary(label, how, rows=FRAME):
    return f"{label},{rows['units'].agg(how):g},{rows['sales'].agg(how):.2f}"


def total(label, rows=FRAME):
    return summary(label, "sum", rows)


@pytest.mark.parametrize(
    ("lines", "skipped"),
    [
        ([HEADER, *LINES, total("Total")], "10"),
        ([HEADER, *LINES, total("Yhteensä")], "10"),
        ([HEADER, *LINES, total("")], "10"),
        ([HEADER, total("All regions"), *LINES], "2"),
        ([HEADER, *LINES, summary("Average", "mean")], "10"),
        ([HEADER, *LINES, total("Sum"), summary("Min", "min"), summary("Max", "max")], "10, 11"),
        ([HEADER, *LINES, summary("Mean", "mean"), summary("SD", "std")], "10, 11"),
        (
            [HEADER, *LINES[:4], total("Subtotal", FRAME[:4]), *LINES[4:]]  # noqa: RUF005
            + [total("Subtotal", FRAME[4:]), total("Grand total")],
            "6, 11, 12",
        ),
        ([HEADER, ",pieces,(EUR)", "text,%d,%.2f", *LINES], "2, 3"),
        ([HEADER, *LINES[:3], HEADER, *LINES[3:]], "5"),
        ([HEADER, *LINES[:3], "", "Second half of the year", HEADER, *LINES[3:]], "6"),
        ([HEADER, *LINES[:3], "# the scale was changed, at noon", *LINES[3:]], "5"),
        (["# made by a logger, v2", "# " + HEADER, *LINES], "1"),
        ([HEADER, *LINES, "", "Notes,,", "1,Counted by the shop,", "2,Provisional,"], "11, 12"),
        ([HEADER, *LINES, "* provisional", "Source: the shops"], "10, 11"),
    ],
)
def test_they_are_set_aside_with_their_lines(lines, skipped):
    with pytest.warns(UserWarning, match=".") as notes:
        frame = read("\n".join(lines))
    assert frame.astype({"region": str}).to_dict("list") == FRAME.to_dict("list")
    assert any(f"Skipped line {skipped}" in str(note.message) for note in notes)


@pytest.mark.parametrize(
    "last", ["Total Energies,3,7.5", "Max,5,11.0", "Average,2,99.5", "central,,", ",3,4.5"]
)
def test_a_record_that_arithmetic_does_not_confirm_stays(last):
    assert len(read("\n".join([HEADER, *LINES, last]))) == len(LINES) + 1


def test_every_row_can_be_kept():
    assert len(read("\n".join([HEADER, *LINES, total("Total")]), all_rows=True)) == len(LINES) + 1


def test_prose_above_columns_between_spaces():
    prose = "Readings from the hill station, which lies at 300 m\nRain is in mm and may be late\n"
    frame = quietly(prose + FRAME.to_string(index=False))
    assert frame.astype({"region": str}).to_dict("list") == FRAME.to_dict("list")


def test_padding_by_another_separator():
    frame = quietly("a;b,,,\n1,5;2,25,,\n2,5;3,75,,\n3;4,,,\n;,,,\n")
    assert frame.to_dict("list") == {"a": [1.5, 2.5, 3], "b": [2.25, 3.75, 4]}


@pytest.mark.parametrize("word", ["average", "total", "max"])
def test_rows_of_a_level_that_sounds_like_a_summary_all_stay(word, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, 5, (1500, 3)), columns=["a", "b", "c"])
    frame.insert(1, "health", rng.choice([word, "poor"], 1500, p=[0.7, 0.3]))
    frame.to_csv(tmp_path / "survey.csv", index=False)
    assert len(read_table(tmp_path / "survey.csv")) == 1500
