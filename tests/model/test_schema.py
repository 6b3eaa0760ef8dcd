import io

import numpy as np
import pandas as pd
import pytest

from dubito import read_table
from dubito.data.schema import Schema
from dubito.io.cells.labels import NEW_LABEL, match_labels
from dubito.preprocessing.screening import find_leak
from dubito.preprocessing.surrogate import uncoded


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(frame, kinds=None):
    schema, encoded, x = Schema.fit(frame, True, kinds or {}, enrich=True)
    return schema, {name: x[:, own] for name, own in zip(encoded, schema.slices, strict=True)}


def test_later_tables_are_matched_by_name(houses):
    inputs = houses[0]
    schema, features = fit(inputs)
    other = inputs[["zone", "age", "area"]].rename(columns=lambda name: f" {name.upper()}")
    other = other.assign(extra=1, **{" ZONE": inputs["zone"].str.upper()})
    np.testing.assert_array_equal(schema.encode(other).values, np.hstack(list(features.values())))
    with pytest.raises(ValueError, match="no column 'age'"):
        schema.encode(inputs.drop(columns="age"))


def test_identifiers_and_row_numbers_are_set_aside(rng):
    frame = pd.DataFrame(
        {
            "instant": np.arange(1, 61),
            "CustomerId": rng.permutation(60) + 5000,
            "serial": [f"A{n}" for n in range(60)],
            "remark": [f"the customer said thing {n}" for n in range(60)],
            "day": np.arange(1, 61),
            "humid": rng.permutation(60),
        }
    )
    schema, features = fit(frame)
    assert list(features) == ["remark", "day", "humid"]
    with pytest.warns(UserWarning, match="Set aside") as said:
        schema.report_set_aside()
    assert len(said) == 2
    assert "instant" in fit(frame, kinds={"instant": "number"})[1]


def test_dates_become_trend_and_season():
    days = pd.date_range("2020-01-01", periods=1000)
    schema, features = fit(pd.DataFrame({"when": days.strftime("%d/%m/%Y")}))
    for signal in (np.arange(1000), np.cos(2 * np.pi * days.dayofyear / 365.25)):
        design = np.column_stack([features["when"], np.ones(1000)])
        assert np.corrcoef(design @ np.linalg.lstsq(design, signal)[0], signal)[0, 1] > 0.999
    ambiguous = schema.encode(pd.DataFrame({"when": ["01/02/2020"]}))
    np.testing.assert_array_equal(ambiguous.values[0], features["when"][31])


def test_a_stand_ins_view_of_many_levels_keeps_the_signal_and_leaks_nothing(rng):
    codes, noise = rng.integers(2000, size=20_000), rng.normal(size=20_000)
    effect, x = rng.normal(size=2000)[codes], codes[:, None] + 1.0
    features = uncoded(x, {0: 2001}, (effect + noise)[:18_000] / 2**0.5, 8)
    assert features.shape[1] < 12
    for rows in (slice(18_000), slice(18_000, None)):
        assert np.corrcoef(features[rows, 0], effect[rows])[0, 1] > 0.9
    assert abs(np.corrcoef(uncoded(x, {0: 2001}, noise, 8)[:, 0], noise)[0, 1]) < 0.03


def test_a_wild_value_does_not_flatten_its_column(rng):
    values = np.append(rng.normal(size=99), 1e9)
    features = fit(pd.DataFrame({"a": values}))[1]["a"]
    assert features[:99, 0].std() == pytest.approx(1)
    assert features.max() < 50


def test_a_skewed_column_gets_a_log_like_feature(rng):
    logs = rng.normal(0, 1.5, 500)
    features = fit(pd.DataFrame({"a": np.exp(logs)}))[1]["a"]
    assert np.corrcoef(features[:, 1], logs)[0, 1] > 0.97


def test_leaks_are_found_and_strong_inputs_are_not(rng):
    blocks = {name: rng.normal(size=(200, 1)) for name in "abcd"}
    a, b = blocks["a"][:, 0], blocks["b"][:, 0]
    assert find_leak(blocks, 2 * a + b, classes=False) == ["a", "b"]
    assert find_leak(blocks, np.exp(b), classes=False) == ["b"]
    assert find_leak(blocks, 1.0 * (b > 0), classes=True) == ["b"]
    assert find_leak(blocks, 2 * a + b + rng.normal(0, 0.1, 200), classes=False) == []
    assert find_leak(blocks, 1.0 * (a + b > 0), classes=True) == []


def test_the_order_of_day_and_month_carries_over_from_the_file():
    schema, _ = fit(read_table(io.StringIO("when,x\n01/13/2024,1\n02/14/2024,2\n")))
    assert schema.columns[0].parser.order == "mdy"


def test_only_booleans_have_interchangeable_spellings():
    assert match_labels(["TRUE", "0"], ["no", "yes"]) == [1, 0]
    assert match_labels(["No", "m"], ["F", "M"]) == [NEW_LABEL, 1]


@pytest.mark.parametrize(
    ("longitudes", "west", "mean", "east"),
    [
        ([170, 172, 174, 176, -170], 170, 176.4, -170),
        ([-170, -172, -174, -176, 170], 170, -176.4, -170),
        ([350, 2, 4, 6, 8], 350, 2, 8),
        ([-8, -2, 0, 2, 3], -8, -1, 3),
    ],
)
def test_a_longitude_is_described_in_the_tables_own_degrees(longitudes, west, mean, east):
    frame = pd.DataFrame({"lat": [1.5, 2, 3, 4, 5], "lon": np.array(longitudes, float)})
    described = Schema.fit(frame, True, {}, places=("lat", "lon"))[0].columns[1].describe()
    assert [described[key] for key in ("min", "mean", "max")] == pytest.approx([west, mean, east])


def test_fractions_where_training_had_percentages_are_warned_of():
    frame = pd.DataFrame({"share": np.linspace(30, 90, 20)})
    schema = Schema.fit(frame, True, {})[0]
    with pytest.warns(UserWarning, match="check the column's units"):
        schema.encode(frame / 100)
