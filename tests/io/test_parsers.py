"""A column is read in new rows as it was in training."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import quietly, read

from dubito.cli.options import Reading
from dubito.cli.reading import Table, names_in
from dubito.common import notes
from dubito.common.specs import to_json
from dubito.data.roles import cast
from dubito.data.schema import Schema
from dubito.data.targets import Targets
from dubito.io.files.formats import read_raw
from dubito.io.files.writer import write_table
from dubito.io.frames import as_frame
from dubito.io.options import ReadOptions
from dubito.persistence.registries import COLUMNS


def text_of(cells, sep="\t"):
    return f"v{sep}w\n" + "".join(f"{cell}{sep}{k % 7}\n" for k, cell in enumerate(cells))


def learned(frame):
    """By way of a model file's JSON."""
    with warnings.catch_warnings(action="ignore"):
        columns = Schema.fit(frame, True, {})[0].columns
    return Schema(tuple(map(COLUMNS.from_json, json.loads(json.dumps(to_json(columns))))), True)


class Model:
    """As much of a fitted one as the commands' reading needs."""

    def __init__(self, schema):
        self.schema = schema

    def rows(self, content):
        raw = read_raw(io.BytesIO(content), ReadOptions(names=names_in(self)))
        return Table(raw, Reading()).inputs_for(self)


def days(text):
    return (pd.Timestamp(text) - pd.Timestamp(0)) / pd.Timedelta(days=1)


HOURS = [f"2023-06-{day:02} 06:00:00-07:00" for day in (1, 2, 3)]
CASES = [
    (["412K", "1.9M", "87K"], "2.5M", 2.5e6),
    (["$412K", "$1.9M", "$87"], "$3K", 3000),
    (["412 g", "1.9 kg", "87 g"], "0.5 kg", 500),
    (["2 kg", "3 kg", "4.5 kg"], "500 g", 0.5),
    (["2 kg", "3 kg", "4.5 kg"], "1 lb", 0.45359237),
    (["20 °C", "3 °C", "4.5 °C"], "50 °F", 10),
    (["5 mg/L", "3 mg/L", "4.5 mg/L"], "250 µg/L", 0.25),
    (["52:10", "1:02:30", "47:55"], "45:00", 0.75),
    (["1h 30m", "45m", "2h 5m"], "30m", 0.5),
    (["600 s", "3000 s", "4500 s"], "0:45:00", 2700),
    (["0,412", "1,9", "0,87"], "1,234", 1.234),
    (["1.412,5", "1,9", "0,87"], "1.234", 1234),
    (["41.2W", "1.9E", "8.7W"], "3.5W", -3.5),
    (["1.5", "2.5", "3.5", "4.5e"], "7.5e", 7.5),
    (["1", "2", "3", "too hot"], "too hot", np.nan),
    (["13/01/2020", "14/02/2020", "15/03/2020"], "01/02/2020", days("2020-02-01")),
    (["12/17/90", "6/2/50", "5/25/68"], "1/2/30", days("1930-01-02")),
    (HOURS, "2023-06-10 14:00", days("2023-06-10 21:00")),
    (HOURS, "2023-06-10T14:00Z", days("2023-06-10 14:00")),
    (["2023-01-05", "2023-02-05", "2023-03-09"], "1679270400000", days("2023-03-20")),
    (["13/02/20", "14/03/18", "15/03/15", "2/3/85", "1/2/55"], "1/2/55", days("1955-02-01")),
    (["20", "21", "22", "23", "no"], "no", np.nan),
    (["5 mW", "3 mW", "4 mW"], "2 MW", 2e9),
    (["1 kg", "2 kg", "3 kg"], "200 gr", 0.2),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("cells", "new", "value"), CASES)
