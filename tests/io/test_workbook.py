import datetime

import pytest
from table_files import quietly, read, workbook

BODY = [["north", 1, 2.5, 3, 4.5], ["south", 5, 6.5, 7, 8.5], ["east", 9, 1.5, 2, 3.5]]


def test_a_merged_cell_gives_its_value_to_each_row():
    rows = [["region", "units"], ["north", 1], [None, 2], ["south", 3], [None, 4]]
    frame = read(workbook(rows, merged=["A2:A3", "A4:A5"]))
    assert frame["region"].tolist() == ["north", "north", "south", "south"]


def test_a_merged_header_joins_the_names_under_it():
    header = [["Region", 2022, None, 2023, None], [None, "Units", "Sales", "Units", "Sales"]]
    frame = quietly(workbook(header + BODY, merged=["A1:A2", "B1:C1", "D1:E1"]))
    assert list(frame) == ["Region", "2022 Units", "2022 Sales", "2023 Units", "2023 Sales"]
    assert frame.to_numpy().tolist() == BODY


def test_a_merged_title_is_no_part_of_the_names():
    frame = quietly(workbook([["Sales"], list("abcde"), *BODY], merged=["A1:E1"]))
    assert list(frame) == list("abcde")


def test_a_cover_sheet_is_passed_over():
    cover = [["Read me"], ["The figures are on the next sheet."], ["Updated", "in May"]]
    with pytest.warns(UserWarning, match="Read the sheet 'Sheet 2'. For 'Sheet 1', use --sheet"):
        assert read(workbook(cover, [list("abcde"), *BODY])).shape == (3, 5)


def test_formulas_with_no_saved_value_are_named():
    with pytest.warns(UserWarning, match="'c' holds formulas with no saved values.*save it"):
        read(workbook([["a", "b", "c"], [1, 2, "=A2+B2"], [3, 4, "=A3+B3"]]))


def test_very_large_numbers_and_durations():
    rows = [[1.2e19, datetime.timedelta(hours=30)], [1e16, datetime.timedelta(minutes=1)]]
    frame = read(workbook([["cells", "took"], *rows]))
    assert frame.to_dict("list") == {"cells": [1.2e19, 1e16], "took": [108_000, 60]}
