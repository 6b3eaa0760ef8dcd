import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from table_files import column, quietly, read, workbook

from dubito.io.cells.interpret import to_numbers

CLEAN = "name,size,day\nAsh,1.5,2024-01-31\nÉlm,2.25,2024-02-01\nAsh,1200.5,2024-03-05\n"


def in_other_formats():
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["day"])
    yield frame.to_parquet()
    yield "\n".join(map(json.dumps, pd.read_csv(io.StringIO(CLEAN)).to_dict("records")))
    for layout in ("columns", "records", "index", "split", "table"):
        yield pd.read_csv(io.StringIO(CLEAN)).to_json(
            orient=layout, **({"index": False} if layout == "table" else {})
        )
    yield workbook([["Trees"], [], list(frame), *frame.astype(object).to_numpy().tolist()])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("1200.5", '"$1,200.50"'),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("\nÉlm", "\n\n   \nÉlm"),
        CLEAN.replace("\nÉlm", "\nname,size,day\nÉlm"),
        CLEAN.replace("day\n", "day\n,(m),(date)\n"),
        CLEAN.replace("day\n", "day\n,$,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Trees, by size\n\n" + CLEAN,
        "Exported:,2024-01-01\nBy:,a script\n" + CLEAN,
        "Tree,,\n" + CLEAN + "Total,1204.25,\n\nSource: a survey\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        gzip.compress(CLEAN.encode()),
        *in_other_formats(),
    ],
    ids=lambda content: "",
)
def test_other_forms_give_the_clean_table(content):
    pd.testing.assert_frame_equal(quietly(content), read(CLEAN))


def test_a_clean_table_gets_natural_types():
    frame = read(CLEAN)
    assert frame["name"].tolist() == ["Ash", "Élm", "Ash"]
    assert frame["size"].tolist() == [1.5, 2.25, 1200.5]
    assert frame["day"][0] == datetime.datetime(2024, 1, 31)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Москва и область", "cp1251"), ("東京都の大学です", "cp932"), ("Größe", "cp1252")],
)
def test_windows_encodings_are_named(word, encoding):
    with pytest.warns(UserWarning, match=encoding):
        assert read(f"a,b\n{word},1\n{word},2\n".encode(encoding))["a"][0] == word


def test_repeated_missing_and_numeric_headers():
    assert list(read(",a,a,a_2\n1,2,3,4\n2,5,6,7\n")) == ["column_1", "a", "a_3", "a_2"]
    assert list(read(",a\n0,2.5\n1,5.5\n")) == ["column_1", "a"]
    assert list(read("land,2019,2020\nA,2,3\nB,5,7\n")) == ["land", "2019", "2020"]
    assert list(read("400,402,404,fat\n.1,.2,.3,5\n.2,.3,.1,6\n")) == ["400", "402", "404", "fat"]
    with pytest.warns(UserWarning, match="no header"):
        assert read("1.5,2,a\n3.5,4,b\n").shape == (2, 3)
    assert list(read("5,7\n3,4\n", header_row=1)) == ["5", "7"]


def test_a_first_row_of_gaps_or_strays_is_still_a_row():
    assert len(read("a,b,c\nx,NA,NA\ny,1,2\nz,3,4\n")) == 3
    assert len(quietly("a,b\nx,pending\ny,1\nz,3\nw,4\nv,5\n")) == 5


def test_one_column_keeps_its_blank_lines_and_decimal_commas():
    np.testing.assert_array_equal(read("x\n1,5\n\n2,25\n\n")["x"], [1.5, np.nan, 2.25])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 234,5", "−2", "3e2"], [1234.5, -2, 300]),
        (["1'234.5", "(40)", "-$3", "5-"], [1234.5, -40, -3, -5]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["3,50 €", "1.200,00 €"], [3.5, 1200]),
        (["12 kg", "7 kg"], [12, 7]),
        (["１２", "3"], [12, 3]),
        (["06:30", "6:00 PM"], [6.5, 18]),
        (["1", "n/a", "?", "-", "NULL", "#DIV/0!", "None"], [1] + [np.nan] * 6),
    ],
)
def test_spellings_of_numbers(cells, expected):
    np.testing.assert_array_equal(column(cells), expected)


def test_an_ambiguous_mark_is_settled_by_the_file_or_asked_for():
    assert quietly("a;b\n1.234;0,5\n2.500;1,5\n")["a"].tolist() == [1234, 2500]
    assert read("a;b\n1.234;0.5\n2.500;1.5\n")["a"].tolist() == [1.234, 2.5]
    for cells, sep in ((["1.234", "2.500"], ";"), (["1,234", "2,500"], "\t")):
        with pytest.raises(ValueError, match="--decimal"):
            column(cells, sep)
    assert column(["1,234", "2,500"], decimal=",").tolist() == [1.234, 2.5]


def test_strays_and_detection_limits_are_reported_by_row():
    with pytest.warns(UserWarning, match=r"'broken' in row 10 \(line 11\)"):
        assert column([*"123456789", "broken"]).isna().sum() == 1
    with pytest.warns(UserWarning, match="'<0.05' in row 1.*stay text"):
        limits = column(["<0,05", "0,3", "10+"])
    assert limits.tolist() == ["<0.05", 0.3, ">=10"]
    with pytest.warns(UserWarning, match="'<0.05' in row 1.*half the limit"):
        assert to_numbers(limits, "value").tolist() == [0.025, 0.3, 10]


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "EU", "APAC"],
        ["None", "Mild", "Severe"],
        ["007", "012", "120"],
        ["AA", "Aa", "aa"],
        ["1st", "2nd", "3rd"],
        ["M", "F", "F"],
        ["Yes", "No", "Unknown"],
        ["12345678901234567891", "12345678901234567892"],
    ],
)
def test_categories_survive(cells):
    assert column(cells).tolist() == cells


