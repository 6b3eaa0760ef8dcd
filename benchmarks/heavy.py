"""Large tables with a strong signal: the default's time, by phase, beside CatBoost's.

Both get the same number of cores. Times are on the clock, and include any compiling.
"""

import argparse
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks import arena, leaders, ordinary
from benchmarks.common import RESULTS, Results, hardware
from benchmarks.table_peers import PEERS
from dubito import BNNRegressor
from dubito.inference import run

TABLES = (
    *("Computers", "Chicago", "hotel_rates", "kin8nm", "power", "diamonds"),
    *("houses", "protein", "bike-hour", "million"),
)


def split(data: Path, name: str) -> tuple[Any, ...]:
    for table in ordinary.load(data / "suite.csv", [name]):
        return next(table.folds())
    if name in ("houses", "protein"):
        tasks = pd.read_csv(data / "arena/tasks.csv", keep_default_na=False)
        return arena.split(data / "arena", next(tasks[tasks["task"] == name].itertuples()))
    if name == "million":
        X, y = make_friedman1(1_020_000, noise=1.0, random_state=0)
        X, y, held = pd.DataFrame(X), pd.Series(y), 20_000
    elif name == "diamonds":
        X, y = leaders.table(data, name)
        held = len(y) // 3
    elif name == "bike-hour":
        X = pd.read_csv(data / "tables/bike-hour.csv").sample(frac=1, random_state=0)
        y, held = X.pop("cnt"), len(X) // 5
        X = X.drop(columns=["instant", "dteday", "casual", "registered"])
    else:
        X = pd.read_csv(data / f"uci/{name}.csv").sample(frac=1, random_state=0)
        y, held = X.pop(X.columns[-1]), len(X) // 3
    return X.iloc[held:], y.iloc[held:], X.iloc[:held], y.iloc[:held]


def measure(data: Path, name: str, cores: int, effort: str) -> dict[str, Any]:
    X, y, X_test, y_test = rows = split(data, name)
    seconds, sample = Counter[str](), run.sample

    def timed(phase: str, function: Any, *given: Any) -> Any:
        began, result = time.perf_counter(), function(*given)
        seconds[phase] += time.perf_counter() - began
        return result

    model = BNNRegressor(effort=effort, random_state=0, n_jobs=cores)
    with mock.patch.object(run, "sample", partial(timed, "sampling", sample)):
        timed("seconds", model.fit, X, y)
    peer = timed("CatBoost's", PEERS["catboost"], rows, False, cores)
    low, high = model.predict_interval(X_test).T
    return {"rows": len(y), **seconds} | {
        "time ratio": seconds["seconds"] / seconds["CatBoost's"],
        "RMSE ratio": np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)) / peer["loss"],
        "coverage": np.mean((low <= y_test) & (y_test <= high)),
        "ok": model.diagnostics_.ok,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with suite.csv, arena, uci and tables")
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--out", type=Path, default=RESULTS / "heavy.jsonl")
    options = parser.parse_args()
    results, settings = Results(options.out), {"cores": options.cores, "effort": options.effort}
    with warnings.catch_warnings(action="ignore"):
        report = pd.DataFrame(
            results.get(
                {"table": name} | settings, partial(measure, options.data, name, **settings)
            )
            for name in options.tables
        )
    print(hardware())
    print(report.round(3).to_string(index=False))
    ratios = report.query("table != 'million'")[["time ratio", "RMSE ratio"]]
    print(
        "Geometric means, without the million rows:",
        np.exp(np.log(ratios).mean()).round(3).to_dict(),
    )


if __name__ == "__main__":
    main()
