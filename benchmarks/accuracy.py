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
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.common import RESULTS, Results, Split, hardware, load_splits
from dubito import BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.cross_validation import normal_scores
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


def catboost(split: Split, seed: int) -> dict[str, Any]:
    """RMSE from its defaults; the rest from its normal model, stopped on a fifth of the rows."""
    from catboost import CatBoostRegressor

    x, y, x_test, y_test = split
    y, center, scale = (y - y.mean()) / y.std(), y.mean(), y.std()
    settings = {"random_seed": seed, "verbose": False, "allow_writing_files": False}
    began = time.perf_counter()
    point = center + scale * CatBoostRegressor(**settings).fit(x, y).predict(x_test)
    seconds = time.perf_counter() - began
    x, x_held, y, y_held = train_test_split(x, y, test_size=0.2, random_state=seed)
    model = CatBoostRegressor(loss_function="RMSEWithUncertainty", **settings)
    mean, variance = model.fit(x, y, eval_set=(x_held, y_held)).predict(x_test).T
    scores = normal_scores(y_test, center + scale * mean, scale * variance**0.5, 0.9)
    rmse = root_mean_squared_error(y_test, point)
    return scores | {"rmse": rmse, "seconds": seconds, "warned": False}


def summarise(records: pd.DataFrame) -> dict[str, Any]:
    def with_error(name: str) -> str:
        return f"{records[name].mean():.4g} ± {records[name].sem():.2g}"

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
    parser.add_argument("--catboost", action="store_true", help="measure that peer instead")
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
            if options.catboost:
                key, run = key | {"tool": "catboost"}, partial(catboost, split, index)
            records.append(results.get(key | options.arguments, run))
            print(f"{table} {index}: NLL {records[-1]['nll']:.3f}", file=sys.stderr)
        summaries.append(summarise(pd.DataFrame(records)))
    print(hardware())
    print(pd.DataFrame(summaries).to_string(index=False))


if __name__ == "__main__":
    main()
