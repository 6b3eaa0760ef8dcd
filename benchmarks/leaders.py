"""The first fold of three TabArena tasks, beside TabPFN-3's published RMSE.

`--variant` changes the default's effort or network. Seconds are the wall's only with a time limit.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, Results
from dubito import BNNRegressor
from dubito.fitting import build
from dubito.inference.effort import IN_ROUNDS

# From autogluon/tabarena at 29bdbf9c16e8.
PUBLISHED = {"concrete": 3.808, "wine": 0.581, "diamonds": 495.0}
VARIANTS: dict[str, dict[str, int]] = {
    "default": {},
    "half the steps": {"warm_steps": 400, "tuning_steps": 275},
    "two chains": {"chains": 2},
    "width 64": {"width": 64},
    "three layers": {},
}


def table(data: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    if name == "diamonds":
        frame = pd.read_csv(data / "tables/diamonds.csv").sample(frac=1, random_state=42)
        return frame, frame.pop("price")
    frame = pd.read_csv(
        data / f"uci/{'concrete' if name == 'concrete' else 'wine-quality-red'}.csv"
    )
    if name == "wine":
        white = pd.read_csv(data / "tables/winequality-white.csv", sep=None, engine="python")
        frame = pd.concat([frame, white.set_axis(frame.columns, axis=1)], ignore_index=True)
        frame.insert(0, "colour", ["red"] * (len(frame) - len(white)) + ["white"] * len(white))
    frame = frame.sample(frac=1, random_state=42).sample(frac=1, random_state=42)
    return frame, frame.pop(frame.columns[-1])


def shuffled(rows: int) -> list[int]:
    """As Weka does, with `java.util.Random(0)`."""
    order, state = list(range(rows)), 0x5DEECE66D
    for size in range(rows, 1, -1):
        while True:
            state = (state * 0x5DEECE66D + 11) % 2**48
            bits = state >> 17
            pick = bits % size if size & (size - 1) else size * bits >> 31
            if bits - bits % size + size <= 2**31:
                break
        order[size - 1], order[pick] = order[pick], order[size - 1]
    return order


def measure(data: Path, name: str, variant: str, limit: float | None) -> dict[str, Any]:
    X, y = table(data, name)
    test, train = np.split(shuffled(len(y)), [-(-len(y) // 3)])
    network, clock = build.Network, time.perf_counter if limit else time.process_time

    def deeper(inputs: int, hidden: tuple[int, ...], **more: Any) -> Any:
        return network(inputs, hidden + hidden[:1] * (variant == "three layers"), **more)

    effort = IN_ROUNDS["standard"]._replace(**VARIANTS[variant])
    with mock.patch.dict(IN_ROUNDS, standard=effort), mock.patch.object(build, "Network", deeper):
        began, model = clock(), BNNRegressor(time_limit=limit, random_state=0)
        seconds = model.fit(X.iloc[train], y.iloc[train]) and clock() - began
    X, y = X.iloc[test], y.iloc[test]
    low, high = model.predict_interval(X).T
    loss = np.sqrt(np.mean((model.predict(X) - y) ** 2)) / PUBLISHED[name]
    found = {"loss": loss, "coverage": np.mean((low <= y) & (y <= high))}
    return found | {"seconds": seconds, "ok": model.diagnostics_.ok}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds uci and tables")
    parser.add_argument("--tables", nargs="+", default=list(PUBLISHED), choices=PUBLISHED)
    parser.add_argument("--variant", nargs="+", default=["default"], choices=VARIANTS)
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--out", type=Path, default=RESULTS / "leaders.jsonl")
    options = parser.parse_args()
    results, limit = Results(options.out), options.time_limit
    with warnings.catch_warnings(action="ignore"):
        found = [
            results.get(
                {"table": name, "variant": own, "limit": limit},
                partial(measure, options.data, name, own, limit),
            )
            for name in options.tables
            for own in options.variant
        ]
    print(pd.DataFrame(found).dropna(axis=1).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
