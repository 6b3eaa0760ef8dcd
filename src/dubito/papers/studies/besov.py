"""Lee and Lee's Appendix D: four Besov functions under a mixture and a Gaussian prior.

The errors of their Tables 1 and 2 are those of each sampled function, and appear to include
observation noise. So noise is added to each draw here, and the error without it is kept too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dubito import priors
from dubito.common.arrays import Floats
from dubito.common.files import replacing
from dubito.estimators.regressor import BNNRegressor
from dubito.papers.studies import truths
from dubito.papers.studies.base import Cell, Study, generator, panels
from dubito.report.plots import style

_FUNCTIONS = {
    "f1": (truths.cantor, 0.01),
    "f2": (truths.inverse_log, 0.01),
    "f3": (truths.blocks, 0.1),
    "f4": (truths.heavisine, 0.1),
}
_REPLICATES = {100: 5, 1000: 3, 10_000: 1}
_MODELS = ("mixture", "gaussian", "default")
# The paper's Tables 2 and 1, for each n above. The default is set beside the better entry.
_PUBLISHED = {
    "f1": {"mixture": (0.01921, 0.01327, 0.01212), "gaussian": (0.02359, 0.01335, 0.01201)},
    "f2": {"mixture": (0.01363, 0.01151, 0.01177), "gaussian": (0.01652, 0.01164, 0.01155)},
    "f3": {"mixture": (1.120, 0.3750, 0.2478), "gaussian": (1.041, 0.3699, 0.2479)},
    "f4": {"mixture": (0.4942, 0.1715, 0.1550), "gaussian": (0.4493, 0.1666, 0.1128)},
}
_PUBLISHED_TRAINING = {
    "f1": {"mixture": (0.01398, 0.01451, 0.01455), "gaussian": (0.01386, 0.01455, 0.01461)},
    "f2": {"mixture": (0.01336, 0.01424, 0.01420), "gaussian": (0.01359, 0.01427, 0.01419)},
    "f3": {"mixture": (0.1428, 0.2297, 0.2200), "gaussian": (0.1497, 0.2289, 0.2204)},
    "f4": {"mixture": (0.1389, 0.1430, 0.1543), "gaussian": (0.1390, 0.1460, 0.1500)},
}
# The paper's k / n*. With a prime n*, no point lies on a jump, where no fit can tell the side.
_GRID = np.arange(1, 2000) / 1999
# Lemma 6's S / T at the paper's size, and the floor that it puts on the spike. The supplement does
# not give the slab's sd. For B = 10 N and K = 5, B / √(2 K n ε²) is 0.64 to 0.23 over its sizes.
_SLAB_WEIGHT, _SPIKE = 0.25, 0.001
# Each setting gives the hidden widths and the slab's sd.
_SETTINGS = {"2x32": ((32,) * 2, 2.0), "5x200": ((200,) * 5, 0.4)}
_WIDE_DRAWS = 25


@dataclass(frozen=True)
class Besov(Study):
    """The replication of Lee and Lee's Appendix D, with their network if `paper_setting` is set."""

    paper_setting: bool = False

    def cells(self) -> Iterator[Cell]:
        sizes = list(_REPLICATES)[: 2 if self.quick else None]
        for n, model, function in product(sizes, _MODELS, _FUNCTIONS):
            setting = "auto" if model == "default" else list(_SETTINGS)[self.paper_setting]
            for replicate in range(1 if self.quick or setting == "5x200" else _REPLICATES[n]):
                cell = {"function": function, "n": n, "model": model, "setting": setting}
                yield cell | {"effort": self.effort, "replicate": replicate}

    def _estimator(self, cell: Cell) -> BNNRegressor:
        """Return a cell's estimator. The paper's models know the noise; the default does not."""
        model = BNNRegressor(effort=self.effort, n_jobs=self.jobs, random_state=cell["replicate"])
        if cell["model"] == "default":
            return model
        hidden, slab = _SETTINGS[cell["setting"]]
        mixture = priors.GaussianMixture(_SLAB_WEIGHT, _SPIKE, slab)
        model.set_params(
            hidden=hidden,
            activation="relu",
            prior=mixture if cell["model"] == "mixture" else priors.Gaussian(slab),
            likelihood=f"gaussian:scale={_FUNCTIONS[cell['function']][1]}",
            chains=2,
        )
        return model.set_params(draws=_WIDE_DRAWS) if self.paper_setting else model

    def measure(self, cell: Cell) -> dict[str, Any]:
        f, sd = _FUNCTIONS[cell["function"]]
        rng = generator(cell["function"], cell["n"], cell["replicate"])
        x = rng.random(int(cell["n"]))
        y = f(x) + sd * rng.normal(size=len(x))
        model, truth = self._estimator(cell).fit(x[:, None], y), f(_GRID)
        seen, new = (model.predict_distribution(at[:, None]) for at in (x[:1000], _GRID))
        lower, upper = new.quantile([0.05, 0.95]).T
        fresh = truth + sd * rng.normal(size=(20, len(_GRID)))
        if not cell["replicate"]:
            self._curves(cell).parent.mkdir(exist_ok=True)
            with replacing(self._curves(cell)) as file:
                np.savez(file, x=x[:1000], y=y[:1000], mean=new.mean, lower=lower, upper=upper)
        train, test = _errors(seen.sample(400, rng), y[:1000]), _errors(new.sample(400, rng), truth)
        bottom, top = np.quantile(new.function_draws(), [0.05, 0.95], axis=0)
        return {
            "train_error": train.mean(),
            "train_error_sd": train.std(),
            "test_error": test.mean(),
            "test_error_sd": test.std(),
            "noise_free_error": _errors(new.function_draws(), truth).mean(),
            "coverage": np.mean((lower <= fresh) & (fresh <= upper)),
            "truth_coverage": np.mean((bottom <= truth) & (truth <= top)),
            "ok": model.diagnostics_.ok,
        }

    def _curves(self, cell: Cell) -> Path:
        name = "-".join(str(cell[key]) for key in ("function", "n", "model", "setting", "effort"))
        return self.folder / "curves" / f"{name.replace(' ', '-')}.npz"

    def summary(self, results: pd.DataFrame) -> pd.DataFrame:
        scores = ["train_error", "test_error", "noise_free_error", "coverage", "truth_coverage"]
        groups = results.groupby(["function", "n", "model"])
        table = groups[scores].median().assign(ok=groups["ok"].mean()).reset_index()
        cells = table[["function", "n", "model"]].to_numpy()
        table.insert(5, "published", [_published(_PUBLISHED, *cell) for cell in cells])
        table.insert(4, "published_train", [_published(_PUBLISHED_TRAINING, *c) for c in cells])
        return table

    def figures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        for model, runs in results[results["replicate"] == 0].groupby("model"):
            functions, sizes = sorted(set(runs["function"])), sorted(set(runs["n"]))
            figure, grid = panels(len(functions), len(sizes), 2.2)
            for cell in runs.to_dict("records"):
                ax = grid[functions.index(cell["function"]), sizes.index(cell["n"])]
                style.axes(ax, "x", f"{cell['function']}, n = {cell['n']:,}")
                ax.plot(_GRID, _FUNCTIONS[cell["function"]][0](_GRID), "k", linewidth=0.7)
                if self._curves(cell).exists():
                    with np.load(self._curves(cell)) as curves:
                        _draw_fit(ax, curves)
            figure.suptitle(f"{model}: the truth (black), the mean (blue) and 90% intervals")
            yield f"besov-{model}", figure


def _published(table: dict[str, Any], function: str, n: int, model: str) -> float:
    at = list(_REPLICATES).index(n)
    each = {name: errors[at] for name, errors in table[function].items()}
    return each.get(model, min(each.values()))


def _draw_fit(ax: Any, curves: Any) -> None:
    ax.plot(curves["x"], curves["y"], ".", color=style.GREY, markersize=1.5, alpha=0.4, zorder=1)
    band = curves["lower"], curves["upper"]
    ax.fill_between(_GRID, *band, color=style.PALETTE[4], alpha=0.55, linewidth=0)
    ax.plot(_GRID, curves["mean"], color=style.BLUE, linewidth=1)


def _errors(draws: Floats, wanted: Floats) -> Floats:
    return np.sqrt(np.mean((draws - wanted) ** 2, axis=1))
