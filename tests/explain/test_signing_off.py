"""Totals, segments, drift, costs and pairs of inputs."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses, with_all_draws
from scipy import stats
from sklearn import metrics
from typer.testing import CliRunner

from dubito import BNNClassifier, BNNRegressor, plots
from dubito.cli.app import app
from dubito.explain import totals
from dubito.explain.dependence import strongest_pair
from dubito.report.review import by_segment
from dubito.report.scores import decision_scores

pytestmark = pytest.mark.filterwarnings("ignore::dubito.common.notes.Extrapolation")


@pytest.fixture(scope="module")
def new():
    return make_houses(1500, seed=1)


def test_a_total_agrees_with_joint_samples_and_its_segments_add_up(regressor, new):
    regressor = with_all_draws(regressor)
    X = new[0].dropna()[:200]  # only a total takes missing values to be independent
    whole, parts = regressor.total(X).iloc[0], regressor.total(X, by="zone")
    sampled = regressor.predict_distribution(X).sample(4000, 0).sum(axis=1)
    assert whole["mean"] == pytest.approx(regressor.predict(X).sum())
    assert whole["sd"] == pytest.approx(sampled.std(), rel=0.05)
    ends = np.quantile(sampled, [0.05, 0.95])
    np.testing.assert_allclose(whole[["lower", "upper"]], ends, atol=0.2 * whole["sd"])
    assert list(parts.index) == ["east", "north", "south"]
    assert parts["mean"].sum() == pytest.approx(whole["mean"])
    apart = np.linalg.norm(regressor.predict(X, return_std=True)[1])
    assert whole["sd"] > 1.2 * apart, "the model's own error must not average away"


def test_slabs_and_the_form_of_by_change_nothing(regressor, new, monkeypatch):
    X = new[0][:90].assign(old=lambda own: (own["age"] > 30).where(own["age"].notna()))
    expected = regressor.total(X, by=["zone", "old"])
    assert len(expected) == len(X[["zone", "old"]].drop_duplicates()) > 6
    monkeypatch.setattr(totals, "_SLAB", 7)
    found = regressor.total(X, by=["zone", "old"])
    pd.testing.assert_frame_equal(found[["mean", "sd"]], expected[["mean", "sd"]])
    for labels in (X["zone"].to_numpy(), list(X["zone"]), X["zone"], 2):
        np.testing.assert_allclose(
            regressor.total(X, by=labels)["mean"], expected["mean"].groupby("zone").sum()
        )
    with pytest.raises(ValueError, match="2 labels for 90 rows"):
        regressor.total(X, by=np.array([1, 2]))


def test_a_classifier_counts(classifier, new):
    X = new[0].dropna()[:60]  # a total gives each missing value guesses of its own
    found = classifier.total(X, outcome="fair").iloc[0]
    chances = classifier.predict_distribution(X).probability_draws()[..., 2]
    pmf = np.mean([stats.poisson_binom(own).pmf(range(61)) for own in chances], axis=0)
    assert found["mean"] == pytest.approx(pmf @ np.arange(61))
    assert found["sd"] ** 2 == pytest.approx(pmf @ (np.arange(61) - found["mean"]) ** 2)
    ends = np.searchsorted(pmf.cumsum(), [0.05, 0.95])
    np.testing.assert_allclose(found[["lower", "upper"]], ends, atol=1)


def test_later_rows_share_their_path_across_slabs(forecaster, shops, monkeypatch):
    X = shops[1].iloc[:, :-1]
    sampled = forecaster.predict_distribution(X).sample(2000, 0).sum(axis=1)
    monkeypatch.setattr(totals, "_SLAB", 5)
    assert forecaster.total(X)["sd"].item() == pytest.approx(sampled.std(), rel=0.25)


def test_a_planted_faulty_segment_is_found_alone(regressor, new):
    (X, y), by = new, pd.DataFrame({"agent": np.arange(1500) % 6})
    right = by_segment(regressor._fitted, X, y, by, 0.9)
    assert not any(own["off"] for own in right)
    assert right[1]["actual"] == pytest.approx(y[1::6].sum())
    assert right[1]["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(y[1::6], regressor.predict(X[1::6]))
    )
    noisier = 40 * (by["agent"] == 4) * np.resize([1] * 6 + [-1] * 6, 1500)
    found = by_segment(regressor._fitted, X, y + 8 * (by["agent"] == 2) + noisier, by, 0.9)
    assert [own["segment"] for own in found if own["off"]] == ["2", "4"]


def test_a_planted_shift_is_found_alone(regressor, new):
    X = new[0]
    assert not regressor.drift(X)["shifted"].any()
    shifts = {"area": X["area"] + 30, "zone": X["zone"].replace("east", "north")}
    for name, values in (shifts | {"age": X["age"].where(X.index % 2 == 0)}).items():
        found = regressor.drift(X.assign(**{name: values}))
        assert list(found.index[found["shifted"]]) == [name]
    expected = stats.ks_2samp(make_houses()[0]["area"], shifts["area"]).statistic
    found = regressor.drift(X.assign(**shifts)).loc["area", "distance"]
    assert found == pytest.approx(expected, abs=0.04)


def test_costs_agree_with_the_decisions(classifier, new):
    X, band = new[0], pd.qcut(new[1], 3, labels=["cheap", "fair", "dear"]).astype(str)
    wrong = classifier.decide(X, {"dear": 5}) != band
    found = decision_scores(classifier._fitted, X, band, {"dear": 5})
    assert found["cost"] == pytest.approx(np.mean(wrong * np.where(band == "dear", 5, 1)))


@pytest.mark.slow
def test_the_strongest_pair_is_the_one_that_interacts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (300, 4)), columns=list("abcd"))
    y = 3 * X["a"] + X["b"] * X["d"] + 2 * X["c"] + 0.1 * rng.normal(size=300)
    model = BNNRegressor(effort="quick", random_state=0).fit(X, y)
    assert set(strongest_pair(model._fitted, model._inputs(X))) == {"b", "d"}


def test_a_pair_is_the_mean_prediction_at_each_cell(regressor, houses):
    regressor = with_all_draws(regressor)
    X = houses[0][:40]
    table = regressor.partial_dependence(X, ("area", "zone"))
    cell = table.iloc[7]
    there = regressor.predict(X.assign(area=cell["value"], zone=cell["second_value"]))
    assert cell["mean"] == pytest.approx(there.mean())
    ax = plots.interaction(regressor, X, ("area", "zone"))
    assert ax.collections[0].get_array()[1, 2] == cell["mean"]


def test_the_commands(regressor, new, tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == 0, result.output
        return result

    monkeypatch.chdir(tmp_path)
    regressor.save("m")
    X, y = new[0][:300], new[1][:300]
    X.assign(price=y, agent=np.resize(["<b>", "b"], 300)).to_csv("known.csv", index=False)
    X.assign(area=X["area"] + 30).to_csv("moved.csv", index=False)
    assert "differ" not in run("predict m known.csv --total --by agent -o sums.csv").stderr
    sums = pd.read_csv("sums.csv")
    of_all_draws = with_all_draws(regressor).predict(X).sum()
    assert sums["price_mean"].sum() == pytest.approx(of_all_draws, rel=1e-5)
    assert "training rows in 'area'." in run("predict m moved.csv -o rows.csv").stderr
    found = json.loads(run("evaluate m known.csv --by agent --json").stdout)["segments"]
    assert [own["expected"] for own in found] == pytest.approx(list(sums["price_mean"]), rel=1e-5)
    run("report m moved.csv --by zone -o page.html")
    page = (tmp_path / "page.html").read_text()
    assert "The inputs have shifted" in page
    assert "surprising" not in page


def test_neither_a_skewed_date_nor_what_an_update_taught_is_drift():
    rng = np.random.default_rng(0)
    born = pd.Timestamp("1950") + pd.to_timedelta(rng.exponential(2000, 400).round(), "D")
    X = pd.DataFrame({"born": born, "size": np.arange(400.0), "kind": np.repeat(list("abcc"), 100)})
    X.loc[:199, "kind"], y = np.resize(["a", "b"], 200), rng.normal(size=400)
    model = BNNRegressor((), roles={"time": None}, effort="quick", random_state=0)
    assert not model.fit(X[:200], y[:200]).drift(X[:200])["shifted"].any()
    assert list(model.drift(X)["shifted"]) == [False, True, True]
    assert not model.update(X[200:], y[200:]).drift(X)["shifted"].any()


def test_a_series_of_labels_is_matched_by_its_index(regressor, new):
    X = new[0][:60]
    found = regressor.total(X, by=X["zone"].sort_values())
    pd.testing.assert_frame_equal(found, regressor.total(X, by="zone"))
    with pytest.raises(ValueError, match="one DataFrame"):
        regressor.total(X, by=["zone", X["age"] > 30])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_new_labels_differ_from_each_other_and_are_like_the_average_known_one():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=200), np.arange(600) % 200
    X = pd.DataFrame({"shop": [f"s{own}" for own in codes]})
    model = BNNRegressor(effort="quick", random_state=0).fit(X, rng.normal(effects[codes], 0.3))
    apart = model.total(pd.DataFrame({"shop": [f"n{own}" for own in range(400)]})).iloc[0]
    assert apart["mean"] / 400 == pytest.approx(effects.mean(), abs=0.06)
    assert apart["sd"] == pytest.approx((400 * 1.09 + 400**2 / 200) ** 0.5, rel=0.25)
    alike = model.total(pd.DataFrame({"shop": ["new"] * 400})).iloc[0]
    assert alike["sd"] == pytest.approx(400 * effects.std(), rel=0.2)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_table_of_frequencies_drifts_as_the_rows_that_it_stands_for():
    ages, rng = np.arange(20, 60).repeat(2), np.random.default_rng(0)
    X = pd.DataFrame({"age": ages, "band": np.where(ages < 40, "young", "old")})
    counts = 1 + rng.poisson(200 * np.exp((20 - ages) / 8))
    model = BNNClassifier(effort="quick", random_state=0).fit(X, np.tile([0, 1], 40), counts)
    assert not model.drift(X.loc[X.index.repeat(counts)])["shifted"].any()
    assert model.drift(X.loc[X.index.repeat(10)])["shifted"].all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_total_over_later_times_agrees_with_the_rows_and_with_joint_samples():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"month": pd.date_range("2010", periods=100, freq="MS")})
    y = rng.normal(size=100).cumsum() + 0.2 * rng.normal(size=100)
    model = BNNRegressor(effort="quick", random_state=0).fit(X[:90], y[:90])
    found = model.total(X[90:]).iloc[0]
    assert found["mean"] == pytest.approx(model.predict(X[90:]).sum())
    sampled = model.predict_distribution(X[90:]).sample(8000, 0).sum(axis=1)
    assert found["sd"] == pytest.approx(sampled.std(), rel=0.08)
