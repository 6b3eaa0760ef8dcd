"""Files of every released format version open, and predict what they did when they were saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dubito
from dubito.storage.model_file import VERSION

FIXTURES = Path(__file__).parent.parent / "fixtures"


def test_the_present_version_has_fixtures():
    assert list(FIXTURES.glob(f"v{VERSION}-*.dubito"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.dubito")), ids=lambda path: path.stem)
def test_a_saved_file_opens_whole(path):
    model, expected = dubito.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = pd.DataFrame(expected["rows"])
    for method, values in expected["results"].items():
        np.testing.assert_allclose(getattr(model, method)(rows), values, rtol=1e-6)
    np.testing.assert_allclose(model.relevance()["mean"], expected["relevance"])
    assert model.diagnostics_.warnings == expected["warnings"]
    assert list(getattr(model, "width_posterior_", [])) == expected["widths"]
