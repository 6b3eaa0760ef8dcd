"""Drift in the columns that a prediction does not use as plain inputs."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dubito import BNNRegressor
from dubito.cli.app import app
from dubito.common import notes

CONSTANTS = {"plant": "east", "volts": 230, "share": 0.5, "on": True, "cut": "2024-01-31"}


def rows(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=300), **CONSTANTS, "blank": np.nan})
    return frame.assign(ticket=[f"t{own}" for own in rng.integers(600, size=300)])


@pytest.fixture(scope="module")
def model():
    X, noise = rows(0), np.random.default_rng(9).normal(size=300)
    found = BNNRegressor((), column_kinds={"ticket": "category"}, effort="quick", random_state=0)
    with notes.silenced(notes.Note):
        return found.fit(X, X["x"] + noise)


@pytest.mark.parametrize(
    "change",
    [
        {"plant": "west"},
        {"volts": 110},
        {"volts": "high"},
        {"share": 0.51},
        {"on": False},
        {"cut": "2024-02-29"},
        {"blank": 3.0},
        {"blank": "filled"},
    ],
    ids=str,
)
def test_a_constant_that_changes_has_shifted(model, change):
    found = model.drift(rows(1).assign(**change))
    assert found.loc[found["shifted"], "distance"].to_dict() == dict.fromkeys(change, 1.0)


def test_a_constant_may_be_absent_or_spelled_otherwise(model):
    assert not model.drift(rows(1)[["x", "ticket"]])["shifted"].any()
    assert not model.drift(rows(1).assign(plant="EAST", volts="230.0", on="true"))["shifted"].any()


def test_the_command_notes_a_changed_constant_and_not_an_absent_one(model, tmp_path):
    model.save(tmp_path / "m")
    rows(1).assign(volts="high").drop(columns="plant").to_csv(tmp_path / "new.csv", index=False)
    said = CliRunner().invoke(app, ["predict", str(tmp_path / "m"), str(tmp_path / "new.csv")])
    assert said.exit_code == 0
    assert "differ from the training rows in 'volts'." in said.stderr


def test_unseen_labels_are_a_distance_and_a_shift_only_beyond_what_was_to_be_expected(model):
    unseen = 1 - rows(1)["ticket"].isin(rows(0)["ticket"]).mean()
    assert list(model.drift(rows(1)).loc["ticket"]) == [pytest.approx(unseen), False]
    assert list(model.drift(rows(1).assign(ticket="new")).loc["ticket"]) == [1, True]


def test_the_time_is_compared_too(forecaster, shops):
    before, after = (forecaster.drift(own).loc["month"] for own in shops)
    assert not before["shifted"]
    assert after["shifted"]
    assert after["distance"] == pytest.approx(1)


def test_an_error_names_its_row(model):
    X = rows(1)
    X.loc[6, "x"] = np.inf
    with pytest.raises(ValueError, match="in row 7"):
        model.drift(X)


def test_threads_leave_no_filter_that_hides_warnings(model):
    X, before, interval = rows(1), list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(model.drift, [X] * 32))
    finally:
        sys.setswitchinterval(interval)
    # pandas can leave filters of its own, for single messages or other categories.
    left = set(warnings.filters) - set(before)
    assert not [own for own in left if own[1] is None and issubclass(UserWarning, own[2])]


def test_silence_holds_for_one_thread_and_one_category():
    with notes.silenced(notes.Note), ThreadPoolExecutor(1) as pool:
        notes.note("dropped")
        with pytest.warns(UserWarning, match="kept"):
            notes.warn("kept")
        with pytest.warns(notes.Note, match="elsewhere"):
            pool.submit(notes.note, "elsewhere").result()
