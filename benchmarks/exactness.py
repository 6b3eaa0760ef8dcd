"""The default as it ships, beside a long run of an exact sampler on the same model.

The exact one is MAMS, which has a Metropolis step. The table has three inputs and unit noise.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, Results
from dubito import BNNRegressor

NEW = np.random.default_rng(1).uniform(-1, 1, (2000, 3))


def truth(x: Any) -> Any:
    return 2 * np.sin(3 * x[:, 0]) + 2 * x[:, 0] * x[:, 1] + x[:, 2]


def summaries(rows: int, **arguments: Any) -> dict[str, Any]:
    """Each draw's function at new rows, its mean slope in one input, and a segment's mean."""
    rng = np.random.default_rng(0)
    y = truth(x := rng.uniform(-1, 1, (rows, 3))) + rng.normal(size=rows)
    model = BNNRegressor(random_state=0).set_params(**arguments).fit(x, y)
    here, low, high = (
        model.predict_distribution(inputs).function_draws()
        for inputs in (NEW, NEW * [1, 1, 0] - [0, 0, 0.5], NEW * [1, 1, 0] + [0, 0, 0.5])
    )
    return {
        "function": here,
        "slope": np.mean(high - low, axis=1, keepdims=True),
        "total": here[:, NEW[:, 0] > 0.3].mean(axis=1, keepdims=True),
    }


def compare(rows: int, chains: int = 2, draws: int = 150) -> dict[str, float]:
    """The gap between the two means, and the default's sd, each over the exact run's sd."""
    default, exact = summaries(rows), summaries(rows, method="mams", chains=chains, draws=draws)
    ratios = {}
    for name, draws_of_default in default.items():
        variance = exact[name].var(axis=0).mean()
        gap = draws_of_default.mean(axis=0) - exact[name].mean(axis=0)
        ratios[f"{name}: gap"] = float(np.sqrt(np.mean(gap**2) / variance))
        ratios[f"{name}: sd"] = float(np.sqrt(draws_of_default.var(axis=0).mean() / variance))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 3000, 30_000])
    parser.add_argument("--out", type=Path, default=RESULTS / "exactness.jsonl")
    options = parser.parse_args()
    results = Results(options.out)
    with warnings.catch_warnings(action="ignore"):
        lines = [results.get({"rows": rows}, partial(compare, rows)) for rows in options.rows]
    print(pd.DataFrame(lines).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
