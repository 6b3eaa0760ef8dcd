"""What a service relies on. `make serving` tests the install itself."""

import logging
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from dubito import exceptions
from dubito.common import notes
from dubito.inference.progress import progress_bar

ROOT = Path(__file__).parent.parent
READ_CELLS = """
import sys, warnings
class Absent:
    def find_spec(name, *_):
        if name == sys.argv[1]:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
import pandas as pd
from dubito.io.cells.interpret import infer
from dubito.io.cells.parser import HAS_ARROW, USUAL
print(HAS_ARROW)
warnings.showwarning = lambda message, *_: print(message)
for cells in (
    ["1.5", "", "-2e3", None, "NaN"], ["1", "2", "inf"], ["007", "010"], ["1", 2.5, "٣"],
    ["$1,234.50", "(40)", "2k"], ["1.234,5", "12,5", "n/a"], ["12%", "<5%", "7.5 %"],
    ["1 km", "300 m", "2.5 km"], ["1:05:05", "10:10"], ["yes", "No", None], ["été", "Été", "b"],
    ["13/02/2024", "01/03/2024", "?"], ["2024-01-05T10:00+01:00", "2024-06-05T10:00+02:00"],
    ["3 Jan 2021", "14 March 2022"], ["2021Q1", "2021Q2"],
):
    read, parser = infer(pd.Series(cells, dtype=object), "a", None, USUAL)
    print(read.values.tolist(), parser)
"""


def test_the_serving_install_has_the_same_bounds_as_the_whole():
    whole, serving = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "serving")
    )
    needs = set(serving["dependencies"]).union(*serving["optional-dependencies"].values())
    assert needs < set(whole["dependencies"])
    assert serving["requires-python"] == whole["requires-python"]


def test_cells_are_read_alike_without_arrow():
    with_arrow, without = (
        subprocess.check_output([sys.executable, "-Xutf8", "-c", READ_CELLS, absent]).splitlines()
        for absent in ("nothing", "pyarrow")
    )
    assert (with_arrow[0], without[0]) == (b"True", b"False")
    assert with_arrow[1:] == without[1:]


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_gives_intervals(regressor, houses, routing):
    rows, pipeline = houses[0][:20], make_pipeline(FunctionTransformer(), regressor)
    with sklearn.config_context(enable_metadata_routing=routing):
        mean, interval = pipeline.predict(rows, return_interval=0.8)
        _, std, again = pipeline.predict(rows, return_std=True, return_interval=0.8)
        np.testing.assert_allclose(mean, pipeline.predict(rows), rtol=1e-5)
    np.testing.assert_allclose(std, regressor.predict_distribution(rows).std, rtol=1e-5)
    np.testing.assert_allclose([interval, again], [regressor.predict_interval(rows, 0.8)] * 2, 1e-5)


@pytest.mark.parametrize("level", [True, 90, 0])
def test_an_interval_needs_a_level(regressor, houses, level):
    with pytest.raises(ValueError, match="return_interval"):
        regressor.predict(houses[0], return_interval=level)


def test_a_note_is_a_warning_and_a_log_record(regressor, houses, caplog):
    caplog.set_level(logging.INFO, "dubito")
    with pytest.warns(exceptions.UnseenCategory) as said:
        regressor.predict(houses[0][:2].assign(zone="moon"))
    (record,) = caplog.records
    assert (record.name, record.levelname, record.pathname) == ("dubito", "INFO", __file__)
    assert (record.getMessage(), record.category) == (str(said[0].message), said[0].category)


def test_a_filtered_warning_is_logged_unless_the_package_drops_it(caplog):
    with warnings.catch_warnings(action="ignore"):
        notes.warn("It is 100% off.")
        with notes.unlogged():
            notes.warn("This is repeated later.")
        with notes.silenced():
            notes.warn("This is dropped.")
    assert caplog.record_tuples == [("dubito", logging.WARNING, "It is 100% off.")]


def test_a_warning_is_printed_once_where_logging_is_not_set_up():
    code = "from dubito.common import notes; notes.warn('Take ' + 'care.')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.count("Take care.") == 1


def test_progress_is_logged_by_tenths_and_not_printed(caplog, capsys):
    caplog.set_level(logging.INFO, "dubito")
    with progress_bar(False, "Sampling.") as show:
        for done in (0.01, 0.12, 0.15, 0.5, 1):
            show(done, "tuning")
    assert caplog.messages == ["Sampling.", *(f"tuning: {n}% done" for n in (12, 50, 100))]
    assert capsys.readouterr() == ("", "")


def test_every_warning_class_is_public_and_documented():
    classes = {name for name, kind in vars(notes).items() if isinstance(kind, type)}
    classes = {name for name in classes if issubclass(getattr(notes, name), Warning)}
    assert classes < set(exceptions.__all__)
    page = (ROOT / "docs" / "running-anywhere.md").read_text("utf-8")
    assert all(f"`{name}`" in page for name in exceptions.__all__)
