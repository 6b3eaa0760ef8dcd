"""Large tables with a strong signal: the default's time, by phase, beside CatBoost's on one core.

"Peak" is the networks' arithmetic in the full run, as a share of a large float32 product's rate.
"""

import argparse
import time
import timeit
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from benchmarks import leaders, ordinary
from benchmarks.common import RESULTS, Results
from benchmarks.table_peers import PEERS
from dubito import BNNRegressor
from dubito.inference.chains import Chains
from dubito.inference.effort import TRIAL

TABLES = "Computers", "Chicago", "hotel_rates", "kin8nm", "power", "diamonds", "million"


def split(data: Path, name: str) -> tuple[Any, ...]:
    for table in ordinary.load(data / "suite.csv", [name]):
        return next(table.folds())
    if name == "million":
        X, y = make_friedman1(1_020_000, noise=1.0, random_state=0)
        X, y, held = pd.DataFrame(X), pd.Series(y), 20_000
    elif name == "diamonds":
        X, y = leaders.table(data, name)
        held = len(y) // 3
    else:
        X = pd.read_csv(data / f"uci/{name}.csv").sample(frac=1, random_state=0)
        y, held = X.pop(X.columns[-1]), len(X) // 3
    return X.iloc[held:], y.iloc[held:], X.iloc[:held], y.iloc[:held]


def measure(data: Path, name: str) -> dict[str, Any]:
    X, y, X_test, y_test = rows = split(data, name)
    seconds, advance, work = Counter[str](), Chains.advance, Counter[str]()

    def timed(chains: Chains, *given: Any, **more: Any) -> Any:
        began, (after, draws) = time.process_time(), advance(chains, *given, **more)
        phase = "trial" if chains.model.network.hidden[0] == TRIAL.width else chains.stage
        seconds[phase if after.cost else "compiling"] += time.process_time() - began
        if phase == "sampling" and not chains.sampler.minibatch:
            gradients = chains.sampler.steps * (after.done - chains.done)
            work[phase] += 6 * gradients * len(y) * chains.model.network.size
        return after, draws

    with mock.patch.object(Chains, "advance", timed):
        began, model = time.process_time(), BNNRegressor(random_state=0, n_jobs=1).fit(X, y)
        total = time.process_time() - began
    square, peer = np.ones((1000, 1000), np.float32), PEERS["catboost"](rows, False)
    rate = 2 * 1000**3 / min(timeit.repeat(lambda: square @ square, number=1))
    low, high = model.predict_interval(X_test).T
    return dict(seconds) | {
        "rows": len(y),
        "seconds": total,
        "peak": work["sampling"] / (seconds["sampling"] or np.inf) / rate,
        "times CatBoost's": total / peer["seconds"],
        "loss": np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2)) / peer["loss"],
        "coverage": np.mean((low <= y_test) & (y_test <= high)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite.csv, uci and tables")
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--out", type=Path, default=RESULTS / "heavy.jsonl")
    options = parser.parse_args()
    results = Results(options.out)
    with warnings.catch_warnings(action="ignore"):
        found = [
            results.get({"table": name}, partial(measure, options.data, name))
            for name in options.tables
        ]
    print(pd.DataFrame(found).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
