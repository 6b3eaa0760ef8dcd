"""On simulated portfolios: how often intervals of totals hold, and how often a flag is raised.

Each repeat draws its own 1,000 policies to fit and 10,000 new ones. Claims are counts over an
exposure, or skewed amounts. The fault is in one of eight segments, and the shift adds
a third of an sd to one of five inputs.
"""

import argparse
import warnings
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, Results
from dubito import BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.report.review import by_segment


def portfolio(kind: str, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["age", "power", "bonus", "idle"])
    X["region"] = rng.integers(8, size=rows)
    mean = np.exp(0.3 * X["power"] - 0.4 * np.tanh(X["age"] * (1 + X["bonus"])) + X["region"] / 14)
    X["region"] = "r" + X["region"].astype(str)
    if kind == "amounts":
        return X, rng.gamma(2, 500 * mean)
    X["years"] = rng.uniform(0.2, 2, rows)
    return X, rng.poisson(mean * X["years"])


def measure(kind: str, seed: int) -> dict[str, Any]:
    rng, roles = np.random.default_rng(seed), {"exposure": "years"} if kind == "counts" else None
    model = BNNRegressor(roles=roles, random_state=seed).fit(*portfolio(kind, 1000, rng))
    (X, y), found = portfolio(kind, 10_000, rng), {}
    for size, rows in ((10, 1000), (10_000, 10_000)):
        totals, actual = model.total(X[:rows], np.arange(rows) // size), y[:rows].reshape(-1, size)
        held = (totals["lower"] <= actual.sum(axis=1)) & (actual.sum(axis=1) <= totals["upper"])
        found[f"totals of {size:,} hold"] = float(held.mean())
    X, y = X[:4000], y[:4000]
    for name, more in (("false alarm", 0), ("a third more found", 1 / 3), ("twice found", 1)):
        extra = y * more if kind == "amounts" else rng.binomial(y, more)
        lines = by_segment(
            fitted_of(model), X, y + (X["region"] == "r3") * extra, X[["region"]], 0.9
        )
        found[f"segment: {name}"] = lines[3]["off"] if more else any(s["off"] for s in lines)
    found["shift: false alarm"] = bool(model.drift(X)["shifted"].any())
    shifted = model.drift(X.assign(power=X["power"] + 1 / 3))["shifted"]
    return found | {"shift: found": bool(shifted["power"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=80)
    parser.add_argument("--out", type=Path, default=RESULTS / "signing_off.jsonl")
    options = parser.parse_args()
    results = Results(options.out)
    with warnings.catch_warnings(action="ignore"):
        found = [
            results.get({"kind": kind, "seed": seed}, partial(measure, kind, seed))
            for seed, kind in zip(range(options.seeds), cycle(["counts", "amounts"]))
        ]
    print(pd.DataFrame(found).drop(columns="seed").groupby("kind").mean().T.round(3))


if __name__ == "__main__":
    main()
