"""Prediction's speed beside that of another checkout, such as the last release (Linux).

Each fits its own default model. The two then take turns on one core, so that a change in the
machine's speed hits both alike, and this checkout also runs on two. The best turn counts.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

_METHODS = "predict", "predict_interval"
_ROOT = Path(__file__).parent.parent


def measure(path: Path, rows: int) -> dict[str, float]:
    """With whichever dubito is on the path. The first call fits the model, and keeps it."""
    from dubito import BNNRegressor

    if not path.exists():
        table = make_friedman1(800, 8, noise=1.0, random_state=0)
        path.write_bytes(pickle.dumps(BNNRegressor(random_state=0).fit(*table)))
    model, new = pickle.loads(path.read_bytes()), np.random.default_rng(0).random((rows, 8))
    found = {}
    for name in _METHODS:
        method = getattr(model, name)
        found[f"{name}, one row"] = min(
            timeit.repeat(partial(method, new[:1]), number=1, repeat=30)
        )
        found[name] = timeit.timeit(partial(method, new), number=1)
    square = np.ones((1000, 1000), np.float32)
    rate = 2 * 1000**3 / min(timeit.repeat(lambda: square @ square, number=1))
    members = model._fitted.posterior.members
    weights = sum(own.network.size * len(draws) * len(draws[0]) for own, draws in members)
    return found | {"draws": model._fitted.posterior.size, "matrix": 2 * rows * weights / rate}


def in_a_process(root: Path, path: Path, rows: int, cores: int) -> dict[str, float]:
    result = subprocess.run(
        [sys.executable, __file__, str(root), "--rows", str(rows), "--measure", str(path)],
        env=os.environ | {"PYTHONPATH": str(root.resolve() / "src")},
        preexec_fn=lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--models", type=Path, help="a folder that keeps the two between runs")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.rows)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        sides = (_ROOT, "own", 1), (options.other, "other", 1), (_ROOT, "own", 2)
        turns = [
            [in_a_process(root, folder / name, options.rows, cores) for root, name, cores in sides]
            for _ in range(options.repeats)
        ]
    own, other, two = (
        {key: min(turn[key] for turn in side) for key in side[0]}
        for side in zip(*turns, strict=True)
    )
    print(f"{options.rows:,} rows; {own['draws']} draws against {other['draws']}")
    for name in _METHODS:
        one, its = 1e3 * own[f"{name}, one row"], 1e3 * other[f"{name}, one row"]
        print(
            f"{name}: {own[name]:.2f} s against {other[name]:.2f} s, "
            f"{other[name] / own[name]:.1f} times as fast; "
            f"{own[name] / own['matrix']:.1f} times the network's arithmetic at the matrix rate; "
            f"two cores {own[name] / two[name]:.2f} times as fast as one; "
            f"one row {one:.1f} ms against {its:.1f} ms"
        )


if __name__ == "__main__":
    main()
