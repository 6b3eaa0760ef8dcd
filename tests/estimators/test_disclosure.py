"""What a model file and an exported graph hold of their training rows."""

import numpy as np
import pandas as pd
import pytest
from saved_models import FILES
from test_exporting import assert_agrees, run

import dubito
from dubito import BNNClassifier, BNNRegressor
from dubito.data.columns.base import blurred, rounded_outwards
from dubito.data.schema import Schema
from dubito.estimators.base import fitted_of
from dubito.model.terms.curve import curves

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Note")
QUICK = {"effort": "quick", "random_state": 0}


def words(count, seed=0):
    letters = np.random.default_rng(seed).choice(list("aeioubdgklmnprst"), (count, 8))
    return np.array(["".join(own).title() for own in letters], object)


def staff(twice):
    """Which of 260 people each row is of."""
    return np.r_[:260, :twice]


def written(model, folder):
    model.save(folder / "m")
    model.export(folder / "m.onnx")
    return ((folder / "m").read_bytes() + (folder / "m.onnx").read_bytes()).lower()


def kind_of(name, values, kinds):
    frame = pd.DataFrame({name: values, "x": np.sin(np.arange(len(values)))})
    return Schema.fit(frame, True, kinds)[0].columns[0].kind


def test_an_address_is_not_stored_and_returns_nobodys_salary(tmp_path):
    rng, who = np.random.default_rng(0), staff(40)
    X = pd.DataFrame({"email": (words(260) + "@example.org")[who], "grade": who % 4})
    y = 5e4 + 2e3 * X["grade"] + rng.normal(0, 15_000, 260)[who] + rng.normal(0, 200, 300)
    with pytest.warns(UserWarning, match="Set aside 'email' as an identifier"):
        model = BNNRegressor(**QUICK).fit(X, y)
    assert model.diagnostics_.ok
    assert np.median(np.abs(model.predict(X) - y)) > 8000
    assert b"example.org" not in written(model, tmp_path)


@pytest.mark.parametrize(
    ("name", "labels", "twice"),
    [
        ("email", words(260) + "@example.org", 260),
        ("from", words(260) + " " + words(260, 1) + " <" + words(260) + "@example.org>", 40),
        ("name", words(20).repeat(13) + " " + np.tile(words(13, 1), 20), 40),
        ("Customer", words(260) + ", " + words(260, 1), 40),
        ("login", words(260) + "." + words(260, 1), 80),
        ("invoice", np.array([f"INV-{k % 20}-{k // 20}" for k in range(260)]), 40),
        ("employee_id", np.random.default_rng(0).permutation(260) + 1000, 40),
    ],
)
def test_a_column_that_identifies_rows_is_set_aside_unless_it_is_named(name, labels, twice):
    assert kind_of(name, labels[staff(twice)], {}) == "ignored"
    assert kind_of(name, labels[staff(twice)], {name: "category"}) == "category"


def test_a_column_that_is_mostly_empty_is_an_identifier_only_if_its_labels_hardly_recur():
    assert kind_of("berth", [*words(260)[staff(60)], *[None] * 700], {}) == "category"
    assert kind_of("berth", [*words(260)[staff(10)], *[None] * 700], {}) == "ignored"


@pytest.fixture(scope="module")
def orders():
    """Suppliers on two or three rows, one on many, and depots that are groups."""
    rng, names = np.random.default_rng(0), words(101)
    codes = np.r_[:100, :100, :50, [100] * 30]
    X = pd.DataFrame({"supplier": names[codes], "depot": words(40, 1)[rng.permutation(280) % 40]})
    X.loc[0, "supplier"] = f" {names[0].upper()}"
    effects = rng.normal(size=101)[codes]
    y = effects + rng.normal(0, 0.3, 280)
    return X, effects, BNNRegressor(roles={"group": "depot"}, **QUICK).fit(X, y)


def respelled(X):
    names = X["supplier"][1:7].tolist()
    forms = [names[0].upper(), names[1].lower(), X["supplier"][0], "nobody", None, names[2]]
    return X[:6].assign(supplier=forms)


def test_a_supplier_seen_twice_is_learned_and_its_name_is_not_stored(orders, tmp_path):
    X, effects, model = orders
    assert model.diagnostics_.ok
    assert np.std(model.predict(X) - effects) < 0.3
    content = written(model, tmp_path)
    stored = {own for own in X.to_numpy().ravel() if own.strip().lower().encode() in content}
    assert stored == {X["supplier"].iloc[-1]}
    assert X["supplier"][1] in fitted_of(model).schema.columns[0].levels


def test_a_loaded_model_predicts_and_exports_the_same(orders, tmp_path):
    X, _, model = orders
    content, loaded = written(model, tmp_path), dubito.load(tmp_path / "m")
    loose = X[1:4].assign(supplier=X["supplier"][1:4].str.swapcase() + ".")
    for rows in (X, respelled(X), loose, X.iloc[5].to_dict()):
        np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert_agrees(model, pd.concat([respelled(X), X[-5:]]), tmp_path)
    graph = (tmp_path / "m.onnx").read_bytes()
    assert len(written(loaded, tmp_path)) == len(content)
    assert (tmp_path / "m.onnx").read_bytes() == graph


