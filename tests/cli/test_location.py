"""The location role from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dubito import load
from dubito.estimators.base import fitted_of

QUICK = "--target depth --effort quick"


@pytest.fixture(autouse=True)
def table(dubito):
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(-30, -10, 120), rng.uniform(170, 190, 120)
    depth = np.sin(lon / 4) + lat / 10 + rng.normal(0, 0.1, 120)
    table = pd.DataFrame({"lat": lat, "lon": (lon + 180) % 360 - 180, "depth": depth})
    table.to_csv("t.csv", index=False)
    table.drop(columns="depth").to_csv("new.csv", index=False)


@pytest.mark.parametrize(
    ("option", "places"),
    [("", ("lat", "lon")), ("--location lon,lat", ("lat", "lon")), ("--location none", ())],
)
def test_the_role_is_set_and_the_report_maps_it(dubito, option, places):
    dubito(f"fit t.csv {QUICK} {option} -o m.dubito")
    assert fitted_of(load("m.dubito")).schema.places == places
    dubito(f"report m.dubito {'t.csv' if option else 'new.csv'} -o r.html")
    assert ("By place" in Path("r.html").read_text("utf-8")) == bool(places)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("lat", "two different columns"),
        ("lat,lat", "two different columns"),
        ("lat,east", "'east'"),
        ("lat,depth", "a target or dropped"),
        ("lat,lon --drop lon", "a target or dropped"),
    ],
)
def test_a_wrong_location_is_explained(dubito, option, message):
    assert message in dubito(f"fit t.csv {QUICK} --location {option}", 2).stderr


def test_cv_by_blocks_is_harder_and_does_not_warn_of_new_places(dubito):
    line = f"cv t.csv {QUICK} --folds 2 --json"
    mixed, blocked = dubito(line), dubito(f"{line} --location lat,lon")
    assert "add --location lat,lon" in mixed.stderr
    assert "blocks of places" in blocked.stderr
    assert "extrapolations" not in blocked.stderr
    near, far = (json.loads(result.stdout) for result in (mixed, blocked))
    assert far["rows"] == 120
    assert far["trees"]["rmse"] > near["trees"]["rmse"]
