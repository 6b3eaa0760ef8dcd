import subprocess
import sys

import pytest

import dubito


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def test_import_prints_nothing_and_changes_no_global_state():
    result = run_python(
        "import logging, os, warnings, jax, optax, numpy, pandas, scipy.stats, sklearn.ensemble\n"
        "def state():\n"
        "    return (dict(os.environ), dict(jax.config.values), list(warnings.filters),\n"
        "        numpy.geterr(), list(numpy.random.get_state()[1]), logging.root.handlers[:])\n"
        "before = state()\n"
        "from dubito import *\n"
        "assert state() == before\n"
    )
    assert result.stdout == result.stderr == ""


def test_help_does_not_import_the_heavy_libraries():
    result = run_python("import sys, dubito.cli.app; print(*sys.modules)")
    assert not {"jax", "pandas", "sklearn", "numpy"} & set(result.stdout.split())


def test_every_exported_name_exists_and_others_do_not():
    assert all(getattr(dubito, name) for name in dubito.__all__)
    with pytest.raises(AttributeError):
        _ = dubito.BNNRegresor


def test_predicting_from_a_file_imports_nothing_that_only_fitting_needs():
    modules = "dubito.fitted.model_file, dubito.fitted.predictions, dubito.cli.reading"
    result = run_python(f"import sys, {modules}; print(*sys.modules)")
    assert not {"sklearn", "scipy.stats", "optax", "llvmlite"} & set(result.stdout.split())
