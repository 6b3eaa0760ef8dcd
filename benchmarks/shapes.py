"""The defaults on simulated targets of each shape, against the truth."""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, Results, hardware
from benchmarks.simulated import SHAPES, simulate
from dubito import BNNRegressor

_TEST_ROWS = 2000


def measure(shape: str, rows: int, seed: int, arguments: dict[str, Any]) -> dict[str, Any]:
    (x, y, _), (x_new, y_new, truth) = simulate(shape, rows, seed), simulate(shape, _TEST_ROWS, 99)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = BNNRegressor(random_state=seed, **arguments).fit(x, y)
    seconds, found = time.perf_counter() - began, model.predict_distribution(x_new)
    rng, (_, low, high) = np.random.default_rng(0), SHAPES[shape]
    means = np.mean([truth.draw(rng, _TEST_ROWS) for _ in range(300)], axis=0)
    lower, upper = found.quantile([0.05, 0.95]).T
    zero = found.cdf(0) - found.cdf(-1e-9)
    return {
        "excess nll": float(np.mean(truth.log_density(y_new) - found.log_density(y_new))),
        "mean": float((found.mean.mean() - means.mean()) / np.abs(means).mean().clip(y.std() / 4)),
        "P(0)": float(np.abs(zero - truth.chance_of_zero(_TEST_ROWS)).mean()),
        "outside": int(np.sum((lower < low) | (upper > high))),
        "ok": model.diagnostics_.ok,
        "seconds": seconds,
        "chose": model.diagnostics_.shapes[0].partition(": ")[2],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES))
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--likelihood", default="auto")
    parser.add_argument("--out", type=Path, default=RESULTS / "shapes.jsonl")
    options = parser.parse_args()
    results, arguments = Results(options.out), {"likelihood": options.likelihood}
    records = [
        results.get(
            {"shape": shape, "rows": options.rows, "seed": options.seed} | arguments,
            partial(measure, shape, options.rows, options.seed, arguments),
        )
        for shape in options.shapes
    ]
    print(hardware())
    table = pd.DataFrame(records).drop(columns=["rows", "seed", "likelihood"])
    table["chose"] = table["chose"].str.partition(", for ")[0]
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
