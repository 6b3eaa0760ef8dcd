"""Accuracy on the standard splits of the UCI regression tables."""

import argparse
import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import RESULTS, Results, Split, hardware, load_splits
from dubito import BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.scores import score

SMALL_TABLES = ["boston", "concrete", "energy", "yacht", "wine-quality-red"]


def measure(split: Split, seed: int, arguments: dict[str, Any]) -> dict[str, Any]:
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = BNNRegressor(random_state=seed, **arguments).fit(split.x_train, split.y_train)
        seconds = time.perf_counter() - began
        scores = score(fitted_of(model), split.x_test, split.y_test)
    checks = model.diagnostics_
    return scores | {"seconds": seconds, "warned": not checks.ok, "instability": checks.instability}


def summarise(records: pd.DataFrame) -> dict[str, Any]:
    def with_error(name: str) -> str:
        return f"{records[name].mean():.3f} ± {records[name].sem():.3f}"

    return {
        "table": records["table"].iloc[0],
        "splits": len(records),
        **{name: with_error(name) for name in ("nll", "rmse", "crps", "coverage")},
        "worst nll": f"{records['nll'].max():.2f} (split {records['nll'].idxmax()})",
        "warned": records["warned"].sum(),
        "seconds": round(records["seconds"].median(), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("--tables", nargs="+", default=SMALL_TABLES)
    parser.add_argument("--splits", type=int, help="use only the first so many")
    parser.add_argument("--arguments", type=json.loads, default={}, help="the estimator's, as JSON")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unused")
    parser.add_argument("--out", type=Path, default=RESULTS / "accuracy.jsonl")
    options = parser.parse_args()

    results, summaries = Results(options.out), []
    for table in options.tables:
        records = []
        splits = load_splits(options.data, table, options.validation)[: options.splits]
        for index, split in enumerate(splits):
            key = {"table": table, "split": index, "validation": options.validation}
            run = partial(measure, split, index, options.arguments)
            records.append(results.get(key | options.arguments, run))
            print(f"{table} {index}: NLL {records[-1]['nll']:.3f}", file=sys.stderr)
        summaries.append(summarise(pd.DataFrame(records)))
    print(hardware())
    print(pd.DataFrame(summaries).to_string(index=False))


if __name__ == "__main__":
    main()
