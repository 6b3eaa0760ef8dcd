"""`explain` beside SHAP's model-agnostic explainer, and the coverage of contrasts and of sets."""

import argparse
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.datasets import make_friedman1

from dubito import BNNClassifier, BNNRegressor


def _timed(function: Any, *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def explain(_: int) -> None:
    """The error is from SHAP's own answer with the whole background and many more orders."""
    import shap

    x, y = make_friedman1(800, 20, noise=1.0, random_state=0)
    model, seconds = _timed(BNNRegressor(random_state=0, n_jobs=1).fit, x, y)
    print(f"a first fit: {seconds:.2f} s; a second: {_timed(model.fit, x, y)[1]:.2f} s")

    def by_shap(rows: int, background: int, orders: int) -> np.ndarray:
        masker = shap.maskers.Independent(x, max_samples=background)
        explainer = shap.PermutationExplainer(model.predict, masker, seed=orders)
        return explainer(x[:rows], max_evals=41 * orders, silent=True).values

    exact = by_shap(5, len(x), 12)
    told, seconds = _timed(model.explain, x[:100], x)
    print(
        f"dubito, 100 rows: {seconds:.2f} s, error {np.std(told.mean.to_numpy()[:5] - exact):.4f}"
    )
    for background, orders in ((100, 1), (100, 12), (400, 1), (800, 1), (800, 2)):
        found, seconds = _timed(partial(by_shap, 5, background, orders))
        print(
            f"SHAP, {background} background rows and {orders} orders: {20 * seconds:.0f} s, "
            f"scaled up from 5 rows; error {np.std(found - exact):.4f}"
        )


def coverage(tables: int) -> None:
    found = []
    for seed in range(tables):
        rng, rows = np.random.default_rng(seed), (100, 300, 1000)[seed % 3]
        x, (a, b) = rng.uniform(-2, 2, (rows + 6000, 4)), rng.normal(size=(2, 4))

        def truth(x: np.ndarray, a: np.ndarray = a, b: np.ndarray = b) -> np.ndarray:
            return np.sin(x @ a / 2) + x @ b / 3 + 0.2 * x[:, 0] * x[:, 1]

        model = BNNRegressor(random_state=seed).fit(x[:rows], rng.normal(truth(x[:rows]), 0.4))
        pair = x[-200:], np.column_stack([x[-400:-200, 0], x[-200:, 1:]])
        told, gap = model.contrast(*pair), truth(pair[0]) - truth(pair[1])
        line = {"contrasts": np.mean((told["lower"] <= gap) & (gap <= told["upper"]))}
        y = rng.random(len(x)) < special.expit(2 * truth(x) - 3)
        classifier = BNNClassifier(random_state=seed).fit(x[:rows], y[:rows])
        sets = classifier.calibrate(x[rows:-5000], y[rows:-5000]).predict_set(x[-5000:], 0.9, True)
        found.append(line | {f"sets, class {k}": sets[y[-5000:] == k, k].mean() for k in (0, 1)})
    print(pd.DataFrame(found).agg(["mean", "min", "max"]).T.round(3))


def main() -> None:
    cases = {"explain": explain, "coverage": coverage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--tables", type=int, default=30)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases[options.case](options.tables)


if __name__ == "__main__":
    main()
