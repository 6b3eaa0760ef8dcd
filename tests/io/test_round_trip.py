"""Write a generated table in a random dialect, and read the same values back."""

import csv
import datetime
import io
import warnings

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from dubito import read_table

HEADER = ["amount", "word", "day", "code"]
WORDS = ["oak", "Élan vital", "a, b", "x;y", 'say "hi"', "None", "größer", "either|or"]
ROWS = st.lists(
    st.tuples(
        st.none() | st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
        st.sampled_from(WORDS),
        st.none() | st.dates(datetime.date(1950, 1, 1), datetime.date(2050, 1, 1)),
        st.integers(0, 999).map("{:04}".format),
    ),
    min_size=2,
    max_size=25,
)
# This row shows the decimal mark and the order of day and month.
FIRST = (1234.5, "oak", datetime.date(2020, 1, 31), "0001")


@given(
    rows=ROWS,
    sep=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    money=st.sampled_from(["{}", "${}", "{} €", "{}%", " {} ", "{} kg", "{} m²", "CHF {}", "{}*"]),
    dates=st.sampled_from(
        [
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d %b %Y",
            "%Y-%m-%d 00:00 UTC",
        ]
    ),
    gap=st.sampled_from(["", "NA", "n/a", "?", "NULL"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Report"], []], [["Report", "", "", ""]]]),
    inside=st.sampled_from([[], [HEADER], [["# a remark"]], [[], ["Second part"], HEADER]]),
    footer=st.sampled_from([[], [[], ["Source: a survey"]], [["* provisional"]]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_round_trip(
    rows, sep, marks, money, dates, gap, ending, quoting, title, inside, footer, encoding
):
    rows = [FIRST, *rows]
    translation = str.maketrans({",": marks[0], ".": marks[1]})
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, lineterminator=ending, quoting=quoting)
    writer.writerows([*title, HEADER])
    for index, (amount, word, day, code) in enumerate(rows):
        writer.writerows(inside * (index == 2))
        number = gap if amount is None else money.format(f"{amount:,.2f}".translate(translation))
        writer.writerow([number, word, day.strftime(dates) if day else gap, code])
    writer.writerows(footer)

    with warnings.catch_warnings(action="ignore"):
        frame = read_table(io.BytesIO(text.getvalue().encode(encoding)))
    amounts, words, days, codes = zip(*rows, strict=True)
    np.testing.assert_array_equal(frame["amount"], np.array(amounts, float))
    assert frame["word"].tolist() == list(words)
    assert [None if pd.isna(day) else day.date() for day in frame["day"]] == list(days)
    assert frame["code"].tolist() == list(codes)
