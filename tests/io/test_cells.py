"""Numbers with something attached, dates as people write them, and codes for a gap."""

import warnings

import numpy as np
import pandas as pd
import pytest
from table_files import column, quietly, read

from dubito.io.cells.interpret import to_numbers

MEASURED = [f"{k * 0.37:.2f}" for k in range(1, 15)]


@pytest.mark.parametrize(
    ("cells", "expected", "note"),
    [
        (["CHF 1'200.–", "CHF 30.50", "Fr. 7.-"], [1200, 30.5, 7], None),
        (["1.200,- €", "3,50 €"], [1200, 3.5], None),
        (["85 m²", "120m2", "64 sqm"], [85, 120, 64], None),
        (["21.5 °C", "-3°C"], [21.5, -3], None),
        (["300 K", "280 K"], [300, 280], None),
        (["5 mg/L", "0.5 mg/L"], [5, 0.5], None),
        (["$1.2M", "$900K", "$40"], [1.2e6, 9e5, 40], "thousands"),
        (["1.5k", "800", "2M"], [1500, 800, 2e6], "thousands"),
        (["2 kg", "500 g", "1 kg"], [2, 0.5, 1], "'500 g' in row 2.*converted to kg"),
        (["53.5*", "30.0", "161.6#", "7.5 (p)"], [53.5, 30, 161.6, 7.5], r"'53.5\*' in row 1"),
        (["1.5", "2.5", "3.5", "4.5e"], [1.5, 2.5, 3.5, 4.5], "'4.5e' in row 4"),
        (["2:00:00", "40:30:00"], [2, 40.5], None),
        (["1h 30m", "45m", "2 days 3 hours"], [1.5, 0.75, 51], None),
        (["PT1H30M", "PT15M"], [1.5, 0.25], None),
        (["26:30", "3:15"], [26.5, 3.25], "hours and minutes"),
    ],
)
def test_a_number_with_something_attached(cells, expected, note):
    with pytest.warns(UserWarning, match=note) if note else warnings.catch_warnings():
        np.testing.assert_allclose(column(cells), expected)


@pytest.mark.parametrize("word", ["n.d.", "traces", "too hot"])
def test_many_words_do_not_make_measurements_a_category(word):
    with pytest.warns(UserWarning, match=f"'{word}' in row 1.*count as missing"):
        found = to_numbers(pd.Series([word] * 8 + MEASURED), "value")
    assert quietly("\n".join(["value", *[word] * 8, *MEASURED]))["value"].iloc[-1] == 5.18
    np.testing.assert_array_equal(found, [np.nan] * 8 + list(map(float, MEASURED)))


@pytest.mark.parametrize(
    "cells",
    [
        ["1a", "2b", "3a", "1c"],
        ["2 bed", "3 bath", "studio"],
        ["9am", "11am", "1pm", "3pm"],
        ["1st", "2nd", "3rd", "4th"],
    ],
)
def test_labels_that_start_with_a_number_stay_labels(cells):
    assert column(cells).tolist() == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12/17/90", "6/2/50", "5/25/68"], ["1990-12-17", "1950-06-02", "1968-05-25"]),
        (["17-Dec-98", "02-Jun-03"], ["1998-12-17", "2003-06-02"]),
        (["Jan-23", "Mar-24"], ["2023-01-01", "2024-03-01"]),
        (["01/2023", "11/2024"], ["2023-01-01", "2024-11-01"]),
        (["January 2023", "Sep 2024"], ["2023-01-01", "2024-09-01"]),
        (
            ["2024-01-31 12:00 CET", "2024-07-01 12:00 EDT"],
            ["2024-01-31 11:00Z", "2024-07-01 16:00Z"],
        ),
        (["2024-07-01 12:00 Europe/Berlin"] * 2, ["2024-07-01 10:00Z"] * 2),
        (["2023-01-05", "9999-12-31", "0000-00-00"], ["2023-01-05", None, None]),
        (["31.01.2023", "31.12.2999"], ["2023-01-31", None]),
    ],
)
def test_dates(cells, expected):
    with warnings.catch_warnings(action="ignore"):
        assert column(cells).tolist() == pd.to_datetime(expected).tolist()


def test_what_is_assumed_of_dates_is_said():
    with pytest.warns(UserWarning, match="two-digit years.*1950 to 1990"):
        column(["12/17/90", "6/2/50"])
    with pytest.warns(UserWarning, match="'9999-12-31' in row 2"):
        column(["2023-01-05", "9999-12-31"])
    with pytest.raises(ValueError, match="'IST' with other time zones"):
        column(["2024-01-31 12:00 IST", "2024-01-31 12:00 CET"])


