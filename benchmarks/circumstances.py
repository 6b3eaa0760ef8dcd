"""Every target shape in every circumstance and role, against the truth on new rows.

Coverage is by the randomised PIT, which allows for discrete targets. The new rows are clean and
independent. The mean's error is the average prediction less the average target, over their sd.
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

from benchmarks.common import RESULTS, Results, hardware
from benchmarks.simulated import SHAPES
from dubito import BNNRegressor
from dubito.prediction.mixture import share_inside

_NEW_ROWS = 3000
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)


class Sample(NamedTuple):
    x: pd.DataFrame
    y: Any
    weight: Any = None
    roles: dict[str, str] | None = None

    def take(self, rows: Any) -> "Sample":
        return self._replace(x=self.x.iloc[rows].reset_index(drop=True), y=self.y[rows])


def draw(shape: str, rows: int, rng: np.random.Generator, shift: Any = 0, terms: Any = 1) -> Sample:
    """Four normal columns, of which the last is idle, and a category. A target sums so many."""
    x = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    x["kind"] = rng.choice(list("pqr"), rows)
    f = 0.8 * np.sin(1.5 * x.a) + 0.4 * np.tanh(x.b * x.c) + 0.2 * x.b + 0.3 * (x.kind == "q")
    g = x.c - 0.5 * np.minimum(x.a**2, 4)
    truth = SHAPES[shape][0](f.to_numpy() + shift, g.to_numpy())
    return Sample(x, sum(truth.draw(rng, rows) * (k < terms) for k in range(np.max(terms))))


def _joined(own: Sample, rng: np.random.Generator) -> Sample:
    return own.take(np.repeat(np.arange(len(own.y)), rng.integers(1, 4, len(own.y))))


def _near_copies(own: Sample, rng: np.random.Generator) -> Sample:
    twice = own.take(np.tile(np.arange(len(own.y)), 2))
    return twice._replace(x=twice.x.assign(d=rng.normal(size=len(twice.y))))


def _jittered(own: Sample, rng: np.random.Generator) -> Sample:
    twice = own.take(np.tile(np.arange(len(own.y)), 2))
    twice.x[list("abcd")] += 0.02 * rng.normal(size=(len(twice.y), 4))
    return twice


def _tiny_weights(own: Sample, rng: np.random.Generator) -> Sample:
    """The rows that hardly count have other rows' targets."""
    more = own.take(np.tile(np.arange(len(own.y)), 2))
    y = np.append(own.y, rng.permutation(own.y))
    return more._replace(y=y, weight=np.repeat([1, 1e-50], len(own.y)))


def _typing_errors(own: Sample, rng: np.random.Generator) -> Sample:
    y = own.y.copy()
    y[rng.choice(len(y), 3, replace=False)] = np.round(1e4 * y.std() * rng.uniform(0.8, 1.2, 3))
    return own._replace(y=y)


def _gaps(own: Sample, rng: np.random.Generator) -> Sample:
    return own._replace(x=own.x.mask(rng.random(own.x.shape) < 0.02))


def _with_role(own: Sample, role: str, values: Any) -> Sample:
    return own._replace(x=own.x.assign(**{role: values}), roles={role: role})


def _censored(own: Sample, rng: np.random.Generator) -> Sample:
    """About a sixth of the rows are known only to lie above a limit of their own."""
    limits = np.quantile(own.y, rng.uniform(0.65, 1, len(own.y)), method="lower")
    pairs = zip(own.y.tolist(), limits.tolist(), strict=True)
    return own._replace(y=np.array([f">{b!r}" if a > b else repr(a) for a, b in pairs], object))


