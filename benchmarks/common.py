"""The standard tables and their splits, and result files that a run can resume from."""

import json
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"


class Split(NamedTuple):
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def load_splits(folder: Path, table: str, validation: bool = False) -> list[Split]:
    """NAME.csv has the target last; NAME.splits.json lists each split's test rows.

    With `validation`, a ninth of the training part stands in for the test rows, which go unused.
    """
    if not (folder / f"{table}.splits.json").is_file():
        raise SystemExit(f"{folder} has no {table}.splits.json. See docs/benchmarks.md.")
    values = pd.read_csv(folder / f"{table}.csv").to_numpy(float)
    splits = []
    for index, test in enumerate(json.loads((folder / f"{table}.splits.json").read_text())["test"]):
        train = np.setdiff1d(np.arange(len(values)), test)
        if validation:
            test, train = np.split(np.random.default_rng(index).permutation(train), [len(test)])
        x, y = values[:, :-1], values[:, -1]
        splits.append(Split(x[train], y[train], x[test], y[test]))
    return splits


class Results:
    """One JSON line per measurement, written as it comes. A key already there is not redone."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.known = path, {}
        for line in path.read_text().splitlines() if path.exists() else []:
            if line.endswith("}"):  # a killed run may have left half a line
                record = json.loads(line)
                self.known[json.dumps(record["key"], sort_keys=True)] = record["result"]

    def get(self, key: dict[str, Any], measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        text = json.dumps(key, sort_keys=True)
        if text not in self.known:
            self.known[text] = measure()
            with self.path.open("a") as file:
                file.write("\n" + json.dumps({"key": key, "result": self.known[text]}))
        return key | self.known[text]


def hardware() -> str:
    import jax

    device = jax.devices()[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{device.device_kind}, {platform.machine()}, {cores} cores, JAX {jax.__version__}"