def test_one_new_cell_in_a_file_and_in_python(cells, new, value):
    for frame in (read(text_of(cells)), pd.DataFrame({"v": cells})):
        model = Model(learned(frame.assign(w=range(len(cells)))))
        for rows in (model.rows(text_of([new], ";").encode()), pd.DataFrame({"v": [new]})):
            np.testing.assert_allclose(model.schema.columns[0].parse(rows["v"]), [value])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", [0, 3, 7, 17])
def test_a_new_file_that_was_read_without_the_model(case):
    cells, new, value = CASES[case]
    column = learned(read(text_of(cells))).columns[0]
    np.testing.assert_allclose(column.parse(read(text_of([new]))["v"]), [value])


@pytest.mark.parametrize(
    ("cells", "new", "cause"),
    [
        (["2 kg", "3 kg", "4.5 kg"], "5 m", "is in 'm', and the model learned it in 'kg'"),
        (["$2", "$3", "$4.5"], "5 €", "is in '€'"),
        (["-26.0", "1.5", "9.9"], "33.9S", "'33.9S' in row 1.*bare numbers"),
        (["26", "15", "99"], "2.5M", "bare numbers"),
        (["600 s", "3000 s", "4500 s"], "45:00", "hours or minutes"),
        (["26", "15", "99"], "many", "must hold numbers, and has 'many' in row 1"),
        ([HOURS[0], "2023-12-01 06:00-08:00"], "2023-06-10 14:00", "no zone"),
    ],
)
def test_what_cannot_be_settled_is_refused(cells, new, cause):
    with pytest.raises(ValueError, match=cause):
        Model(learned(quietly(text_of(cells)))).rows(text_of([new]).encode())


def test_a_latitude_takes_compass_points():
    column = learned(pd.DataFrame({"lat": [-46.0, 1.5, 9.9]})).columns[0]
    with pytest.warns(UserWarning, match="south and west"):
        assert column.parse(pd.Series(["33.9S", "2.0N"])).tolist() == [-33.9, 2]


def test_codes_for_a_gap_are_remembered():
    schema = learned(read("age,kind\n30,a\n99,99\n120,b\n45,a\n", missing="99"))
    coded, blank = (schema.encode({"age": own, "kind": own}).values for own in (99, None))
    np.testing.assert_array_equal(coded, blank)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_code_is_a_bare_number():
    column = learned(read(text_of(["999K", "1.2M", "999", "5K"]), missing="999")).columns[0]
    found = [column.parse(pd.Series([cell]))[0] for cell in ("999K", "999.0", "999+")]
    np.testing.assert_array_equal(found, [999_000, np.nan, 999])


def test_a_record_of_the_reading_does_not_outlive_an_edit():
    frame = read(text_of(["0", "1 kg", "2 kg", "3 kg"]), missing="0")
    parser = learned(frame.assign(v=1000 * frame["v"].fillna(0))).columns[0].parser
    assert (parser.missing, parser.unit) == ((), None)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_another_column_does_not_overrule_a_trained_mark_and_one_row_keeps_its_units():
    model = Model(learned(read("v;w\n[kg];\n1,234;1.5\n2,5;2.5\n3,111;1.5\n")))
    assert model.rows(b"v;w\n1,234;1.5\n")["v"].tolist() == [1.234]
    assert model.rows(b"v,w\n[g],[m]\n1500,2.5\n")["v"].tolist() == [1.5]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_errors_and_upper_ends_take_their_targets_unit():
    frame = read("y,e,u\n4.2 kg,100 g,4700 g\n5.5 kg,200 g,6000 g\n")
    roles = cast(frame, {"error": "e", "upper": "u"}, Targets.of(frame["y"])[0].units)
    found = [own.read(frame[name][1:], np.ones(1, bool)) for name, own in roles.items()]
    np.testing.assert_allclose(found, [[0.2], [6.0]])


