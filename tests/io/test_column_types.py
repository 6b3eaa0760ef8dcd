"""Units, durations, tags, zones and the column types of other libraries."""

import datetime
import itertools
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dubito import BNNRegressor
from dubito.data.schema import Schema
from dubito.data.targets import ClassTarget
from dubito.io.cells.interpret import infer, parse
from dubito.io.frames import as_frame

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")


def fitted(values):
    """The column that those cells become, after it has read them again."""
    frame = pd.DataFrame({"c": values, "x": np.sin(np.arange(len(values)))})
    schema, _, x = Schema.fit(as_frame(frame)[0], True, {})
    np.testing.assert_array_equal(schema.encode(frame).values, x)
    np.testing.assert_array_equal(schema.encode(frame[:2]).values, x[:2])
    assert len(schema.columns[0].typical(5)) == 5
    return schema.columns[0]


def read_in(unit, cell):
    parser = infer(pd.Series([f"{own} {unit}" for own in (1.5, 2, 7)]), "c")[1]
    return parse(pd.Series([cell]), "c", parser).values[0]


@pytest.mark.parametrize(
    ("unit", "cell", "value"),
    [
        ("Mb/s", "3 MB/s", 24),
        ("Mbps", "3 MBps", 24),
        ("Mbps", "3 Gbit/s", 3000),
        ("GB", "16 Gb", 2),
        ("GB", "16 gb", 16),
        ("MB", "2 GB", 2000),
        ("cal", "2 Cal", 2000),
        ("km", "10 NM", 18.52),
        ("nm", "1 NM", 1.852e12),
        ("rpm", "2 Hz", 120),
        ("Hz", "90 rpm", 1.5),
        ("rad/s", "60 rpm", 2 * np.pi),
        ("kg", "3 KG", 3),
    ],
)
def test_a_unit_keeps_the_meaning_of_its_case(unit, cell, value):
    assert read_in(unit, cell) == pytest.approx(value)


@pytest.mark.parametrize(("unit", "cell"), [("mm", "3 mM"), ("Nm", "3 nm"), ("Hz", "3 Mb/s")])
def test_a_unit_of_another_quantity_is_refused(unit, cell):
    with pytest.raises(ValueError, match=f"learned it in '{unit}'"):
        read_in(unit, cell)


@pytest.mark.parametrize(
    ("cells", "minutes", "parts"),
    [
        (["0:30", "9:15", "21:00", "1:02:30"], [0.5, 9.25, 21, 62.5], "minutes and seconds"),
        (["8:30", "17:00", "12:15:30"], [510, 1020, 735.5], "hours and minutes"),
    ],
)
def test_short_durations_beside_long_ones_are_read_with_a_note(cells, minutes, parts):
    with pytest.warns(UserWarning, match=f"as {parts}"):
        found = infer(pd.Series(cells), "length")[0].values
    np.testing.assert_allclose(60 * found, minutes)


def dishes(sign):
    rng = np.random.default_rng(0)
    tags = np.array(["vegan", "spicy", "cold", "nuts", "fried", "sweet", "raw", "fish", "rice"])
    has = np.array(list(itertools.product([False, True], repeat=9)))[1:]
    has = rng.permutation(has)[:320]
    X = pd.DataFrame({"tags": [sign.join(tags[own]) for own in has], "x": rng.normal(size=320)})
    return X, has @ rng.normal(0, 1.5, 9) + X["x"] + rng.normal(0, 0.5, 320)


@pytest.mark.parametrize("sign", [*";,/+_-", ", ", " | "])
def test_tags_are_read_alike_whichever_sign_joins_them(sign):
    found, expected = (Schema.fit(dishes(own)[0], True, {})[2] for own in (sign, "|"))
    np.testing.assert_array_equal(found, expected)


def test_tags_are_learned():
    X, y = dishes("|")
    model = BNNRegressor(effort="quick", random_state=0).fit(X[:220], y[:220])
    assert model.diagnostics_.ok
    assert np.sqrt(np.mean((model.predict(X[220:]) - y[220:]) ** 2)) < 0.62


def days(year):
    return [datetime.date(year, 1, 1) + datetime.timedelta(37 * k) for k in range(30)]


@pytest.mark.parametrize("year", [1620, 2020, 2450])
@pytest.mark.parametrize(
    "form",
    [
        lambda day: day,
        lambda day: pd.Period(day, "D"),
        *(f"{{:{own}}}".format for own in ("%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%Y-%m-%dT00:00Z")),
    ],
)
def test_dates_of_any_century_are_dates(year, form):
    column = fitted(pd.Series([*map(form, days(year)), None], dtype=object))
    assert (column.kind, column.describe()["min"]) == ("date", f"{year}-01-01")


@pytest.mark.parametrize("end", [datetime.date.max, datetime.date.min])
def test_a_placeholder_among_date_objects_is_missing(end):
    assert fitted([*days(2020), end]).missing == 1


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "Etc/GMT+5", "US/Eastern", "America/Port-au-Prince"]
)
def test_a_zone_is_kept(zone):
    times = [
        datetime.datetime.combine(own, datetime.time(10), ZoneInfo(zone)) for own in days(2020)
    ]
    first = times[0].astimezone(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S")
    for cells in (
        times,
        [f"{own:%Y-%m-%d %H:%M} {zone}" for own in times],
        [f"{own.isoformat()}[{zone}]" for own in times],
    ):
        column = fitted(pd.Series(cells, dtype=object))
        assert (column.zone, column.describe()["min"]) == (zone, first)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (pa.array([[1, 2], [3]] * 10), "category"),
        (pa.array([{"a": 1}, {"a": 2}] * 10), "category"),
        (pa.array(["p", "q"] * 10, pa.string_view()), "category"),
        (pa.array(["1.5", "2"] * 10, pa.string_view()), "number"),
        (pa.array([pa.MonthDayNano([k % 2, 0, 0]) for k in range(20)]), "category"),
        (pa.array(days(1620)), "date"),
        (pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 2)] * 10), "category"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_the_types_of_arrow_and_pandas_are_read(cells, kind):
    cells = pd.arrays.ArrowExtensionArray(cells) if isinstance(cells, pa.Array) else cells
    assert fitted(cells).kind == kind


def test_a_target_of_lists_is_refused_by_name():
    with pytest.raises(ValueError, match="'genres' holds lists"):
        ClassTarget.of(pd.Series([["a"], ["a", "b"]], name="genres"))
