"""The defaults on a suite of ordinary tables, beside other tools.

The loss is RMSE or log loss, pooled over the test rows. Its ratio is to the better of the suite
file's `catboost` and `linear` columns, which hold for the suite's own folds.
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

from benchmarks import ordinary
from benchmarks.common import RESULTS, Results, hardware
from benchmarks.table_peers import PEERS
from dubito import BNNClassifier, BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.scores import score


def dubito(split: tuple[Any, ...], classify: bool, arguments: dict[str, Any]) -> dict[str, Any]:
    x, y, x_test, y_test = split
    model = (BNNClassifier if classify else BNNRegressor)(random_state=0).set_params(**arguments)
    began = time.process_time()
    model.fit(x, y)
    found = {"seconds": time.process_time() - began, "warned": not model.diagnostics_.ok}
    if unseen := getattr(model.diagnostics_, "held_out", None):
        found |= {"own loss": unseen.loss, "own coverage": unseen.coverage, "repair": unseen.repair}
    scores = score(fitted_of(model), x_test, y_test)
    if classify:
        return found | {"loss": scores["log_loss"]}
    return found | {
        "loss": scores["rmse"],
        **{name: scores[name] for name in ("nll", "crps", "coverage")},
        "mean": float(model.predict(x_test).mean()),
        "lowest": float(model.predict_interval(x_test).min()),
        "chose": model.diagnostics_.shapes[0].partition(": ")[2],
        "misfits": model.diagnostics_.misfits,
    }


def measure(tool: str, split: tuple[Any, ...], classify: bool, arguments: Any) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        found = (
            dubito(split, classify, arguments) if tool == "dubito" else PEERS[tool](split, classify)
        )
    return found | {"rows": len(split[3]), "total": 0 if classify else float(split[3].sum())}


def pooled(folds: pd.DataFrame, classify: bool) -> dict[str, Any]:
    shares, power = folds["rows"] / folds["rows"].sum(), 1 if classify else 2
    line = {"loss": (folds["loss"] ** power @ shares) ** (1 / power)}
    line |= {name: folds[name] @ shares for name in ("nll", "crps", "coverage") if name in folds}
    if "mean" in folds:
        line["mean / target's"] = folds["mean"] @ folds["rows"] / folds["total"].sum()
    if "lowest" in folds:
        line["lowest bound"] = folds["lowest"].min()
    if "warned" in folds:
        line["warned"] = f"{folds['warned'].sum()}/{len(folds)}"
    chose = {"chose": folds["chose"].mode()[0]} if "chose" in folds else {}
    return line | {"seconds": folds["seconds"].mean()} | chose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", type=Path, help="a CSV file: source, target, task, drop and losses"
    )
    parser.add_argument("--tables", nargs="+", help="only these, by the name after the slash")
    parser.add_argument("--tools", nargs="+", default=["dubito", "catboost", "linear"])
    parser.add_argument("--task", choices=["number", "class"])
    parser.add_argument("--every-fold", action="store_true", help="five for every table")
    parser.add_argument("--arguments", type=json.loads, default={}, help="dubito's, as JSON")
    parser.add_argument("--out", type=Path, default=RESULTS / "suite.jsonl")
    options = parser.parse_args()
    results, lines = Results(options.out), []
    best = pd.read_csv(options.suite, index_col="source")[["catboost", "linear"]].min(axis=1)
    for table in ordinary.load(options.suite, options.tables):
        for tool in options.tools if options.task in (None, table.task) else []:
            arguments, classify = (
                options.arguments if tool == "dubito" else {},
                table.task == "class",
            )
            folds = [
                results.get(
                    {"table": table.name, "tool": tool, "fold": fold} | arguments,
                    partial(measure, tool, split, classify, arguments),
                )
                for fold, split in enumerate(table.folds(options.every_fold))
            ]
            line = pooled(pd.DataFrame(folds), classify)
            ratio = np.nan if options.every_fold else line["loss"] / best[table.name]
            lines.append({"table": table.name, "tool": tool, "ratio": ratio} | line)
    found = pd.DataFrame(lines)
    print(hardware())
    shown = found.drop(columns=["chose", "lowest bound"], errors="ignore")
    print(shown.dropna(axis=1, how="all").to_string(index=False, na_rep="", float_format="%.4g"))
    for tool, own in found.dropna(subset="ratio").groupby("tool", sort=False):
        ratio, seconds = own["ratio"], np.exp(np.log(own["seconds"]).mean())
        print(
            f"{tool}: ratio {np.exp(np.log(ratio).mean()):.3f} (geometric mean), median "
            f"{ratio.median():.3f}, worst {ratio.max():.3f}; {seconds:.2f} processor seconds a fit"
        )


if __name__ == "__main__":
    main()
