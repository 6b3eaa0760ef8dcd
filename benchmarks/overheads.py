"""What sampling, prediction and the commands cost beyond their bare work, on one core (Linux)."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from dubito.inference.density import Density

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # before any library starts threads

import jax
import numpy as np
import pandas as pd

from benchmarks.commands import Shell
from benchmarks.common import hardware, load_splits
from dubito import BNNRegressor
from dubito.core.table.targets import Targets
from dubito.estimators.base import fitted_of
from dubito.fitting import fit as fitting
from dubito.fitting.attempts import SetUp
from dubito.fitting.recipe import Recipe
from dubito.inference.plan import Run
from dubito.inference.programs import Span
from dubito.inference.warm_start import position as position_at

SMALL_TABLES = ["boston", "concrete", "energy", "yacht"]


def seconds(*functions: Callable[[], Any], repeats: int = 7) -> np.ndarray:
    """Medians, taken in turn so that a change in the machine's speed hits all alike."""

    def once(function: Callable[[], Any]) -> float:
        began = time.perf_counter()
        jax.block_until_ready(function())
        return time.perf_counter() - began

    return np.median([list(map(once, functions)) for _ in range(repeats)], axis=0)


def per_gradient(x: np.ndarray, y: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
    """Seconds for a step, a bare gradient and one without the fused code; and its operations."""
    recipe = Recipe.of(BNNRegressor(random_state=0), classifies=False)
    rows = fitting.encode(recipe, Targets, x, y, None)
    setup = SetUp.of(recipe, rows)
    data = jax.tree.map(np.float32, setup.data(rows, True))
    chain = Run.begin(setup.plan, False).batches[0]
    model, programs = chain.model, chain.compiled(data)
    data, programs.data = jax.device_put((data, programs.data))
    state = programs.start(chain.state.point, chain.seeds)
    position = position_at(Density(model), chain.state.point[0])

    def bare(fused: bool) -> Callable[[], Any]:
        gradient = jax.grad(Density(model, fused).log_density)

        def repeated(start: Any, data: Any) -> Any:
            return jax.lax.fori_loop(0, steps, lambda _, x: x + 1e-9 * gradient(x, data), start)

        return partial(jax.jit(repeated), position, data)

    sample = partial(
        programs.sample, state, np.int32([-1]), Span(*np.int32([0, steps // 10, 0, 400, 5]))
    )
    sizes = [out * fan_in for out, fan_in in model.network.shapes]
    times = seconds(sample, bare(True), bare(False)) / steps
    return times, 2 * len(x) * (3 * sum(sizes) - sizes[0])


def gradients(data: Path) -> None:
    times = [per_gradient(*load_splits(data, t)[0][:2], 500)[0] for t in SMALL_TABLES]
    step, bare, plain = np.exp(np.log(times).mean(axis=0))
    print(f"a step: {step * 1e6:.0f} us, {step / bare:.2f} bare gradients")
    print(f"a gradient without the fused code: {plain / bare:.2f} times as long")
    rng = np.random.default_rng(0)
    (_, bare, plain), operations = per_gradient(rng.normal(size=(8000, 8)), rng.random(8000), 50)
    square = rng.random((1500, 1500), np.float32)
    peak = 2 * 1500**3 / seconds(lambda: square @ square)[0]
    print(
        f"8,000 rows: {operations / bare / peak:.0%} of the {peak / 1e9:.0f} GFLOPS of a matrix "
        f"product; without the fused code {operations / plain / peak:.0%}"
    )


def intervals(data: Path, rows: int) -> None:
    x, y, _, _ = load_splits(data, "concrete")[0]
    model = BNNRegressor(random_state=0).fit(x, y)
    new = x[np.random.default_rng(0).integers(len(x), size=rows)]
    forward = partial(fitted_of(model).posterior.map_rows, lambda each, _: each.mean()[0])
    whole, bare = seconds(
        lambda: model.predict_interval(new), lambda: forward(model._inputs(new)), repeats=1
    )
    print(f"intervals for {rows:,} rows: {whole:.1f} s, {whole / bare:.2f} times their passes")


def commands(data: Path) -> None:
    shell, (x, y, _, _) = Shell(), load_splits(data, "concrete")[0]
    shell.fit(x, y, "standard")
    pd.read_csv(shell.folder / "table.csv")[:100].to_csv(shell.folder / "new.csv", index=False)
    lines = "-c __import__('jax')", "-m dubito --help", "-m dubito predict table.dubito new.csv"
    base, helping, predicting = seconds(*(partial(shell.python, line) for line in lines), repeats=5)
    print(
        f"importing JAX: {base:.2f} s; --help {helping / base:.2f}, predict {predicting / base:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv and NAME.splits.json")
    parser.add_argument("--parts", nargs="+", default=["gradients", "intervals", "commands"])
    parser.add_argument("--rows", type=int, default=100_000, help="for the intervals")
    options = parser.parse_args()
    parts = {"gradients": gradients, "commands": commands}
    parts["intervals"] = partial(intervals, rows=options.rows)
    print(hardware())
    for part in options.parts:
        parts[part](options.data)


if __name__ == "__main__":
    main()
