"""Which dates are the time: a column, the index, or a year and its parts."""

import copy
import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from typer.testing import CliRunner

import dubito
from dubito import BNNRegressor, plots
from dubito.cli.app import app
from dubito.data.date_parts import DateParts
from dubito.fitting.fit import encode
from dubito.forecast.time_column import time_columns

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)
SMALL = {"hidden": (), "effort": "quick", "draws": 20, "random_state": 0}
MONTHS = pd.date_range("2015", periods=48, freq="MS", name="when")
PRICE = np.random.default_rng(0).normal(size=48).round(2)
Y = pd.Series(np.random.default_rng(1).normal(size=48).cumsum() + PRICE, name="y")
TABLES = {
    "column": pd.DataFrame({"when": MONTHS, "price": PRICE}),
    "parts": pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "price": PRICE}),
    "index": pd.DataFrame({"price": PRICE}, MONTHS),
}
either = pytest.mark.parametrize("form", ["parts", "index"])


def time_of(rows, y=Y, **arguments):
    model = BNNRegressor(**arguments)
    return time_columns(encode(model._config(), model._targets, rows, y, None))


def sales(seed, count=500):
    rng = np.random.default_rng(seed)
    day, term, age = (rng.integers(*ends, count) for ends in ((0, 1000), (90, 730), (7e3, 2e4)))
    dates = {"born": day - age, "sold": day, "expires": day + term}
    rows = pd.DataFrame(
        {name: pd.to_datetime(18_000 + own, unit="D") for name, own in dates.items()}
    )
    rows["x"] = rng.normal(size=count)
    effects = {
        "trend": day / 300,
        "walk": rng.normal(0, 0.15, 1000).cumsum()[day],
        "season": np.sin(day * 2 * np.pi / 365),
        "trend and age": day / 300 + (age / 7e3) ** 2,
    }
    return rows, effects, 3 * rows["x"].to_numpy() + rng.normal(size=count)


@pytest.mark.parametrize("kind", ["trend", "walk", "season", "trend and age"])
def test_the_time_is_the_date_that_predicts_later_rows(kind):
    for seed in range(3):
        rows, effects, rest = sales(seed)
        assert time_of(rows, effects[kind] + rest) == ["sold"]


def test_the_index_and_a_date_in_parts_compete_with_the_columns():
    rows, effects, rest = sales(0)
    y, sold = effects["walk"] + rest, rows["sold"].dt
    assert time_of(rows.set_index("sold"), y) == ["sold"]
    assert time_of(rows.set_index("expires"), y) == ["sold"]
    parts = rows.assign(year=sold.year, month=sold.month)
    assert time_of(parts, y) == ["sold"]
    assert time_of(parts.drop(columns="sold"), y) == ["year", "month"]


def test_what_is_found_by_default():
    days = pd.date_range("2020", periods=48, freq="11D")
    parts = pd.DataFrame({"SaleYear": days.year, "SaleMonth": days.month, "SaleDay": days.day})
    assert time_of(parts) == list(parts)
    assert time_of(parts.to_dict("list")) == list(parts)
    assert time_of(parts.assign(SaleDay=days.weekday + 1)) == ["SaleYear", "SaleMonth"]
    assert time_of(parts.assign(SaleDay=days.dayofyear)) == ["SaleYear", "SaleMonth"]
    assert time_of(parts.assign(SaleMonth=np.arange(48))) == []
    assert time_of(parts.assign(SaleYear=days.year - 2019)) == []
    for index in (days, days.to_period("D"), days.date, days.astype(str), days.tz_localize("CET")):
        assert time_of(pd.DataFrame(PRICE, index)) == ["index"]
    assert time_of(pd.DataFrame(index=MONTHS)) == ["when"]
    assert time_of(TABLES["column"].assign(shop="a").set_index(["shop", "when"])) == ["when"]
    assert time_of(TABLES["index"].set_axis([f"row {k}" for k in range(48)])) == []
    assert time_of(TABLES["index"].set_axis(MONTHS[:2].repeat(24))) == []