CIRCUMSTANCES: dict[str, Callable[[Sample, np.random.Generator], Sample]] = {
    "plain": lambda own, _: own,
    "weights 1 to 3": lambda own, rng: own._replace(weight=rng.integers(1, 4, len(own.y))),
    "survey weights": lambda own, rng: _with_role(own, "weight", rng.lognormal(7, 1, len(own.y))),
    "tiny weights": _tiny_weights,
    "joined": _joined,
    "near copies": _near_copies,
    "jittered copies": _jittered,
    "typing errors": _typing_errors,
    "gaps": _gaps,
    "error": lambda own, rng: _with_role(own, "error", 0.01 * own.y.std()),
    "censored": _censored,
    "exposure": lambda own, _: own,  # these two draw rows of their own
    "groups": lambda own, _: own,
}


def samples(shape: str, circumstance: str, rows: int, seed: int) -> tuple[Sample, Sample]:
    """To fit, and to score. A shape's rows are the same in most circumstances."""
    rng = np.random.default_rng([seed, list(SHAPES).index(shape)])
    if circumstance == "groups":
        labels = [np.arange(count) // 8 for count in (rows, _NEW_ROWS)]
        old, new = (draw(shape, len(k), rng, rng.normal(0, 0.3, k[-1] + 1)[k]) for k in labels)
        return _with_role(old, "group", labels[0]), _with_role(new, "group", labels[1] + rows)
    if circumstance == "exposure":
        terms = [rng.integers(1, 4, count) for count in (rows, _NEW_ROWS)]
        old, new = (_with_role(draw(shape, len(k), rng, terms=k), "exposure", k) for k in terms)
        return old, new
    old, new = draw(shape, rows, rng), draw(shape, _NEW_ROWS, rng)
    return CIRCUMSTANCES[circumstance](old, rng), new


def measure(shape: str, circumstance: str, rows: int = 400, seed: int = 0) -> dict[str, Any]:
    old, new = samples(shape, circumstance, rows, seed)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = BNNRegressor(roles=old.roles, random_state=seed).fit(old.x, old.y, old.weight)
        seconds, found = time.process_time() - began, model.predict_distribution(new.x)
        error = float(np.sqrt(np.mean((found.mean - new.y) ** 2)))
    unseen, limits = getattr(model.diagnostics_, "held_out", None), found._cdf_limits(new.y)
    return {
        **{f"{level:.0%}": float(share_inside(limits, level).mean()) for level in LEVELS},
        "mean's error": float((found.mean.mean() - new.y.mean()) / new.y.std()),
        "sd over rmse": float(np.sqrt(np.mean(found.std**2)) / error),
        "rmse": error,
        "ok": model.diagnostics_.ok,
        "seconds": seconds,
        "chose": model.diagnostics_.shapes[0].rpartition(": ")[2],
        **{k: getattr(unseen, k, None) for k in ("loss", "repair")},
        "checked": unseen and unseen.coverage,
    }


def _attempt(*cell: Any) -> dict[str, Any]:
    try:
        return measure(*cell)
    except ValueError as error:
        return {"90%": np.nan, "chose": f"raised: {error}"[:100]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES))
    parser.add_argument("--circumstances", nargs="+", default=list(CIRCUMSTANCES))
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--cells", action="store_true", help="print every cell too")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=RESULTS / "circumstances.jsonl")
    options = parser.parse_args()
    results, size = Results(options.out), {"rows": options.rows, "seed": options.seed}
    table = pd.DataFrame(
        results.get(
            {"shape": shape, "in": own} | size, partial(_attempt, shape, own, *size.values())
        )
        for shape in options.shapes
        for own in options.circumstances
    )
    print(hardware())
    for name in ("90%", "mean's error") if options.cells else ():
        grid = table.pivot_table(name, "shape", "in", sort=False, dropna=False)
        print(f"\n{name}, in hundredths:\n{(100 * grid).round().to_string()}")
    cells = table.set_index(["shape", "in"])
    for name in (*(f"{level:.0%}" for level in LEVELS), "mean's error"):
        own = cells[name]
        print(
            f"{name}: mean {own.mean():.3f}, least {own.min():.3f} {own.idxmin()}, "
            f"most {own.max():.3f} {own.idxmax()}"
        )
    print("The verdict fails on:", list(cells.index[cells["ok"].ne(True)]))


if __name__ == "__main__":
    main()
