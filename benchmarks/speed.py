"""Speed and memory beside the NumPyro reference run, on the same cores, compilation aside.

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
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import RESULTS, Results, Split, hardware, load_splits, seconds_compiling


def time_dubito(split: Split, seed: int, effort: str) -> dict[str, Any]:
    from dubito import BNNRegressor
    from dubito.evaluation.scores import score

    model, seconds = BNNRegressor(effort=effort, random_state=seed), []
    for _ in range(2):
        began = time.perf_counter()
        model.fit(split.x_train, split.y_train)
        seconds.append(time.perf_counter() - began)
    scores = score(model, split.x_test, split.y_test)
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
    result = (
        time_reference(rows, split, cores) if tool == "numpyro" else time_dubito(rows, split, tool)
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return result | {"peak MiB": peak, "hardware": hardware()}


def measure_apart(data: Path, key: dict[str, Any]) -> dict[str, Any]:
    print("measuring", key, file=sys.stderr)
    command = [sys.executable, "-m", "benchmarks.speed", str(data), "--one", json.dumps(key)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def report(records: pd.DataFrame) -> None:
    most = records[records["cores"] == records["cores"].max()]
    print(most["hardware"].iloc[0])
    columns = ["nll", "rmse", "seconds", "first fit", "peak MiB"]
    means = records.groupby(["table", "tool", "cores"])[columns].mean()
    peer = most[most["tool"] == "numpyro"].groupby("table")["seconds"].mean()
    means["times faster"] = means["seconds"].rdiv(peer, level="table")
    print(means.round(2).to_string())
    if records["cores"].nunique() > 1:
        own = records[records["tool"] == "standard"]
        seconds = own.groupby("cores")["seconds"].sum()
        same = own.groupby(["table", "split"])["draws"].nunique().eq(1).all()
        print(
            f"Speed-up over one core: {seconds.iloc[0] / seconds.iloc[-1]:.2f}; same draws: {same}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("--tables", nargs="+", default=["concrete"])
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--out", type=Path, default=RESULTS / "speed.jsonl")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure_here(options.data, **options.one)))
        return

    results, records = Results(options.out), []
    runs = [(tool, options.cores) for tool in ("standard", "quick", "numpyro")]
    if options.cores == 2:  # the case in which one core is the yardstick
        runs.insert(0, ("standard", 1))
    for table in options.tables:
        for split in range(options.splits):
            for tool, cores in runs:
                key = {"table": table, "split": split, "tool": tool, "cores": cores}
                records.append(results.get(key, partial(measure_apart, options.data, key)))
    report(pd.DataFrame(records))


if __name__ == "__main__":
    main()
