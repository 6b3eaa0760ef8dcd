"""Each prior and each method on concrete, energy and ionosphere, with one 2x16 network.

Methods use a Gaussian prior with fan-in scaling.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.common import RESULTS, Results, Split, hardware, load_splits
from dubito import BNNClassifier, BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.scores import score

PRIORS = [
    *("auto", "gaussian", "laplace", "student_t", "cauchy", "uniform", "radial", "hierarchical"),
    *("horseshoe", "multivariate_gaussian:diagonal=0.25", "gaussian_mixture", "spike_and_slab"),
]
METHODS = ["mclmc", "mams", "nuts", "sgld", "psgld", "sghmc", "vi", "vi:rank=0"]
FOR_METHODS = {"prior": "gaussian:scale=1.5,fan_in=true"}


def tables(data: Path, count: int) -> dict[str, list[Split]]:
    found = {name: load_splits(data / "uci", name)[:count] for name in ("concrete", "energy")}
    frame = pd.read_csv(data / "tables" / "ionosphere.csv")
    x, y = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1].to_numpy(str)
    parts = (train_test_split(x, y, random_state=seed, stratify=y) for seed in range(count))
    return found | {"ionosphere": [Split(a, c, b, d) for a, b, c, d in parts]}


def measure(split: Split, arguments: dict[str, Any]) -> dict[str, Any]:
    classify = split.y_train.dtype.kind == "U"
    model = (BNNClassifier if classify else BNNRegressor)((16, 16), chains=2, random_state=0)
    model.set_params(likelihood="auto" if classify else "heteroscedastic", **arguments)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(split.x_train, split.y_train)
        seconds = time.perf_counter() - began
        scores = score(fitted_of(model), *split[2:])
    return {
        "nll": scores["log_loss" if classify else "nll"],
        "coverage": scores.get("coverage"),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds uci/ and tables/")
    parser.add_argument("what", choices=["priors", "methods"])
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--out", type=Path, default=RESULTS / "choices.jsonl")
    options = parser.parse_args()
    results, records = Results(options.out), []

    def run(table: str, index: int, split: Split, arguments: dict[str, Any]) -> dict[str, Any]:
        key = {"table": table, "split": index} | arguments
        return results.get(key, partial(measure, split, arguments))

    choices = {name: {"prior": name} for name in PRIORS}
    if options.what == "methods":
        choices = {name: FOR_METHODS | {"method": name} for name in METHODS}
    for table, splits in tables(options.data, options.splits).items():
        for name, arguments in choices.items():
            runs = [run(table, index, split, arguments) for index, split in enumerate(splits)]
            record = pd.DataFrame(runs)[["nll", "coverage"]].astype(float).mean().to_dict()
            record["seconds"] = runs[-1]["seconds"]  # only the first split compiles
            records.append({"table": table, "choice": name} | record)
    print(hardware())
    wide = pd.DataFrame(records).pivot_table(index="choice", columns="table", sort=False)
    print(wide.swaplevel(axis=1).sort_index(axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
