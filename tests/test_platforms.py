"""Hardened processes, other runtimes, and scikit-learn's conventions."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.utils import get_tags

from dubito import BNNClassifier, BNNRegressor

HARDENED = """
import ctypes, sys
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE: no memory may become executable
    sys.exit(77)
import dubito, pandas
rows = pandas.DataFrame({"area": range(10_000), "age": 30, "zone": "east"})
print(dubito.load(sys.argv[1]).predict(rows.assign(area=50 + rows["area"] / 100)).mean())
dubito.BNNRegressor().fit(rows, rows["area"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The restriction is Linux's.")
def test_a_process_that_may_not_compile_predicts_with_numpy(regressor, houses, tmp_path):
    regressor.save(tmp_path / "m")
    command = [sys.executable, "-c", HARDENED, str(tmp_path / "m")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip("This kernel cannot deny executable memory.")
    assert "PermissionError: Sampling compiles code" in done.stderr
    assert "could not be set up" in done.stderr
    rows = {"area": 50 + np.arange(10_000) / 100, "age": 30, "zone": "east"}
    assert float(done.stdout) == pytest.approx(regressor.predict(rows).mean(), rel=1e-5)


def names(graph):
    for node in graph.node:
        yield node.name
        for attribute in node.attribute:
            yield from names(attribute.g)


def test_every_node_has_a_name_of_its_own(regressor, tmp_path):
    regressor.export(tmp_path / "m.onnx")
    found = list(names(onnx.load(tmp_path / "m.onnx").graph))
    assert all(found)
    assert len(set(found)) == len(found)


def test_a_graph_takes_none_for_a_missing_label(houses, tmp_path):
    X = houses[0][["zone"]].astype(object).where(houses[0]["area"] < 130, None)
    model = BNNRegressor((), effort="quick", random_state=0).fit(X, houses[1])
    model.export(tmp_path / "m.onnx")
    feed = {"zone": np.array([[None], [np.nan], [""]], object)}
    means = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["mean"], feed)[0]
    np.testing.assert_allclose(means, model.predict({"zone": None})[0], rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 50])
def test_names_on_one_side_only_get_scikit_learns_warning(regressor, houses, rows):
    with pytest.warns(UserWarning, match="X does not have valid feature names, but BNNRegressor"):
        regressor.predict(houses[0][:rows].to_numpy())
    model = BNNRegressor((), effort="quick", random_state=0)
    model.fit(houses[0][["area"]].to_numpy(), houses[1])
    with pytest.warns(UserWarning, match="X has feature names, but BNNRegressor"):
        model.predict(houses[0][["area"]][:rows])


@pytest.mark.parametrize("kind", [BNNRegressor, BNNClassifier])
def test_the_tags_say_that_categories_and_dicts_are_taken(kind):
    assert get_tags(kind()).input_tags.categorical
    assert get_tags(kind()).input_tags.dict
