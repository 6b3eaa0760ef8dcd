"""Roles, limits and order from the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest

QUICK = "--effort quick -o m.dubito"


@pytest.fixture
def table(dubito):
    rng = np.random.default_rng(0)
    a, site = rng.normal(size=120), rng.integers(10, size=120)
    days, stop = rng.lognormal(a, 0.5), rng.exponential(2, 120)
    columns = {"a": a, "site": site, "days": np.minimum(days, stop), "status": 1 + (days < stop)}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    pd.DataFrame({"a": [-1, 1]}).to_csv("new.csv", index=False)
    return pd.DataFrame({"a": a, "y": days})


def predicted(dubito):
    return pd.read_csv(io.StringIO(dubito("predict m.dubito new.csv").stdout))


def test_survival_in_groups(dubito, table):
    assert "--event status=2" in dubito("fit t.csv --target days --event status", 2).stderr
    problem = "t.csv --target days --event status=2 --group site"
    assert "rows) means that the event happened" in dubito(f"fit {problem} {QUICK}").stderr
    np.testing.assert_allclose(predicted(dubito)["days_mean"], np.exp([-0.875, 1.125]), rtol=0.3)
    assert json.loads(dubito("evaluate m.dubito t.csv --json").stdout)["concordance"] > 0.75
    assert "integrated Brier" in dubito("evaluate m.dubito t.csv").stdout
    assert "group" in dubito("inspect m.dubito").stdout
    dubito("report m.dubito t.csv -o r.html")
    with open("r.html", encoding="utf-8") as page:
        assert "pairs of rows rightly" in page.read()
    result = dubito(f"cv {problem} --folds 2 --effort quick --json")
    assert json.loads(result.stdout)["dubito"]["concordance"] > 0.75
    assert result.stderr.count("means that the event happened") == 1


def test_limits_in_a_target_with_decimal_commas(dubito, table):
    text = ["<1,0" if y < 1 else f"{y:.3f}".replace(".", ",") for y in table["y"]]
    table.assign(y=text).to_csv("t.csv", index=False, sep=";", decimal=",")
    assert "half the limit" not in dubito(f"fit t.csv --target y {QUICK}").stderr
    assert predicted(dubito)["y_lower"][0] < 0.3
    assert 0.8 < json.loads(dubito("evaluate m.dubito t.csv --json").stdout)["coverage"] < 0.97


def test_an_order(dubito, table):
    grades = np.array(["none", "mild", "severe"])[np.digitize(table["y"], [0.6, 1.6])]
    table.assign(y=grades).to_csv("t.csv", index=False)
    assert "'severe' in row" in dubito("fit t.csv --target y --order none,mild", 2).stderr
    dubito(f"fit t.csv --target y --order none,mild,severe,fatal {QUICK}")
    found = predicted(dubito)
    assert list(found["y_predicted"]) == ["none", "severe"]
    assert 0 < found["y_p_fatal"][0] < found["y_p_fatal"][1] < 0.1
