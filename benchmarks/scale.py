"""Large tables: Friedman's first function, with unit noise. Each fit has a process of its own.

rows       the defaults, from 10,000 to 1,000,000 rows
inputs     quick effort on 30,000 rows, from 10 to 1,000 inputs
ngboost    NGBoost's defaults on 100,000 rows, stopped early if it passes --patience seconds
loop       fifty fits on tables of changing size, with the resident memory along the way (Linux)
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.datasets import make_friedman1

from benchmarks.common import RESULTS, Results, hardware

CASES = {
    "rows": [(rows, 10, "auto") for rows in (10_000, 100_000, 1_000_000)],
    "inputs": [(30_000, inputs, "annealed", "quick") for inputs in (10, 100, 1000)],
}


def measure(
    rows: int, inputs: int, method: str, effort: str = "standard", chains: int | None = None
) -> dict[str, Any]:
    from dubito import BNNRegressor

    x, y = make_friedman1(rows, inputs, noise=1, random_state=0)
    began = time.perf_counter()
    model = BNNRegressor(method=method, effort=effort, chains=chains, random_state=0).fit(x, y)
    seconds = time.perf_counter() - began
    x_test, truth = make_friedman1(10_000, inputs, random_state=1)
    y_test = truth + np.random.default_rng(2).normal(size=len(truth))
    found = model.predict_distribution(x_test)
    return {
        "excess nll": float(np.mean(norm.logpdf(y_test, truth) - found.log_density(y_test))),
        "coverage": float(np.mean(np.abs(found.cdf(y_test) - 0.5) < 0.45)),
        "error": float(np.sqrt(np.mean((found.mean - truth) ** 2))),
        "model sd": float(np.sqrt(np.mean(found.model_std**2))),
        "seconds": seconds,
        "peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "hardware": hardware(),
    }


def apart(*case: Any) -> dict[str, Any]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, case)


def time_ngboost(patience: float) -> None:
    from ngboost import NGBRegressor

    x, y = make_friedman1(100_000, noise=1, random_state=0)
    model, began, rounds = NGBRegressor(n_estimators=5, verbose=False), time.perf_counter(), 0
    planned = NGBRegressor().n_estimators
    while rounds < planned and time.perf_counter() - began < patience:
        model.partial_fit(x, y)
        rounds += 5
    print(f"NGBoost: {rounds} of its {planned} rounds in {time.perf_counter() - began:.0f} s")


def loop() -> None:
    from dubito import BNNRegressor

    for number, rows in enumerate(np.random.default_rng(0).integers(200, 700, 50), 1):
        with warnings.catch_warnings(action="ignore"):
            model = BNNRegressor((16, 16), effort="quick")
            model.fit(*make_friedman1(rows, noise=1, random_state=number))
        if number % 10 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"after {number} fits: {pages * resource.getpagesize() >> 20} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=[*CASES, "ngboost", "loop"])
    parser.add_argument("--patience", type=float, default=float("inf"))
    parser.add_argument("--out", type=Path, default=RESULTS / "scale.jsonl")
    options = parser.parse_args()
    if options.what in CASES:
        results, names = Results(options.out), ("rows", "inputs", "method", "effort", "chains")
        records = [
            results.get(dict(zip(names, case, strict=False)), partial(apart, *case))
            for case in CASES[options.what]
        ]
        print(pd.DataFrame(records).round(4).to_string(index=False))
    elif options.what == "loop":
        loop()
    else:
        time_ngboost(options.patience)


if __name__ == "__main__":
    main()
