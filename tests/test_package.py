import copy
import subprocess
import sys

import pytest

import dubito
from dubito import methods, priors
from dubito.architectures import Adaptive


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


def test_the_command_predicts_without_what_only_fitting_needs(regressor, houses, tmp_path):
    regressor.save(tmp_path / "model")
    houses[0][:100].to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["predict", *(str(tmp_path / name) for name in ("model", "rows.csv"))]
    result = run_python(
        "import sys; from dubito.cli.app import app\n"
        f"app({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    assert "price_upper" in result.stdout
    assert not {"jax", "sklearn", "scipy.stats", "llvmlite"} & set(result.stdout.split())


def test_a_fitted_model_answers_where_jax_is_not_installed(regressor, houses, tmp_path):
    """Its arguments name a prior, a sampler and an architecture, which must open too."""
    arguments = {"prior": priors.Horseshoe(), "method": methods.NUTS(0.9), "hidden": Adaptive()}
    copy.copy(regressor).set_params(**arguments).save(tmp_path / "model")
    houses[0].assign(y=houses[1]).to_pickle(tmp_path / "rows")
    result = run_python(f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name in ("jax", "jaxlib", "blackjax", "optax", "llvmlite", "matplotlib"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
import dubito, pandas
model, X = dubito.load({str(tmp_path / "model")!r}), pandas.read_pickle({str(tmp_path / "rows")!r})
y, found = X.pop("y"), model.predict_distribution(X)
found.sample(2), found.crps(y), model.relevance(), model.partial_dependence(X, "age")
model.leave_one_out(X, y), model.explain(X[:2]), model.contrast(X[:1], X[:3]), model.suggest(X)
model.propose({{"area": (50, 90), "age": (1, 9), "zone": ["east"]}}, 2)
model.export({str(tmp_path / "m.onnx")!r})
print(model.method, *model.predict_interval(X.iloc[1].to_dict())[0])
model.calibrate(X.assign(area=X.area + 1), y).save({str(tmp_path / "again")!r})
""")
    *method, lower, upper = result.stdout.split()
    assert " ".join(method) == repr(arguments["method"])
    assert [float(lower), float(upper)] == pytest.approx(regressor.predict_interval(houses[0])[1])