def test_columns_that_the_user_has_spoken_of_stay_as_they_are():
    for arguments in (
        {"roles": {"time": None}},
        {"roles": {"group": "year"}},
        {"column_kinds": {"month": "category"}},
        {"monotonic_cst": {"year": 1}},
        {"monotonic_cst": [1, 0, 0]},
    ):
        assert time_of(TABLES["parts"], **arguments) == []
    assert time_of(TABLES["index"], roles={"time": None}) == []
    assert time_of(TABLES["index"], monotonic_cst=[1]) == ["when"]
    assert time_of(TABLES["index"].assign(w=2.0), roles={"weight": -1}) == ["when"]
    assert time_of(TABLES["parts"], roles={"time": "year"}) == ["year"]


def test_the_role_names_the_index_or_a_list():
    parts = TABLES["parts"]
    for rows, role, found in [
        (parts, ["month", "year"], ["year", "month"]),
        (parts.set_axis(["a", "m", "p"], axis=1), ("a", "m"), ["a", "m"]),
        (parts.to_numpy(), [0, 1], ["x0", "x1"]),
        (parts.assign(quarter=MONTHS.quarter), ["year", "quarter"], ["year", "quarter"]),
        (TABLES["index"], "when", ["when"]),
        (TABLES["index"].rename_axis(None), "index", ["index"]),
        (parts.set_index("year"), "year", ["year"]),
    ]:
        assert time_of(rows, roles={"time": role}) == found
    for rows, roles, cause in [
        (parts.assign(month=13), {}, "'month' is the month of the time, and has 13 in row 1"),
        (parts.assign(day=30), {"time": ["year", "month", "day"]}, "has 30 in row 2, 30 in row 14"),
        (parts.assign(day=1), {"time": ["year", "day"]}, "a year and a quarter, or"),
        (parts, {"time": ["year", "week"]}, "no column 'week'"),
        (parts, {"group": "month"}, "two roles"),
    ]:
        with pytest.raises(ValueError, match=cause):
            time_of(rows, roles={"time": ["year", "month"]} | roles)


def test_parts_make_the_dates_of_pandas():
    hours = pd.date_range("1699", "2201", freq="1001h")
    dating = DateParts("year", tuple((unit, unit) for unit in ("year", "month", "day", "hour")))
    frame = pd.DataFrame(dating.split(hours), dtype=float)
    frame.loc[0, "month"] = np.nan
    assert dating.completed(frame)["year"].tolist() == [pd.NaT, *hours[1:]]


@pytest.fixture(scope="module")
def models():
    return {form: BNNRegressor(**SMALL).fit(own[:40], Y[:40]) for form, own in TABLES.items()}


@either
def test_a_model_is_as_with_a_date_column(models, form, tmp_path):
    models[form].save(tmp_path / "m")
    model, rows = dubito.load(tmp_path / "m"), TABLES[form]
    assert list(model.feature_names_in_) == list(rows)
    named = "'year', 'month'" if form == "parts" else "'when'"
    assert f"time            {named}" in str(model.diagnostics_)
    found, plain = model.predict_distribution(rows), models["column"]
    expected = plain.predict_distribution(TABLES["column"])
    assert np.all(np.abs(found.mean - expected.mean) < 0.6 * expected.std)
    np.testing.assert_allclose(model.predict(rows[-1:]), found.mean[-1:], rtol=1e-5)
    ahead = model.forecast(8, rows)
    np.testing.assert_allclose(ahead["mean"], found.mean[40:], rtol=1e-5)
    times = rows[["year", "month"]] if form == "parts" else MONTHS.to_frame()
    assert (
        ahead[list(times)].to_numpy().tolist()
        == times[40:].astype(ahead[list(times)].dtypes).to_numpy().tolist()
    )
    pd.testing.assert_frame_equal(model.forecast(8, {"price": PRICE[40:]}), ahead)
    model.update(rows[40:44], Y[40:44])
    pd.testing.assert_frame_equal(
        model.forecast(4, rows)[list(times)], ahead[list(times)][4:].reset_index(drop=True)
    )


