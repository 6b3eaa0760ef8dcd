"""The commands that go from a prediction to a decision give what the library does."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses

from dubito import BNNRegressor


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False, na_values=[""])


def test_chances_quantiles_and_levels(dubito, regressor, houses):
    flags = "--quantiles 0.1,.50 --above 2e2 --below 150 --level 0.5 --level 0.8"
    found = table(dubito(f"predict price.dubito houses.csv {flags}"))
    each = regressor.predict_distribution(houses[0])
    expected = {
        "q0.1": each.quantile(0.1),
        "q.50": each.quantile(0.5),
        "p_above_2e2": 1 - each.cdf(200),
        "p_below_150": each.cdf(150),
        "lower_0.5": each.quantile(0.25),
        "upper_0.8": each.quantile(0.9),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[f"price_{name}"], values, rtol=1e-5, atol=1e-9)
    plain = table(dubito("predict price.dubito houses.csv"))
    np.testing.assert_allclose(plain["price_upper"], each.quantile(0.95), rtol=1e-5)
    scores = json.loads(
        dubito("evaluate price.dubito houses.csv --json --level .5 --level .8").stdout
    )
    assert scores["coverage_0.5"] < scores["coverage_0.8"] == scores["coverage"]
    assert "for classes" in dubito("predict price.dubito houses.csv --cost a=2", 2).stderr
    assert "for numbers" in dubito("predict band.dubito houses.csv --above 2", 2).stderr
    assert "--above takes a number" in dubito("predict price.dubito houses.csv --above x", 2).stderr


def test_decisions_and_calibrated_sets(dubito, classifier, houses):
    found = table(dubito("predict band.dubito houses.csv --cost dear=50 --level 0.99"))
    assert list(found["band_decision"]) == list(classifier.decide(houses[0], {"dear": 50}))
    sets = [" | ".join(classifier.classes_[own]) for own in classifier.predict_set(houses[0], 0.99)]
    assert list(found["band_set"]) == sets
    inputs, price = make_houses(300, seed=1)
    inputs.assign(band=pd.qcut(price, 3, ["cheap", "fair", "dear"])).to_csv("held.csv", index=False)
    dubito("calibrate band.dubito held.csv")
    scores = json.loads(
        dubito("evaluate band-calibrated.dubito held.csv --level 0.8 --json").stdout
    )
    assert scores["coverage_0.8"] == pytest.approx(241 / 300)
    assert "band_set" in table(dubito("predict band-calibrated.dubito held.csv --per-class"))


def test_explain(dubito, regressor, houses):
    houses[0][:4].to_csv("few.csv", index=False)
    assert "as if the columns were independent" in dubito("explain price.dubito few.csv").stderr
    found = table(dubito("explain price.dubito few.csv --background houses.csv"))
    told = regressor.explain(houses[0][:4], houses[0])
    np.testing.assert_allclose(found[list(told.mean)], told.mean, atol=1e-3)
    np.testing.assert_allclose(found["zone_upper"], told.upper["zone"], atol=1e-3)
    np.testing.assert_allclose(found["prediction"], regressor.predict(houses[0][:4]), rtol=1e-6)


def test_contrast(dubito):
    result = dubito("contrast price.dubito houses.csv --set Zone=south --against zone=north")
    assert table(result)["mean"].mean() == pytest.approx(60, abs=8)
    assert "rises is 100%" in result.stderr
    inputs, price = make_houses(640, seed=1)  # enough to know the slope at the ends too
    inputs.join(price).to_csv("many.csv", index=False)
    dubito("fit many.csv --target price --effort quick")
    found = table(dubito("contrast many.dubito houses.csv --set area=100"))
    np.testing.assert_allclose(found["mean"], 2 * (100 - found["area"]), atol=12)
    assert (
        "Unknown input 'size'" in dubito("contrast price.dubito houses.csv --set size=1", 2).stderr
    )


def test_propose(dubito):
    Path("s.toml").write_text(
        'area = [40.0, 160.0]\nage = {choices = [10, 30]}\nzone = ["north", "east"]\n'
        "[[constraints]]\ncoefficients = {area = 1, age = -2}\nhigh = 60\n"
    )
    found = table(dubito("propose price.dubito s.toml -n 2 --measured houses.csv"))
    assert found.loc[0, ["area", "age"]].tolist() == pytest.approx([120, 30], abs=0.5)
    found = table(dubito("propose price.dubito s.toml -n 1 --goal price=150"))
    assert found.loc[0, "price_mean"] == pytest.approx(150, abs=5)
    Path("s.toml").write_text("area = 40 to 160")
    assert "must be TOML" in dubito("propose price.dubito s.toml", 2).stderr


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_input_is_not_taken_for_a_target_of_the_same_name(dubito):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["x", "y"])
    BNNRegressor(effort="quick", random_state=0).fit(X, X.to_numpy().sum(axis=1)).save("xy.dubito")
    X.to_csv("xy.csv", index=False)
    assert "both called 'y'" in dubito("evaluate xy.dubito xy.csv", code=2).output
