"""How often 90% credible sets hold the true function: the question that Kong and Kim leave open."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dubito.common.arrays import Floats
from dubito.diagnostics.held_out import LEVEL
from dubito.estimators.regressor import BNNRegressor
from dubito.papers.studies.base import Cell, Study, generator, panels
from dubito.papers.studies.truths import NOISE, weierstrass
from dubito.report.plots import style

_PLAIN = {"hidden": (16, 16), "prior": "gaussian", "likelihood": "gaussian", "chains": 2}
_METHODS: dict[str, dict[str, Any]] = {
    "default": {},
    "mclmc": _PLAIN | {"method": "mclmc"},
    "vi": _PLAIN | {"method": "vi"},
}
_GRID = np.linspace(-0.95, 0.95, 200)[:, None]


def simultaneous_band(draws: Floats, level: float) -> tuple[Floats, Floats]:
    """Return mean ± c sd, with the least c that holds a share `level` of the draws wholly."""
    mean, sd = draws.mean(axis=0), draws.std(axis=0) + 1e-12
    multiplier = np.quantile(np.max(np.abs(draws - mean) / sd, axis=1), level)
    return mean - multiplier * sd, mean + multiplier * sd


class Coverage(Study):
    """The study of pointwise and simultaneous coverage under three methods of inference."""

    def cells(self) -> Iterator[Cell]:
        settings: Any = (_METHODS, (100, 300, 1000), (0.5, 1.5, 2.5), range(8))
        if self.quick:
            settings = (_METHODS, (100, 300), (0.5, 2.5), range(3))
        for method, n, smoothness, replicate in product(*settings):
            cell = {"method": method, "n": n, "smoothness": smoothness}
            yield cell | {"effort": self.effort, "replicate": replicate}

    def measure(self, cell: Cell) -> dict[str, Any]:
        f, rng = weierstrass(cell["smoothness"]), generator(cell["n"], cell["replicate"])
        x = rng.uniform(-1, 1, (cell["n"], 1))
        model = BNNRegressor(effort=self.effort, n_jobs=self.jobs, random_state=cell["replicate"])
        model.set_params(**_METHODS[cell["method"]]).fit(x, f(x) + NOISE * rng.normal(size=len(x)))
        draws, truth = model.predict_distribution(_GRID).function_draws(), f(_GRID)
        lower, upper = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        bottom, top = simultaneous_band(draws, LEVEL)
        return {
            "pointwise": np.mean((lower <= truth) & (truth <= upper)),
            "simultaneous": float(np.all((bottom <= truth) & (truth <= top))),
            "interval_width": np.mean(upper - lower),
            "band_width": np.mean(top - bottom),
            "ok": model.diagnostics_.ok,
        }

    def summary(self, results: pd.DataFrame) -> pd.DataFrame:
        groups = results.groupby(["method", "smoothness", "n"])
        table = groups[["pointwise", "simultaneous", "interval_width", "band_width", "ok"]].mean()
        table.insert(1, "pointwise_se", groups["pointwise"].sem())
        return table.reset_index()

    def figures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        by_smoothness = self.summary(results).groupby("smoothness")
        figure, grid = panels(2, len(by_smoothness))
        colours = dict(zip(_METHODS, style.PALETTE, strict=False))
        for column, (smoothness, table) in zip(grid.T, by_smoothness, strict=True):
            column[0].set_title(f"β = {smoothness}", fontsize="medium")
            for ax, score in zip(column, ("pointwise", "simultaneous"), strict=True):
                style.axes(ax, "rows", f"{score} coverage").set(xscale="log", ylim=(-0.04, 1.04))
                ax.set_xticks(sorted(set(table["n"])), sorted(set(table["n"])))
                ax.minorticks_off()
                ax.axhline(LEVEL, color=style.GREY, linestyle="--", linewidth=0.9)
                lines = {
                    method: ax.plot(runs["n"], runs[score], "o-", color=colours[method], alpha=0.8)[
                        0
                    ]
                    for method, runs in table.groupby("method")
                }
        style.legend(grid[0, -1], lines.values(), lines)
        yield "coverage", figure