def test_a_loaded_model_takes_the_names_from_the_rows_that_it_is_given(orders, tmp_path):
    X, _, model = orders
    model.save(tmp_path / "m")
    shown = set(dubito.load(tmp_path / "m").partial_dependence(X[1:9], "supplier")["value"])
    assert {own for own in shown if not own.startswith("(rare")} == {
        *X["supplier"][1:9],
        X["supplier"].iloc[-1],
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_update_counts_on_and_conceals_its_own_rare_labels(orders, tmp_path):
    X, effects, model = orders
    model.save(tmp_path / "m")
    rows = np.r_[[1] * 12, 2, 3]
    new = X.iloc[rows].assign(supplier=[*X["supplier"][rows[:-1]], "Latecomer"])
    y = effects[rows] + np.random.default_rng(1).normal(0, 0.3, 14)
    model = dubito.load(tmp_path / "m").update(new, y)
    assert len(fitted_of(model).schema.columns[0].levels) == 102
    content = written(model, tmp_path)
    found = [own.lower().encode() in content for own in new["supplier"].unique()]
    assert found == [True, False, False]
    both = pd.concat([X, new])
    np.testing.assert_array_equal(dubito.load(tmp_path / "m").predict(both), model.predict(both))


def test_frequencies_count_as_rows_and_other_weights_do_not():
    frame = pd.DataFrame({"town": ["Ashby", "Brill"] * 3, "flag": ["yes"] + ["no"] * 5})
    town, flag = Schema.fit(frame, True, {}, weight=np.array([9.0, 1.0] * 3))[0].columns
    assert town.concealed(counted=True).levels == ("Ashby", "(rare 2)")
    assert town.concealed(counted=False).levels == ("(rare 1)", "(rare 2)")
    assert flag.concealed(counted=False) is flag


def test_an_older_file_is_concealed_when_it_is_saved_again(tmp_path):
    old = dubito.load(FILES / "v5-default.dubito")
    old.save(tmp_path / "m")
    before, after = (fitted_of(own).schema.columns[2] for own in (old, dubito.load(tmp_path / "m")))
    rare = [own for own, rows in zip(before.levels, before.counts, strict=True) if rows < 10]
    assert rare
    assert not set(rare) & set(after.levels)
    assert list(after.codes(before.levels)) == [0, 1, 2]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_forecast_numbers_the_short_series_unless_it_is_given_their_names(shops, tmp_path):
    past = shops[0].drop(shops[0].index[:90][shops[0]["shop"][:90] == "c"])
    model = BNNRegressor(roles={"group": "shop"}, **QUICK).fit(
        past[["month", "shop"]], past["sales"]
    )
    model.save(tmp_path / "m")
    loaded = dubito.load(tmp_path / "m")
    with pytest.warns(UserWarning, match="rare labels of 'shop'"):
        found = loaded.forecast(1)
    assert list(found["shop"]) == ["a", "b", "(rare 3)"]
    pd.testing.assert_frame_equal(found.replace("(rare 3)", "c"), model.forecast(1))
    named = loaded.forecast(1, pd.DataFrame({"shop": ["a", "b", "c"]}))
    pd.testing.assert_frame_equal(named, model.forecast(1))


def test_only_a_graph_with_rare_labels_needs_onnx_runtime(houses, tmp_path):
    model = BNNClassifier((), **QUICK).fit(houses[0], houses[1] > 200)
    assert b"com.microsoft" not in written(model, tmp_path)
    assert len(run(tmp_path / "m.onnx", houses[0])["label"]) == 160


@pytest.mark.parametrize("copies", [1, 2])
def test_no_summary_is_a_value_that_few_rows_have(copies):
    rng = np.random.default_rng(0)
    income = np.append(rng.lognormal(10, 1, 100).round(2), 1e9).repeat(copies)
    born = pd.Timestamp("1950") + pd.to_timedelta(rng.choice(20_000, 101, False), "D")
    frame = pd.DataFrame({"income": income, "born": born.repeat(copies)})
    schema, encoded, x = Schema.fit(frame.replace(1e9, 1234567891.0), True, {}, enrich=True)
    quantiles = schema.related(encoded, x, np.ones(len(x))).relations.quantiles
    number, date = (own.concealed(counted=False) for own in schema.columns)
    assert not np.isin([*number.quantiles, number.low, number.high], [*income, 1234567891]).any()
    assert max(number.quantiles) < 1e6
    assert not np.isin([date.low, date.center, date.high], (born - pd.Timestamp(0)).days).any()
    for curve in curves(schema, x, 1):
        summaries = np.append(curve.knots, quantiles[:, curve.feature])
        assert np.abs(summaries[:, None] - x[:, curve.feature]).min() > 2e-6


def test_blurring_keeps_common_values_and_commutes_with_units():
    values = np.r_[np.zeros(50), np.random.default_rng(0).lognormal(size=50), np.ones(10)]
    found = blurred(values, values)
    assert np.array_equal(found == values, np.isin(values, [0, 1]))
    assert np.all(np.diff(found[np.argsort(values)]) >= 0)
    np.testing.assert_allclose(blurred(*[1.8 * values + 32] * 2), 1.8 * found + 32)


@pytest.mark.parametrize(
    ("ends", "rounded"),
    [((21_345.0, 103_211.0), (21_000, 104_000)), ((0.0, 1.0),) * 2, ((-0.123, 0.3), (-0.13, 0.3))],
)
def test_a_range_is_rounded_outwards(ends, rounded):
    assert tuple(rounded_outwards(*ends).values()) == rounded
