"""Speed and memory beside the NumPyro reference run and other peers, on the same cores.

Each measurement runs in a process of its own, pinned to its cores (Linux only).
"""

import argparse
import hashlib
import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.commands import time_quick_fit
from benchmarks.common import RESULTS, Results, Split, hardware, load_splits, seconds_compiling
from benchmarks.peers import PEERS


def time_dubito(split: Split, seed: int, effort: str) -> dict[str, Any]:
    from dubito import BNNRegressor
    from dubito.estimators.base import fitted_of
    from dubito.report.scores import score

    model, seconds = BNNRegressor(effort=effort, random_state=seed), []
    for _ in range(2):
        began = time.perf_counter()
        model.fit(split.x_train, split.y_train)
        seconds.append(time.perf_counter() - began)
    scores = score(fitted_of(model), split.x_test, split.y_test)
    draws = model.predict_distribution(split.x_test).function_draws()
    return {
        "nll": scores["nll"],
        "rmse": scores["rmse"],
        "seconds": seconds[1],
        "first fit": seconds[0],
        "draws": hashlib.sha256(draws.tobytes()).hexdigest(),
    }


def time_reference(split: Split, seed: int, cores: int) -> dict[str, Any]:
    """NumPyro compiles on every run, so JAX's own account of that time is taken off."""
    import jax

    jax.config.update("jax_num_cpu_devices", min(cores, 2))
    from benchmarks.reference import Reference

    compiling = seconds_compiling()
    reference = Reference(split)
    began = time.perf_counter()
    reference.fit(seed)
    seconds = time.perf_counter() - began
    return {"seconds": seconds - sum(compiling), "first fit": seconds} | reference.scores()


def measure_here(data: Path, table: str, split: int, tool: str, cores: int) -> dict[str, Any]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    rows = load_splits(data, table)[split]
    if tool in PEERS:
        result = PEERS[tool](rows, split)
    elif tool == "command":
        result = time_quick_fit(rows)
    elif tool == "numpyro":
        result = time_reference(rows, split, cores)
    else:
        result = time_dubito(rows, split, tool)
    return result | {"peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def measure_apart(python: str, data: Path, key: dict[str, Any]) -> dict[str, Any]:
    print("measuring", key, file=sys.stderr)
    command = [python, "-m", "benchmarks.speed", str(data), "--one", json.dumps(key)]
    began = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return {"process": time.perf_counter() - began} | json.loads(printed.splitlines()[-1])


def report(records: pd.DataFrame) -> None:
    print(hardware())
    columns = ["nll", "rmse", "seconds", "first fit", "process", "again", "peak MiB"]
    means = records.groupby(["tool", "table"], sort=False)[records.columns.intersection(columns)]
    print((means := means.mean()).round(2).to_string())
    if "numpyro" in means.index:
        times = means[["seconds", "process"]]
        ratios = times.rdiv(times.loc["numpyro"], level="table")
        print("Times as fast as numpyro, as a geometric mean:")
        print(np.exp(np.log(ratios).groupby("tool").mean()).round(2).to_string())


def plot(records: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    from dubito.report.plots import style

    means = records.dropna(subset="nll").groupby(["table", "tool"])[["seconds", "nll"]].mean()
    tables = means.index.unique("table")
    figure, points = Figure((2.6 * len(tables) + 1.2, 2.9), layout="constrained"), {}
    for ax, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        style.axes(ax, "seconds", "test NLL").set(title=table, xscale="log")
        for tool, colour in zip(means.index.unique("tool"), style.PALETTE, strict=False):
            if (table, tool) in means.index:
                is_ours = tool not in (*PEERS, "numpyro")
                name, form = (f"dubito, {tool}", "o") if is_ours else (tool, "s")
                (points[name],) = ax.plot(*means.loc[table, tool], form, color=colour)
    figure.legend(points.values(), points, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("--tables", nargs="+", default=["boston", "concrete", "energy", "yacht"])
    parser.add_argument(
        "--tools",
        nargs="+",
        default=["standard", "quick", "command", "numpyro", "ngboost", "gp"],
        help="efforts, command and peers; NAME=PYTHON runs one in another environment",
    )
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", type=Path, help="draw NLL against time into this file")
    parser.add_argument("--out", type=Path, default=RESULTS / "speed.jsonl")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure_here(options.data, **options.one)))
        return

    results, records = Results(options.out), []
    for table, split, entry in product(options.tables, range(options.splits), options.tools):
        tool, _, python = entry.partition("=")
        key = {"table": table, "split": split, "tool": tool, "cores": options.cores}
        run = partial(measure_apart, python or sys.executable, options.data, key)
        records.append(results.get(key, run))
    report(pd.DataFrame(records))
    if options.plot:
        plot(pd.DataFrame(records), options.plot)


if __name__ == "__main__":
    main()
