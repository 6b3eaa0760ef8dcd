"""Trials needed to find one of the ten strongest concrete mixes.

Each search starts from ten random rows outside the top ten, which count as trials, and adds batches
of five. The Gaussian process (Matérn 5/2, a length scale per input) takes the five largest expected
improvements. The figure for random choice is its exact expectation.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm, zscore
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.common import RESULTS, Results
from dubito import BNNRegressor

START, BATCH, TOP = 10, 5, 10


def by_dubito(x: np.ndarray, y: np.ndarray, candidates: np.ndarray, seed: int) -> np.ndarray:
    return BNNRegressor(random_state=seed).fit(x, y).suggest(candidates, BATCH)


def by_gaussian_process(
    x: np.ndarray, y: np.ndarray, candidates: np.ndarray, seed: int
) -> np.ndarray:
    matern = kernels.Matern(np.full(x.shape[1], 2.0), (0.1, 100), nu=2.5)
    kernel = kernels.ConstantKernel() * matern + kernels.WhiteKernel(0.1, (1e-3, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True, random_state=seed).fit(x, y)
    mean, sd = process.predict(candidates, return_std=True)
    z = (mean - y.max()) / sd
    return np.argsort(-sd * (z * norm.cdf(z) + norm.pdf(z)))[:BATCH]


def search(x: np.ndarray, y: np.ndarray, choose: Any, seed: int) -> dict[str, int]:
    order = np.argsort(-y)
    tried = np.random.default_rng(seed).choice(order[TOP:], START, replace=False)
    while not np.isin(tried, order[:TOP]).any():
        untried = np.setdiff1d(np.arange(len(y)), tried)
        with warnings.catch_warnings(action="ignore"):
            tried = np.append(tried, untried[choose(x[tried], y[tried], x[untried], seed)])
    return {"trials": len(tried)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with concrete.csv")
    parser.add_argument("--repeats", type=int, default=12)
    parser.add_argument("--out", type=Path, default=RESULTS / "suggest.jsonl")
    options = parser.parse_args()
    values = pd.read_csv(options.data / "concrete.csv").to_numpy(float)
    x, y, results = zscore(values[:, :-1]), values[:, -1], Results(options.out)
    records = [
        results.get({"by": name, "seed": seed}, partial(search, x, y, choose, seed))
        for name, choose in (("dubito", by_dubito), ("Gaussian process", by_gaussian_process))
        for seed in range(options.repeats)
    ]
    print(
        pd.DataFrame(records).groupby("by")["trials"].agg(["mean", "sem", "median", "max"]).round(1)
    )
    print(f"Random choice: {START + (len(y) - START + 1) / (TOP + 1):.1f} on average.")


if __name__ == "__main__":
    main()