def test_na_is_missing_unless_the_file_spells_gaps_otherwise():
    assert read("sex,age\nmale,NA\nNA,3\nfemale,4\n")["sex"].isna().sum() == 1
    assert read("region,age\nEurope,\nNA,3\nAsia,4\n")["region"].isna().sum() == 0


def test_booleans():
    assert column(["TRUE", "false", "True"]).tolist() == [True, False, True]
    assert column(["yes", "No", "yes", "Y"]).tolist() == ["yes", "No", "yes", "yes"]


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024", "02/03/2024"],
        ["1/31/24", "3/2/24"],
        ["31.01.2024", "02.03.2024"],
        ["2024/1/31", "2024/3/2"],
        ["31 Jan 2024", "2-Mar-24"],
        ["January 31, 2024", "Sat, 2nd March 2024"],
        ["2024-01-31T01:00+01:00", "2024-03-02 00:00:00Z"],
        ["1/31/2024 12:00 AM", "3/2/2024 0:00"],
    ],
)
def test_spellings_of_dates(cells):
    found = column(cells).dt.tz_localize(None)
    assert found.tolist() == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-03-02")]


def test_day_and_month_are_never_swapped_in_silence():
    for cells in (["01/02/2024", "03/04/2024"], ["13/02/2024", "02/13/2024"]):
        with pytest.raises(ValueError, match="--date-order"):
            column(cells)
    assert column(["01/02/2024"], date_order="dmy")[0].month == 2
    with pytest.warns(UserWarning, match="'13/02/2024' in row 1"):
        assert pd.isna(column(["13/02/2024", *["01/02/2024"] * 5], date_order="mdy")[0])


def test_options_override_the_guesses():
    kinds = {"A": "category", "b": "number", "c": "date"}
    frame = read("a,b,c\n1,007,20240131\n2,-999.0,20240201\n", column_kinds=kinds, missing=["-999"])
    assert frame["a"].tolist() == ["1", "2"]
    np.testing.assert_array_equal(frame["b"], [7, np.nan])
    assert frame["c"][1] == pd.Timestamp("2024-02-01")


def test_sheets():
    content = workbook([["a"], [1.234], [2]], [["b"], [3], [4]])
    with pytest.warns(UserWarning, match="--sheet"):
        assert read(content)["a"].tolist() == [1.234, 2]
    assert list(read(content, sheet="sheet 2")) == list(read(content, sheet=2)) == ["b"]
    with pytest.raises(ValueError, match="Choose from 'Sheet 1'"):
        read(content, sheet="other")


def far_cell():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["ZZ1000000"] = "a", 1
    book.save(content)
    return content.getvalue()


def swollen_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 110_000_000)
    return content.getvalue()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "", "empty"),
        (lambda: "a,b\n", "no rows"),
        (lambda: "a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        (lambda: "a,b\n1,2,5\n3,4,5\n6,7,5\n", "Line 2 has 3 cells"),
        (lambda: 'a,b\n1,"open\n3,x\n', "line 2 is never closed"),
        (lambda: '{"a": 1}\n{"a": \n', "Line 2 is not valid JSON"),
        (lambda: gzip.compress(CLEAN.encode())[:-9], "damaged"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a table"),
        (lambda: "a,b\n1," + "x" * 200_000 + "\n", "100,000"),
        (lambda: "a,b\n" + "1,x\n" * 400 + "1," + "x" * 200_000 + "\n", "100,000"),
        (lambda: ("1," * 10_001 + "1\n") * 2, "Too many columns"),
        (lambda: gzip.compress(b"0" * 110_000_000), "unpacks to more"),
        (lambda: "<html><body><table><tr><td>1</td></tr></table>", "web page"),
        (swollen_archive, "unpacks to more"),
        (far_cell, "Too many cells"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        quietly(make())


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("quality,area\nGood,50\nPoor,60\nAverage,70\n", ["quality", "area"], 3),
        (",name,score\n0,Al,absent\n1,Bo,3\n2,Cy,4\n3,Di,5\n", ["column_1", "name", "score"], 4),
        ("site,pb,cd\nA,ND,ND\nB,1,2\nC,3,4\nD,5,6\n", ["site", "pb", "cd"], 4),
        ("# x y z\n" + "1 2 3\n" * 8, ["x", "y", "z"], 8),
        ("# x,y\n" + "1,2\n" * 8, ["x", "y"], 8),
    ],
)
def test_rows_that_look_like_titles_or_totals_are_kept(content, columns, rows):
    frame = quietly(content)
    assert (list(frame), len(frame)) == (columns, rows)


def test_a_short_year_may_come_first():
    cells = ["24-01-05", "24-01-06", "24-01-07"]
    with pytest.raises(ValueError, match="--date-order ymd"):
        column(cells)
    assert column(cells, date_order="ymd")[0] == pd.Timestamp("2024-01-05")
