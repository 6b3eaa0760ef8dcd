"""The defaults on the first fold of TabArena tasks, beside the published errors.

The folder has NAME.csv with the target last, NAME.splits.json, and tasks.csv with each task's
metric, categories and published errors.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.common import RESULTS, Results, hardware
from dubito import BNNClassifier, BNNRegressor


def split(folder: Path, task: Any) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    x = pd.read_csv(folder / f"{task.task}.csv")
    x = x.astype(dict.fromkeys(filter(None, task.categories.split("|")), "category"))
    y = x.pop(x.columns[-1])
    test = json.loads((folder / f"{task.task}.splits.json").read_text())["test"][0]
    return x.drop(index=test), y.drop(index=test), x.iloc[test], y.iloc[test]


def measure(folder: Path, task: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    x, y, x_test, y_test = split(folder, task)
    model = (BNNRegressor if task.metric == "rmse" else BNNClassifier)(random_state=0)
    began = time.process_time()
    model.set_params(**arguments).fit(x, y)
    found = {"seconds": time.process_time() - began, "ok": model.diagnostics_.ok}
    predicted = model.predict_distribution(x_test)
    if task.metric == "rmse":
        error = np.sqrt(np.mean((predicted.mean - y_test) ** 2))
        return found | {"error": error, "crps": predicted.crps(y_test).mean()}
    if task.metric == "log_loss":
        return found | {"error": log_loss(y_test, predicted.probabilities)}
    return found | {"error": 1 - roc_auc_score(y_test, predicted.probabilities[:, 1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--arguments", type=json.loads, default={}, help="dubito's, as JSON")
    parser.add_argument("--out", type=Path, default=RESULTS / "arena.jsonl")
    options = parser.parse_args()
    results, lines = Results(options.out), []
    for task in pd.read_csv(options.folder / "tasks.csv", keep_default_na=False).itertuples():
        if not options.tasks or task.task in options.tasks:
            with warnings.catch_warnings(action="ignore"):
                work = partial(measure, options.folder, task, options.arguments)
                line = results.get({"task": task.task} | options.arguments, work)
            peers = {"over TabPFN-3": task.tabpfn3, "over CatBoost": task.catboost}
            lines.append(line | {name: line["error"] / error for name, error in peers.items()})
    table = pd.DataFrame(lines)
    print(hardware())
    print(table.to_string(index=False, na_rep="", float_format="%.4g"))
    means = np.exp(np.log(table[["over TabPFN-3", "over CatBoost", "seconds"]]).mean())
    print("Geometric means:", ", ".join(f"{name} {mean:.3f}" for name, mean in means.items()))


if __name__ == "__main__":
    main()
