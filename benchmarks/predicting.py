"""The speed of prediction, beside another checkout's (such as the last release) and CatBoost's.

Each checkout fits its own default model, and is timed in a process of its own on one thread. The
best of a few turns counts. The scores compare the coreset with all of the draws.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

_TABLES = "kin8nm", "houses", "protein", "bank-churn"
_ROOT = Path(__file__).parent.parent


def _best(work: Callable[[], Any], turns: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=turns))


def measure(model_path: Path, table_path: Path, rows: int) -> dict[str, float]:
    """Time whichever dubito is on the path. The first call fits the model, and keeps it."""
    import dubito

    x, y, *_ = pickle.loads(table_path.read_bytes())
    classifies = y.nunique() == 2
    if not model_path.exists():
        kind = dubito.BNNClassifier if classifies else dubito.BNNRegressor
        kind(random_state=0).fit(x, y).save(model_path)
    model = dubito.load(model_path).set_params(n_jobs=1)
    many, one = x.sample(rows, replace=True, random_state=0), x[:1]
    mean = model.predict_proba if classifies else model.predict
    interval = mean if classifies else model.predict_interval
    mean(many[:5000])  # this compiles
    return {
        "means": _best(lambda: mean(many), 1),
        "intervals": _best(lambda: interval(many), 1),
        "one row": _best(lambda: interval(one), 30),
        "file": model_path.stat().st_size,
    }


def in_a_process(root: Path, model_path: Path, table_path: Path, rows: int) -> pd.Series:
    result = subprocess.run(
        [sys.executable, __file__, str(model_path), str(table_path), f"--rows={rows}", "--measure"],
        env=os.environ | {"PYTHONPATH": str(root.resolve() / "src"), "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return pd.Series(json.loads(result.stdout))


def catboost_seconds(x: pd.DataFrame, y: pd.Series, rows: int) -> float:
    import catboost

    kind = catboost.CatBoostClassifier if y.nunique() == 2 else catboost.CatBoostRegressor
    labels = list(x.select_dtypes(exclude="number"))
    model = kind(verbose=False, allow_writing_files=False, cat_features=labels).fit(x, y)
    many = x.sample(rows, replace=True, random_state=0)
    return _best(lambda: model.predict(many, thread_count=1), 2)


def over_all_draws(model_path: Path, x: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    import dubito
    from dubito.estimators.base import fitted_of
    from dubito.report.scores import score

    fitted = fitted_of(dubito.load(model_path))
    whole = replace(fitted, posterior=replace(fitted.posterior, coreset=None))
    few, all_draws = score(fitted, x, y), score(whole, x, y)
    return {k: few[k] / all_draws[k] for k in ("rmse", "crps", "coverage", "log_loss") if k in few}


def compare(data: Path, other: Path, folder: Path, name: str, rows: int) -> dict[str, float]:
    from benchmarks import arena, heavy

    tasks = pd.read_csv(data / "arena/tasks.csv", keep_default_na=False)
    task = next(tasks[tasks["task"] == name].itertuples(), None)
    split = arena.split(data / "arena", task) if task else heavy.split(data, name)
    (table := folder / f"{name}.pickle").write_bytes(pickle.dumps(split))
    ours = in_a_process(_ROOT, model := folder / f"{name}.dubito", table, rows)
    theirs = in_a_process(other, folder / f"{name}-other.dubito", table, rows)
    return {
        "µs a mean": 1e6 * ours["means"] / rows,
        **(ours / theirs).to_dict(),
        "means over CatBoost's": ours["means"] / catboost_seconds(*split[:2], rows),
        **over_all_draws(model, *split[2:]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with suite.csv, arena and uci")
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--models", type=Path, help="a folder that keeps the models between runs")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        if options.measure:
            print(json.dumps(measure(options.data, options.other, options.rows)))
            return
        given = options.data, options.other, options.models or Path(scratch)
        lines = {name: compare(*given, name, options.rows) for name in _TABLES}
    print(pd.DataFrame(lines).T.to_string(na_rep="", float_format="%.4g"))


if __name__ == "__main__":
    main()
