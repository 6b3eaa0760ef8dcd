"""Small, noisy tables: the defaults beside a linear model and boosted trees.

The synthetic tables have 200 rows to fit and 1,000 to test. Scores are RMSE or log loss.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from benchmarks.common import RESULTS, Results
from dubito import BNNClassifier, BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.cross_validation import linear_scores, tree_scores
from dubito.report.scores import score


def synthetic(kind: str, rng: np.random.Generator, rows: int = 1200) -> tuple[Any, Any]:
    z, noise = rng.normal(size=(rows, 10)), rng.normal(size=rows)
    if kind in ("linear", "noise"):
        return z, z @ rng.normal(scale=0.4, size=10) * (kind == "linear") + noise
    if kind == "survey":
        answers = np.clip(np.round(3 + z + 0.6 * rng.normal(size=(rows, 1))), 1, 5)
        leaning = (answers - 3) @ np.array([0.4, 0.3, 0.2, 0.1, 0, 0, 0, 0, 0, -0.2])
        return answers, np.clip(np.round(6 + leaning + 1.5 * noise), 0, 10)
    region = rng.choice(list("ABCDEF"), rows, p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05])
    frame = pd.DataFrame(z[:, 3:]).add_prefix("z")
    frame = frame.assign(spend=np.exp(z[:, 0]), member=z[:, 1] > 0, region=region)
    frame["age"] = np.where(rng.random(rows) < 0.1, np.nan, 45 + 12 * z[:, 2])
    signal = 0.7 * z[:, 0] + 0.6 * (z[:, 1] > 0) * (1 + (z[:, 3] > 0)) + 0.8 * (z[:, 2] > 0.5)
    signal += 0.5 * np.isin(region, ["B", "E"])
    if kind == "churn":
        return frame, signal - 1.5 + rng.logistic(size=rows) > 0
    return frame, 100 * np.exp(0.4 * signal + 0.35 * noise)


def measure(table: str, seed: int) -> dict[str, Any]:
    if hasattr(datasets, f"load_{table}"):
        x, y = getattr(datasets, f"load_{table}")(return_X_y=True)
        size = 0.75
    else:
        (x, y), size = synthetic(table, np.random.default_rng(seed)), 200
    x_train, x_test, y_train, y_test = train_test_split(x, y, train_size=size, random_state=seed)
    classify = len(np.unique(y)) <= 3
    model = (BNNClassifier if classify else BNNRegressor)(random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        scores = {"dubito": score(fitted_of(model.fit(x_train, y_train)), x_test, y_test)}
    for name, baseline in (("linear", linear_scores), ("trees", tree_scores)):
        scores[name] = baseline(model, x_train, y_train, x_test, y_test, level=0.9)
    result = {name: each["log_loss" if classify else "rmse"] for name, each in scores.items()}
    if not classify:
        result["the mean"] = float(np.sqrt(np.mean((y_test - y_train.mean()) ** 2)))
    return result | {"coverage": scores["dubito"].get("coverage"), "ok": model.diagnostics_.ok}


def main() -> None:
    tables = ["linear", "noise", "survey", "sales", "diabetes", "churn", "breast_cancer", "wine"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=tables)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, default=RESULTS / "small_tables.jsonl")
    options = parser.parse_args()
    results = Results(options.out)
    records = [
        results.get({"table": table, "seed": seed}, partial(measure, table, seed))
        for table in options.tables
        for seed in range(options.repeats)
    ]
    means = pd.DataFrame(records).drop(columns="seed").groupby("table", sort=False).mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    main()