def test_codes_for_missing_are_compared_as_numbers():
    frame = read("a;b\n-200,0;1,5\n-200;-200,00\n2,5;-2e2\n", missing="-200")
    assert frame.isna().to_numpy().tolist() == [[True, False], [True, True], [False, True]]


@pytest.mark.parametrize("code", ["-999", "9999", "-99.9", "-200"])
def test_a_likely_code_is_pointed_out(code):
    with pytest.warns(UserWarning, match=f"in 2 rows.*--missing {code}"):
        assert column([code, code, *MEASURED])[0] == float(code)


def test_nines_among_their_like_are_values():
    assert column([*map(str, range(20, 99, 5)), "99", "99"]).max() == 99


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["16:30", "21:00", "1:03:00"], [0.275, 0.35, 1.05]),
        (["06:30", "21:00", "07:15:36", "1:30 PM"], [6.5, 21, 7.26, 13.5]),
        (["1:48.0", "0:54.000", "2:24,0"], [0.03, 0.015, 0.04]),
        (["4:30:00", "DNF", "5:15:00", "3:00:00"], [4.5, np.nan, 5.25, 3]),
        (["41.5W", "2.5E", "12.0 W"], [-41.5, 2.5, -12]),
        (["33.9°S", "12.5°S"], [-33.9, -12.5]),
        (["20°15'S", "0° 30.6′ N", "1°0′36″S", "3.5°N"], [-20.25, 0.51, -1.01, 3.5]),
        (["-0°30'", "120°6'36''", "7°7’30”"], [-0.5, 120.11, 7.125]),
        (["40 W", "60 W"], [40, 60]),
        (["0 - Never", "3", "7", "10 - Always", "10 (Always)", "5"], [0, 3, 7, 10, 10, 5]),
    ],
)
def test_durations_places_and_scales(cells, expected):
    np.testing.assert_allclose(column(cells), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("cells", "expected", "is_named"),
    [
        (["2023-03-01 23:00", "2023-03-31 24:00"], ["2023-03-01 23:00", "2023-04-01 00:00"], False),
        (["2021-05-03", "43864"], ["2021-05-03", "2020-02-03"], False),
        (["20210503T081500", "20210504T000000"], ["2021-05-03 08:15", "2021-05-04 00:00"], False),
        (["2020Q1", "Q3 2021", "2021-Q4"], ["2020-01-01", "2021-07-01", "2021-10-01"], False),
        (["2020-W02", "2021-W01-3"], ["2020-01-06", "2021-01-06"], False),
        (["20210503", "20211231"], ["2021-05-03", "2021-12-31"], True),
        (["202105", "202112"], ["2021-05-01", "2021-12-01"], True),
        (["1620000000", "1620003600"], ["2021-05-03 00:00", "2021-05-03 01:00"], True),
        (["1620000000000", "1620003600000"], ["2021-05-03 00:00", "2021-05-03 01:00"], True),
    ],
)
def test_dates_as_programs_write_them(cells, expected, is_named):
    kinds = {"value": "date"} if is_named else None
    assert column(cells, column_kinds=kinds).tolist() == pd.to_datetime(expected).tolist()


@pytest.mark.parametrize(
    ("name", "cells", "advice"),
    [
        ("month", range(202101, 202107), "--date"),
        ("sold", range(20210101, 20210130), "--date"),
        ("timestamp", range(1620000000, 1620000009), "--date"),
        ("zip_code", [10115, 80331, 10115], "--category"),
        ("bearing", [f"{k:03}" for k in range(0, 360, 7)], "--number"),
        ("rating", [1, 2, 3, 4, -99], "--missing -99,"),
        ("health", [1, 2, 3, 4, 5, 77, 99], "--missing 77 --missing 99,"),
        ("trust", [*range(11), 97, 98, 99], "--missing 97 --missing 98 --missing 99,"),
        ("vote", [-9, -8, -1, 1, 2, 3], "--missing -9 --missing -8 --missing -1,"),
    ],
)
def test_a_matter_of_judgement_names_its_option(name, cells, advice):
    with pytest.warns(UserWarning, match=advice):
        read(pd.DataFrame({name: cells, "other": "x"}).to_csv(index=False))


def test_a_scale_that_runs_through_nine_has_no_codes():
    assert column(list(map(str, range(-9, 10)))).min() == -9
