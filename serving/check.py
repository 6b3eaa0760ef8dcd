"""Run by `make serving`, in an environment that has dubito-serve and nothing else."""

import json
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import dubito

FILES = Path(__file__).parent.parent / "tests" / "promises" / "files"
MANY = 1000


def assert_close(answer, expected, where):
    if np.asarray(expected).dtype.kind != "f":
        np.testing.assert_array_equal(answer, expected, err_msg=where)
        return
    largest = np.abs(expected).max(initial=1e-6, where=np.isfinite(expected))
    np.testing.assert_allclose(answer, expected, rtol=2e-5, atol=3e-6 * largest, err_msg=where)


def check_answers(path):
    """A model answers as it did when it was saved, on a table and on one row."""
    model, recorded = dubito.load(path.with_suffix(".dubito")), json.loads(path.read_text())
    if "rows" in recorded:
        for method, expected in recorded["results"].items():
            assert_close(
                getattr(model, method)(pd.DataFrame(recorded["rows"])), expected, path.name
            )
        return
    rows = pd.DataFrame(recorded["X"])[:5]
    questions = {
        "predict": model.predict,
        "probabilities": lambda X: model.predict_proba(X),
        "observation": lambda X: model.predict_interval(X, 0.8),
    }
    for name in questions.keys() & recorded.keys():
        ask, expected = questions[name], recorded[name]
        assert_close(ask(rows), expected, f"{path.name}: {name}")
        assert_close(ask(rows.iloc[0].to_dict()), expected[:1], f"{path.name}: {name} of one row")
        if path.stem.endswith(("default", "three-classes")):
            many = ask(pd.concat([rows] * (MANY // len(rows))))
            assert_close(many[-len(rows) :], expected, f"{path.name}: {name} of many rows")


def check_refusal(action, remedy):
    try:
        action()
    except ModuleNotFoundError as error:
        message = str(error)
    else:
        message = "Nothing was refused."
    assert message.endswith(remedy), message


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    assert not any(map(find_spec, ("jax", "llvmlite", "matplotlib", "pyarrow")))
    paths = sorted([*FILES.glob("*.answers"), *FILES.glob("*.json")])
    assert paths
    for path in paths:
        check_answers(path)
    check_refusal(lambda: dubito.BNNRegressor().fit([[0], [1]], [0, 1]), "pip install .")
    check_refusal(lambda: dubito.plots, "pip install .")
    check_refusal(lambda: dubito.theory, "pip install .")
    check_refusal(lambda: dubito.read_table, '"./serving[files]"')
    check_refusal(lambda: import_module("dubito.cli.app"), '"./serving[files]"')
    print(f"{len(paths)} model files answer as recorded.")
