"""Files of every released format version open, and answer as they did when they were saved."""

import json

import numpy as np
import pandas as pd
import pytest
from saved_models import FILES, answers

import dubito
from dubito.persistence.model_file import VERSION

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)


def assert_rounds_alike(found, recorded, where):
    """The network runs in float32, so a value near 0 carries the rounding of its neighbours."""
    largest = np.abs(recorded).max(initial=1e-6, where=np.isfinite(recorded))
    np.testing.assert_allclose(found, recorded, rtol=2e-5, atol=3e-6 * largest, err_msg=where)


def assert_holds(found, recorded, where=""):
    """A later release may say more, but nothing else."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}/{key}")
    elif np.asarray(recorded).dtype.kind == "f":
        assert_rounds_alike(found, recorded, where)
    else:
        assert found == recorded, where


def test_every_version_has_files():
    assert all(list(FILES.glob(f"v{version}-*.answers")) for version in range(1, VERSION + 1))


# The files have too few draws for leave-one-out, and some are of updated models.
@pytest.mark.filterwarnings("ignore::dubito.exceptions.FlatteringScore")
@pytest.mark.parametrize("path", sorted(FILES.glob("*.answers")), ids=lambda path: path.stem)
def test_a_saved_file_answers_as_it_did_and_survives_another_save(path, tmp_path):
    recorded = json.loads(path.read_text())
    X, y = pd.DataFrame(recorded.pop("X")), pd.DataFrame(recorded.pop("y")).squeeze("columns")
    if "max_time" in (arguments := recorded["arguments"]):  # it opens as `time_limit`
        arguments.setdefault("time_limit", arguments.pop("max_time"))
    assert_holds(answers(path.with_suffix(".dubito"), X, y, tmp_path), recorded)
    dubito.load(path.with_suffix(".dubito")).save(tmp_path / "again")
    assert_holds(answers(tmp_path / "again", X, y, tmp_path), recorded)


@pytest.mark.parametrize("path", sorted(FILES.glob("*.json")), ids=lambda path: path.stem)
def test_a_saved_file_reads_awkward_rows_as_it_did(path):
    """They have gaps, dates, wild values and categories that are new."""
    model, expected = dubito.load(path.with_suffix(".dubito")), json.loads(path.read_text())
    rows = pd.DataFrame(expected["rows"])
    for method, values in expected["results"].items():
        assert_rounds_alike(getattr(model, method)(rows), values, method)
    np.testing.assert_allclose(model.relevance()["mean"], expected["relevance"])
    assert model.diagnostics_.warnings == expected["warnings"]
    assert list(getattr(model, "width_posterior_", [])) == expected["widths"]