def test_a_censored_target_stays_so_and_keeps_its_unit_and_its_least_value():
    cells = ["<5 mg", "T", "7.125 mg", *(f"{k}.5 mg" for k in range(8, 20))]
    with pytest.warns(UserWarning, match="'<5' in row 1, 'T' in row 2. Those stay text"):
        y = read(text_of(cells))["v"]
    with pytest.warns(UserWarning, match="below its least value, 5"):
        targets, bounds = Targets.of(y)
    assert bounds.texts(0, np.arange(3)) == ["< 5", "< 5", "7.125"]
    with warnings.catch_warnings(action="ignore"):
        later = targets.read(pd.Series(["T", "0.02 g", ">1 g"]))
    assert later.texts(0, np.arange(3)) == ["< 5", "20", "> 1000"]


def test_columns_named_by_numbers_are_matched_by_those():
    values = np.random.default_rng(0).normal(size=(20, 3))
    for names in ([900, 910, 920], [0, 1, 2], [2, 0, 1]):
        frame = pd.DataFrame(values, columns=names)
        schema = Schema.fit(*as_frame(frame), {})[0]
        expected = schema.encode(frame[:3]).values
        with notes.silenced():  # that the array has no names
            np.testing.assert_array_equal(schema.encode(values[:3]).values, expected)
        for rows in (frame[:3].iloc[:, ::-1], frame[:3].sort_index(axis=1)):
            np.testing.assert_array_equal(schema.encode(rows).values, expected)


STYLES = {
    "plain": lambda k: f"{k / 8}",
    "commas": lambda k: f"{k / 1000}".replace(".", ","),
    "thousands": lambda k: f"{k:,}",
    "multiplied": lambda k: f"{k / 1000}M" if k > 999 else f"{k}K",
    "weights": lambda k: f"{k / 1000} kg" if k > 999 else f"{k} g",
    "race": lambda k: f"{k // 60 + 20}:{k % 60:02}" if k < 2400 else f"1:{k % 60:02}:00",
    "compass": lambda k: f"{k / 100}{'EW'[k % 2]}",
    "limits": lambda k: "<100" if k < 100 else "n.d." if k % 50 == 3 else str(k),
    "coded": lambda k: "-999" if k % 3 == 0 else str(k),
    "padded": lambda k: f"{k % 5:03}",
    "labels": lambda k: ["oak", "Oak", "ash", "NA", "1"][k % 5],
    "day first": lambda k: f"{pd.Timestamp('1995') + pd.Timedelta(days=k):%d/%m/%y}",
    "zoned": lambda k: str(pd.Timestamp("2020", tz="+05:30") + pd.Timedelta(hours=k)),
    "quarters": lambda k: f"{2000 + k % 20}Q{1 + k % 4}",
}
ANCHORS = [15, 50, 740, 1234, 1500, 2501, 2999]  # these show each style


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=30)
@given(
    styles=st.lists(st.sampled_from(sorted(STYLES)), min_size=1, max_size=4, unique=True),
    numbers=st.lists(st.integers(1, 2999), min_size=3, max_size=12),
    ending=st.sampled_from([".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ""]),
    data=st.data(),
)
def test_any_rows_in_any_format_and_order_are_read_as_in_the_whole(
    styles, numbers, ending, data, tmp_path_factory
):
    """A prediction depends on a row's features alone, which `tests/core` shows."""
    cells = pd.DataFrame({own: map(STYLES[own], ANCHORS + numbers) for own in styles})
    frame = read(cells.assign(end="x").to_csv(index=False), missing="-999")[styles]
    model = Model(learned(frame))
    rows = data.draw(st.lists(st.integers(0, len(cells) - 1), min_size=1, max_size=3, unique=True))
    some = cells.iloc[rows][data.draw(st.permutations(styles))].assign(end="x")
    if ending:
        write_table(some, path := tmp_path_factory.mktemp("rows") / f"new{ending}")
        some = model.rows(path.read_bytes())
    whole = model.schema.encode(frame).values
    np.testing.assert_allclose(model.schema.encode(some).values, whole[rows], atol=1e-12)
