"""A sampled width: against a search over fixed ones, from both ends, and by its penalty."""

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
from dubito.research.studies.truths import weierstrass

FIXED = (4, 8, 16, 32, 64)
CURVES = {  # the function, and the noise
    "line": (lambda x: x[:, 0], 0.1),
    "beta 2.5": (weierstrass(2.5), 0.1),
    "beta 1.5": (weierstrass(1.5), 0.1),
    "beta 0.5": (weierstrass(0.5), 0.1),
    "noisy sine": (lambda x: np.sin(3 * x[:, 0]), 0.5),
}


def split_of(data: Path, table: str, split: int, validation: bool) -> Split:
    if table not in CURVES:
        return load_splits(data, table, validation)[split]
    (f, noise), rng = CURVES[table], np.random.default_rng([split, validation])
    x = rng.uniform(-1, 1, (3000, 1))
    y = f(x) + noise * rng.normal(size=len(x))
    return Split(x[:1000], y[:1000], x[1000:], y[1000:])


def measure(data: Path, validation: bool, key: dict[str, Any]) -> dict[str, Any]:
    rows, hidden = split_of(data, key["table"], key["split"], validation), key["hidden"]
    model = BNNRegressor((hidden, hidden) if hidden in FIXED else hidden, draws=key.get("draws"))
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.set_params(random_state=key["split"]).fit(rows.x_train, rows.y_train)
        result = {"seconds": time.perf_counter() - began}
        result["nll"] = -model.predict_distribution(rows.x_test).log_density(rows.y_test).mean()
    if mixing := model.diagnostics_.width:
        shares = model.width_posterior_
        mean = shares @ shares.index
        result |= {"width": mean, "sd": np.sqrt(shares @ (shares.index - mean) ** 2)}
        result |= {name: getattr(mixing, name) for name in ("rhat", "ess", "acceptance")}
    return result


def keys(case: str, splits: int) -> Iterator[dict[str, Any]]:
    tables, hiddens, more = {
        "search": (["concrete", "energy", "yacht", *list(CURVES)[1:4]], [*FIXED, "adaptive"], {}),
        "ends": (
            ["noisy sine", "beta 1.5"],
            [f"adaptive:penalty={p},start={s}" for p in (0.04, 0.1) for s in (1, 64)],
            {"draws": 200},
        ),
        "penalty": (["line", "energy"], [f"adaptive:penalty={p}" for p in (0.02, 0.04, 0.06)], {}),
    }[case]
    for table, split, hidden in product(tables, range(splits), hiddens):
        yield {"case": case, "table": table, "split": split, "hidden": hidden} | more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("case", choices=["search", "ends", "penalty"])
    parser.add_argument("--table", help="leave the others out")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--out", type=Path, default=RESULTS / "widths.jsonl")
    options = parser.parse_args()
    results, run = Results(options.out), partial(measure, options.data, options.case == "penalty")
    wanted = [k for k in keys(options.case, options.splits) if options.table in (None, k["table"])]
    found = [results.get(key, partial(run, key)) for key in wanted]
    means = pd.DataFrame(found).groupby(["table", "hidden"], sort=False).mean(numeric_only=True)
    print(means.drop(columns="split").round(3).to_string())


if __name__ == "__main__":
    main()
