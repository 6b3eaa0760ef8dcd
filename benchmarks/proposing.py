"""Regret after 40 trials: 10 at random, and then six batches of five. The trials have no noise.

BoTorch has its defaults: a SingleTaskGP, and qLogNEI or, for two goals, qLogNEHVI, maximised one
point after another. For two goals the regret is the hypervolume that is missing.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from benchmarks.common import RESULTS, Results
from dubito import BNNRegressor

START, BATCH, TRIALS = 10, 5, 40
# The constants of Hartmann's function (Dixon and Szegö, 1978).
_HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
_REFERENCE = np.array([-18.0, -6.0])


def _branin(x: np.ndarray) -> np.ndarray:
    a, b = 15 * x[:, 0] - 5, 15 * x[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10)


def _hartmann(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.sum(_WIDTHS * (x[:, None] - _CENTRES) ** 2, axis=-1)) @ _HEIGHTS


def _blend(x: np.ndarray) -> np.ndarray:
    """A cubic in Scheffé's form."""
    a, b, c = x.T
    return 2 * a + b + 1.5 * c + 4 * a * b - 2 * b * c + 18 * a * b * c + 5 * a * c * (c - a)


def _branin_and_currin(x: np.ndarray) -> np.ndarray:
    a, b = x[:, 0], np.maximum(x[:, 1], 1e-9)
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return np.column_stack([_branin(x), np.expm1(-0.5 / b) * ratio])


class Problem(NamedTuple):
    """All are maximised on the unit cube. A mixture sums to 1, and has a + 2 b of 1.1 at most."""

    function: Callable[[np.ndarray], np.ndarray]
    inputs: int
    best: float | None = None
    is_mixture: bool = False

    def random(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.is_mixture:
            return rng.random((count, self.inputs))
        x = rng.dirichlet(np.ones(3), 10 * count)
        return x[x @ [1, 2, 0] <= 1.1][:count]

    def regret(self, x: np.ndarray) -> float:
        best = self.best or self._attained(self.random(10**6, np.random.default_rng(0)))
        return best - self._attained(x)

    def _attained(self, x: np.ndarray) -> float:
        if (y := self.function(x)).ndim == 1:
            return float(y.max())
        first, second = np.maximum(y[np.argsort(-y[:, 0])] - _REFERENCE, 0).T
        return float(first @ np.diff(np.maximum.accumulate(second), prepend=0))


def _camel(x: np.ndarray) -> np.ndarray:
    """The six-hump camel, on [-2, 2] x [-1, 1]."""
    a, b = 4 * x[:, 0] - 2, 2 * x[:, 1] - 1
    return -((4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2)


def _ackley(x: np.ndarray) -> np.ndarray:
    """On [-2, 3] in each input."""
    z = 5 * x - 2
    bowl, ripples = np.exp(-0.2 * np.mean(z**2, 1) ** 0.5), np.mean(np.cos(2 * np.pi * z), 1)
    return 20 * bowl + np.exp(ripples)


PROBLEMS = {
    "Branin": Problem(_branin, 2, -0.397887),
    "Hartmann-6": Problem(_hartmann, 6, 3.32237),
    "mixture": Problem(_blend, 3, is_mixture=True),
    "two goals": Problem(_branin_and_currin, 2, 59.3601),
    "camel": Problem(_camel, 2, 1.031628),
    "Ackley-4": Problem(_ackley, 4, 20 + np.e),
}


def by_dubito(problem: Problem, x: np.ndarray, seed: int) -> np.ndarray:
    y, names = problem.function(x), list("abcdef"[: problem.inputs])
    rows, rules = (
        pd.DataFrame(x, columns=names),
        [({"a": 1, "b": 1, "c": 1}, 1, 1), ({"a": 1, "b": 2}, None, 1.1)],
    )
    found = (
        BNNRegressor(random_state=seed, n_jobs=1)
        .fit(rows, y)
        .propose(
            dict.fromkeys(names, (0.0, 1.0)),
            BATCH,
            "maximize" if y.ndim == 1 else {"y0": "maximize", "y1": "maximize"},
            rules * problem.is_mixture,
            measured=rows,
        )
    )
    return found[names].to_numpy()


def by_botorch(problem: Problem, x: np.ndarray, seed: int) -> np.ndarray:
    import torch
    from botorch import acquisition, fit_gpytorch_mll, models, optim
    from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rows, y = torch.tensor(x), torch.tensor(problem.function(x).reshape(len(x), -1))
    model = models.SingleTaskGP(rows, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    if y.shape[1] == 1:
        gain: Any = acquisition.qLogNoisyExpectedImprovement(model, rows)
    else:
        gain = qLogNoisyExpectedHypervolumeImprovement(
            model, _REFERENCE.tolist(), rows, prune_baseline=True
        )
    rules = {
        "equality_constraints": [(torch.arange(3), rows.new_ones(3), 1.0)],
        "inequality_constraints": [(torch.arange(2), rows.new_tensor([-1, -2]), -1.1)],
    }
    box = rows.new_tensor([[0] * problem.inputs, [1] * problem.inputs])
    more = rules if problem.is_mixture else {}
    return optim.optimize_acqf(gain, box, BATCH, 10, 256, sequential=True, **more)[0].numpy()


def at_random(problem: Problem, x: np.ndarray, seed: int) -> np.ndarray:
    return problem.random(BATCH, np.random.default_rng([seed, len(x)]))


def search(problem: Problem, choose: Any, seed: int) -> dict[str, float]:
    x, began = problem.random(START, np.random.default_rng(seed)), time.process_time()
    while len(x) < TRIALS:
        with warnings.catch_warnings(action="ignore"):
            x = np.vstack([x, choose(problem, x, seed)])
    batches = x[START:].reshape(-1, BATCH, problem.inputs)
    closest = min(pdist(own).min() for own in batches)
    return {"seconds": time.process_time() - began, "regret": problem.regret(x), "closest": closest}


def main() -> None:
    tools = {"dubito": by_dubito, "BoTorch": by_botorch, "random": at_random}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", default=list(tools), choices=tools)
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=RESULTS / "proposing.jsonl")
    options = parser.parse_args()
    results = Results(options.out)
    records = [
        results.get(
            {"problem": name, "by": by, "seed": seed}, partial(search, own, tools[by], seed)
        )
        for seed in range(options.seeds)
        for name, own in PROBLEMS.items()
        if name in options.problems
        for by in options.tools
    ]
    regrets = pd.DataFrame(records).groupby(["problem", "by"], sort=False)
    print(regrets[["regret", "seconds", "closest"]].median().to_string(float_format="%.3g"))


if __name__ == "__main__":
    main()