@either
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")  # the fit has few draws
def test_the_other_methods_take_such_a_table(models, form):
    model, rows = copy.deepcopy(models[form]), TABLES[form]
    told = model.explain(rows[:3])
    np.testing.assert_allclose(told.base + told.mean.sum(axis=1), model.predict(rows[:3]))
    assert len(model.drift(rows)) == 2
    assert len(model.leave_one_out(rows[:40], Y[:40])) == 40
    assert len(model.partial_dependence(rows, "price")) > 1
    assert len(model.total(rows)) == 1
    space = {"price": (0.0, 1.0)} | ({"year": [2018], "month": (1, 3)} if form == "parts" else {})
    assert len(model.propose(space, 2, measured=rows)) == 2
    plots.waterfall(model, rows, 1)
    plots.forecast(model, rows[:40], Y[:40], future={"price": [0.0]})
    scores = cross_val_score(
        model, rows, Y, cv=TimeSeriesSplit(2, test_size=4), error_score="raise"
    )
    assert np.isfinite(scores).all()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # of the bare array
def test_a_table_may_lack_the_index_unless_the_role_names_it(models):
    rows = TABLES["index"]
    for bare in (rows.reset_index(drop=True), rows.to_numpy(), {"price": 0.0}):
        with pytest.warns(UserWarning, match="follows the dates in the index"):
            assert np.isfinite(models["index"].predict(bare)).all()
    expected = models["index"].predict(rows)
    for same in (rows.reset_index(), rows.rename_axis(None), rows.to_period()):
        np.testing.assert_allclose(models["index"].predict(same), expected)
    named = BNNRegressor(roles={"time": "when"}, **SMALL).fit(rows[[]][:40], Y[:40])
    assert named.forecast(2, rows[[]][42:])["when"].tolist() == MONTHS[42:44].tolist()
    with pytest.raises(ValueError, match="no column 'when'"):
        named.predict(rows.reset_index(drop=True))


@either
def test_a_graph_takes_the_parts_or_the_index(models, form, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    models[form].export(tmp_path / "m.onnx")
    rows, session = TABLES[form], runtime.InferenceSession(tmp_path / "m.onnx")
    cells = {name: own.to_numpy(float) for name, own in rows.items()}
    cells |= {"when": MONTHS.to_numpy("M8[s]").astype(float)} if form == "index" else {}
    shape = (-1, 1)[: len(session.get_inputs()[0].shape)]
    found = session.run(["mean"], {name: own.reshape(shape) for name, own in cells.items()})
    np.testing.assert_allclose(found[0].ravel(), models[form].predict(rows), atol=1e-4)


def test_the_command_names_the_time_and_can_turn_it_off(models, tmp_path, monkeypatch):
    def run(line):
        said = CliRunner().invoke(app, line.split())
        assert said.exit_code == 0, said.output
        return said.stdout

    def table(line):
        return pd.read_csv(io.StringIO(run(line)))

    monkeypatch.chdir(tmp_path)
    rows = TABLES["parts"].assign(y=Y, month=MONTHS.strftime("%m"))
    rows[:40].to_csv("past.csv", index=False)
    rows[40:].to_csv("later.csv", index=False)
    small = "past.csv --target y --hidden none --effort quick --draws 20"
    assert "  time  " not in run(f"fit {small} --time none")
    assert dubito.load("past.dubito").roles == {"time": None}
    assert "horizons" not in json.loads(run(f"cv {small} --time none --folds 2 --json"))
    assert "horizons" in json.loads(run(f"cv {small} --time year,month --folds 2 --json"))
    assert "  time            'year'" in run(f"fit {small}")
    ahead = table("forecast past.dubito --horizon 8 --future later.csv")
    assert ahead[["year", "month"]].to_numpy().tolist() == [[2018, k] for k in range(5, 13)]
    np.testing.assert_allclose(table("predict past.dubito later.csv")["y_mean"], ahead["y_mean"])
    run("evaluate past.dubito later.csv")
    run("update past.dubito later.csv")
    models["index"].save("index.dubito")
    TABLES["index"].to_csv("index.csv")
    found = table("predict index.dubito index.csv")["y_mean"]
    np.testing.assert_allclose(found, models["index"].predict(TABLES["index"]), atol=1e-4)
    assert len(table("predict index.dubito later.csv")) == 8
