import io
import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def files(dubito, forecaster, shops):
    forecaster.save("shops.dubito")
    pd.concat(shops).to_csv("shops.csv", index=False)


def test_forecast_names_its_columns_as_predict_does(dubito, forecaster, shops):
    assert "needs 'price'" in dubito("forecast shops.dubito", 2).output
    said = dubito("forecast shops.dubito --horizon 2 --future shops.csv --level 0.8")
    found = pd.read_csv(io.StringIO(said.stdout))
    assert list(found)[:4] == ["month", "shop", "sales_mean", "sales_sd"]
    assert found["month"].tolist() == ["2022-01-01", "2022-02-01"] * 3
    expected = forecaster.forecast(2, shops[1], level=0.8)
    np.testing.assert_allclose(found["sales_upper"], expected["upper"])


def test_cv_sets_each_horizon_beside_the_last_values(dubito, shops):
    line = "cv shops.csv --target sales --time month --group shop --folds 2 --effort quick --json"
    found = json.loads(dubito(line).stdout)
    bands, sales = found["horizons"], pd.concat(shops)["sales"].to_numpy().reshape(48, 3)
    assert list(bands) == ["1", "2-3", "4-7", "8-15", "16-31"]
    assert sum(own["rows"] for own in bands.values()) == found["rows"]
    steps = sales[[16, 32]] - sales[[15, 31]]
    assert bands["1"]["last_rmse"] == pytest.approx(np.sqrt(np.mean(steps**2)))


def test_a_time_that_is_dropped_is_refused(dubito):
    assert "dropped" in dubito("fit shops.csv --target sales --time month --drop month", 2).output


def test_the_report_looks_ahead(dubito):
    dubito("report shops.dubito shops.csv -o r.html")
    with open("r.html", encoding="utf-8") as page:
        text = page.read()
    assert all(own in text for own in ("<h2>Forecasts", "their forecast", "how far ahead"))
