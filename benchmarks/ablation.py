"""Each rule of the default switched off in turn, on the suite and the matrix of circumstances.

Figures are ratios to the default on the same rows, so above 1 means that the rule helps. They are
geometric means over the cases in which the rule changed the fit.
"""

import argparse
import pickle
import pkgutil
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import circumstances, ordinary
from benchmarks.common import RESULTS, Results, hardware
from benchmarks.rules import EVERYWHERE, SOMEWHERE
from benchmarks.simulated import SHAPES
from dubito import BNNClassifier, BNNRegressor
from dubito.inference import run
from dubito.papers.studies.truths import blocks
from dubito.prediction.mixture import share_inside

_MOST_ROWS, _NEW_ROWS = 2000, 1000
_ONE_IN = 4  # of the matrix's cells outside its plain column
# Truths with fine structure and little noise, which the suite lacks: function, inputs, rows, sd.
_FINE: dict[str, tuple[Callable[..., Any], int, int, float]] = {
    "blocks": (blocks, 1, 1000, 0.5),
    "doppler": (
        lambda a: 10 * np.sqrt(a * (1 - a)) * np.sin(2.1 * np.pi / (a + 0.05)),
        1,
        1000,
        0.5,
    ),
    "ripples": (lambda a, b, c, *_: np.sin(12 * a * b) + c, 5, 200, 0.1),
    "checks": (lambda a, b, *_: np.sin(9 * a) * np.sin(9 * b), 5, 200, 0.1),
}


class Case(NamedTuple):
    name: str
    model: Any
    old: circumstances.Sample
    new: circumstances.Sample


def cases(suite: Path, whole: bool) -> Iterator[Case]:
    """Fine truths, each table's first fold and the plain shapes. If `whole`, circumstances too."""
    for (name, (truth, inputs, rows, sd)), seed in product(_FINE.items(), range(3)):
        rng = np.random.default_rng(seed)
        y = truth(*(x := rng.random((rows + _NEW_ROWS, inputs))).T) + rng.normal(0, sd, len(x))
        both = circumstances.Sample(pd.DataFrame(x), y)
        yield Case(
            f"{name} {seed}", BNNRegressor(), *map(both.take, (slice(rows), slice(rows, None)))
        )
    for table in ordinary.load(suite, None):
        x, y, x_test, y_test = next(iter(table.folds(False)))
        some = np.sort(np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS])
        kind = BNNClassifier if table.task == "class" else BNNRegressor
        old = circumstances.Sample(x.iloc[some], np.asarray(y)[some])
        yield Case(table.name, kind(), old, circumstances.Sample(x_test, np.asarray(y_test)))
    for row, shape in enumerate(SHAPES):
        for column, own in enumerate(circumstances.CIRCUMSTANCES):
            if not column or (whole and (row + column) % _ONE_IN == 0):
                old, new = circumstances.samples(shape, own, 400, 0)
                model = BNNRegressor(roles=old.roles)
                yield Case(f"{shape}, {own}", model, old, new.take(slice(_NEW_ROWS)))


def measure(case: Case, seed: int = 0) -> dict[str, float]:
    began, (x, y) = time.process_time(), case.new[:2]
    model = case.model.set_params(effort="quick", random_state=seed, n_jobs=1).fit(*case.old[:3])
    seconds, found = time.process_time() - began, model.predict_distribution(x)
    if isinstance(model, BNNClassifier):
        chances = np.sum(found.probabilities * (model.classes_ == y[:, None]), axis=1)
        return {"loss": float(-np.log(chances[chances > 0]).mean()), "seconds": seconds}
    lower, upper = found.quantile([0.05, 0.95]).T
    missed = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return {
        "loss": float(np.sqrt(np.mean((found.mean - y) ** 2))),
        "interval": float(np.mean(upper - lower + 20 * missed)),
        "nll": float(-found.log_density(y).clip(-30).mean()),
        "coverage": float(share_inside(found._cdf_limits(y), 0.9).mean()),
        "seconds": seconds,
    }


def _patch(target: str, value: Any) -> Any:
    """A function in place of another takes that one as its first argument."""
    target = f"dubito.{target}"
    if not callable(value):
        return mock.patch(target, value)
    original = pkgutil.resolve_name(target)
    return mock.patch(target, lambda *given, **named: value(original, *given, **named))


def somewhere(case: Case, rules: list[str]) -> dict[str, Any]:
    """The default, and then without each rule that had any say in it. No run is made twice."""
    fired, runs = set(), dict[bytes, Any]()

    def watch(name: str, original: Any, *given: Any, **named: Any) -> Any:
        found = original(*given, **named)
        found = list(found) if isinstance(found, Iterator) else found
        if pickle.dumps(found) != pickle.dumps(SOMEWHERE[name][1](original, *given, **named)):
            fired.add(name)
        return found

    def once(original: Any, plan: Any, data: Any, options: Any) -> run.Sampled:
        if (key := repr(plan).encode() + pickle.dumps(data)) not in runs:
            runs[key] = original(plan, data, options)
        return runs[key]

    with _patch("inference.run.sample", once):
        with ExitStack() as stack:
            for name in rules:
                stack.enter_context(_patch(SOMEWHERE[name][0], partial(watch, name)))
            found = {"default": measure(case)}
        for name in sorted(fired):
            with _patch(*SOMEWHERE[name]):
                found[name] = measure(case)
    return found


def summary(results: Results) -> pd.DataFrame:
    records = [
        {"case": case, "rule": rule} | own
        for found in results.known.values()
        for case, by_rule in found.items()
        for rule, own in by_rule.items()
    ]
    table, lines = pd.DataFrame(records).set_index(["rule", "case"]), {}
    for rule, own in table.drop("default", level="rule").groupby("rule", sort=False):
        own, default = own.droplevel(0).align(table.loc["default"], join="inner")
        logs = np.log(own / default)[["loss", "interval"]]
        if len(logs := logs[logs.abs().max(axis=1) > 1e-9]):
            off = (own["coverage"] - 0.9).abs() - (default["coverage"] - 0.9).abs()
            lines[rule] = {"cases": len(logs), **np.exp(logs.mean())} | {
                "worst": np.exp(logs.max(axis=None)),
                "where": logs.max(axis=1).idxmax(),
                "best": np.exp(logs.min(axis=None)),
                "nll": (own["nll"] - default["nll"])[logs.index].mean(),
                "coverage off": off[logs.index].mean(),
            }
    return pd.DataFrame(lines).T.infer_objects()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="as for benchmarks.suite")
    parser.add_argument(
        "--rule",
        choices=["another seed", *EVERYWHERE],
        help="one that every fit uses; without it, the default and all the other rules",
    )
    parser.add_argument("--out", type=Path, default=RESULTS / "ablation.jsonl")
    options = parser.parse_args()
    results, rule = Results(options.out), options.rule
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for target, value in EVERYWHERE.get(rule, {}).items():  # before anything compiles
            stack.enter_context(_patch(target, value))
        for case in cases(options.suite, whole=not rule):

            def found(case: Case = case) -> dict[str, Any]:
                if not rule:
                    return {case.name: somewhere(case, list(SOMEWHERE))}
                return {case.name: {rule: measure(case, int(rule not in EVERYWHERE))}}

            results.get({"case": case.name, "rule": rule}, found)
    print(hardware())
    print(summary(Results(options.out)).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
