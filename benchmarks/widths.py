"""A sampled width: against a search over fixed ones, between seeds, and for Besov's N."""

import argparse
import time
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, Results, Split, load_splits
from dubito import BNNRegressor
from dubito.estimators.base import fitted_of
from dubito.model.registries import ARCHITECTURES
from dubito.papers.studies.truths import blocks, heavisine, weierstrass

FIXED = (4, 8, 16, 32, 64)
CURVES = {  # the function, and the noise
    "line": (lambda x: x[:, 0], 0.1),
    "beta 2.5": (weierstrass(2.5), 0.1),
    "beta 1.5": (weierstrass(1.5), 0.1),
    "beta 0.5": (weierstrass(0.5), 0.1),
    "two inputs": (lambda x: np.sin(3 * x[:, 0]) + x[:, 0] * x[:, 1], 0.1),
    "HeaviSine": (lambda x: heavisine((x[:, 0] + 1) / 2), 0.1),
    "Blocks": (lambda x: blocks((x[:, 0] + 1) / 2), 0.1),
}


def split_of(data: Path, table: str, split: int, validation: bool) -> Split:
    if table not in CURVES:
        return load_splits(data, table, validation)[split]
    (f, noise), rng = CURVES[table], np.random.default_rng([split, validation])
    x = rng.uniform(-1, 1, (3000, 1 + (table == "two inputs")))
    y = f(x) + noise * rng.normal(size=len(x))
    return Split(x[:1000], y[:1000], x[1000:], y[1000:])


def measure(data: Path, validation: bool, key: dict[str, Any]) -> dict[str, Any]:
    rows, hidden = split_of(data, key["table"], key["split"], validation), key["hidden"]
    model = BNNRegressor((hidden, hidden) if hidden in FIXED else hidden)
    model.set_params(effort=key.get("effort", "standard"))
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.set_params(random_state=key.get("seed", key["split"])).fit(rows.x_train, rows.y_train)
        result = {"seconds": time.perf_counter() - began}
        found = model.predict_distribution(rows.x_test)
        result["nll"] = -found.log_density(rows.y_test).mean()
    if key["case"] == "besov":  # the study's measure: each draw, with its noise, from the truth
        misses = found.sample(400, np.random.default_rng(0)) - CURVES[key["table"]][0](rows.x_test)
        result["error"] = np.sqrt(np.mean(misses**2, axis=1)).mean()
    if mixing := model.diagnostics_.width:
        shares = model.width_posterior_
        mean = shares @ shares.index
        result |= {"width": mean, "sd": np.sqrt(shares @ (shares.index - mean) ** 2)}
        result |= {name: getattr(mixing, name) for name in ("rhat", "ess", "acceptance")}
        each = fitted_of(model).widths.trace.mean(axis=(1, 2))
        result["widest / narrowest chain"] = each.max() / each.min()
        result |= {"cdf": shares.cumsum().tolist(), "cdf error": mixing.error}
    return result


def agreement(rows: int, hidden: str, method: str) -> dict[str, float]:
    """Two runs with their own seeds, which for a width start at the smallest and the largest."""
    rng, models, began = np.random.default_rng(0), [], time.process_time()
    x = rng.uniform(-1, 1, (rows, 1))
    y = weierstrass(1.5)(x) + 0.2 * rng.normal(size=rows)
    for seed, start in enumerate((1, ARCHITECTURES.resolve(hidden).size(rows, 1).width)):
        started = hidden if hidden == "besov" else f"{hidden},start={start}"
        model = BNNRegressor(started, likelihood="gaussian", method=method, random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            models.append(model.fit(x, y))
    first, second = (model.width_posterior_ for model in models)
    return {
        "mean width": first @ first.index,
        "in the other run": second @ second.index,
        "cdf gap": (first - second).cumsum().abs().max(),
        "worse R-hat": max(model.diagnostics_.width.rhat for model in models),
        "seconds a run": (time.process_time() - began) / 2,
    }


def show_agreement(results: Results) -> None:
    cases = [*product((200, 1000), ["adaptive:max_width=64", "besov"], ["auto"])]
    cases += product((200, 1000), ["adaptive:max_width=16"], ["auto", "tempering"])
    each = (dict(zip(("rows", "hidden", "method"), case, strict=True)) for case in cases)
    lines = [results.get(key, partial(agreement, **key)) for key in each]
    print(pd.DataFrame(lines).round(2).to_string(index=False))


def keys(case: str, splits: int) -> Iterator[dict[str, Any]]:
    tables, hiddens, mores = {
        "search": (["concrete", "energy", "yacht", *list(CURVES)[1:4]], [*FIXED, "adaptive"], [{}]),
        "seeds": (
            ["two inputs", "concrete", "energy", "yacht"],
            ["adaptive"],
            [{"effort": "thorough", "seed": seed} for seed in (0, 1)],
        ),
        "chains": (["two inputs", "yacht", "energy"], ["adaptive"], [{}]),
        "besov": (["line", "HeaviSine", "Blocks"], ["besov", "auto"], [{}]),
        "penalty": (
            ["line", "energy"],
            [f"adaptive:penalty={p}" for p in (0.02, 0.04, 0.06)],
            [{}],
        ),
    }[case]
    for table, split, hidden, more in product(tables, range(splits), hiddens, mores):
        yield {"case": case, "table": table, "split": split, "hidden": hidden} | more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument(
        "case", choices=["agreement", "search", "seeds", "chains", "besov", "penalty"]
    )
    parser.add_argument("--table", help="leave the others out")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--out", type=Path, default=RESULTS / "widths.jsonl")
    options = parser.parse_args()
    results, run = Results(options.out), partial(measure, options.data, options.case == "penalty")
    if options.case == "agreement":
        show_agreement(results)
        return
    wanted = [k for k in keys(options.case, options.splits) if options.table in (None, k["table"])]
    found = [results.get(key, partial(run, key)) for key in wanted]
    groups = pd.DataFrame(found).groupby(["table", "hidden"], sort=False)
    means = groups.mean(numeric_only=True)
    if options.case == "seeds":
        means["cdf gap"] = groups["cdf"].agg(lambda own: np.ptp(own.tolist(), axis=0).max())
    print(means.drop(columns="split").round(3).to_string())


if __name__ == "__main__":
    main()
