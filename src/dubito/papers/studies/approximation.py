"""Theorem 1's network against its resolution M, with and without Lemma A.1's rescaling."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dubito.common.arrays import Floats
from dubito.papers.studies.base import Cell, Study, fitted_slope, generator, panels
from dubito.papers.studies.truths import weierstrass
from dubito.papers.theory.construction.approximation import approximate
from dubito.report.plots import style

_CASES = {  # It maps (dimension, smoothness) to the resolutions.
    (1, 0.5): (4, 8, 16, 32, 64),
    (1, 1.5): (3, 5, 8, 13, 21),
    (1, 2.5): (3, 4, 6, 8, 11),
    (2, 0.5): (3, 4, 6, 8, 11),
    (2, 1.5): (3, 4, 6, 8),
    (3, 1.5): (2, 3, 4),
}
_SHOWN = {"error": "largest error", "width": "width", "depth": "depth"}
_SHOWN |= {"largest_parameter": "largest parameter"}


def probes(dim: int, smoothness: float, resolution: int, count: int) -> Floats:
    """Return random points of [-1, 1]^dim, and as many in and near the strips at cube faces."""
    rng = generator(dim)
    x, pitch = rng.uniform(-1, 1, (count, dim)), 2 / resolution**2
    strips = rng.integers(-5, 6, x.shape) / 2 / resolution ** (2 * smoothness + 2)
    faces = np.round((x + 2) / pitch) * pitch - 2 + strips
    return np.clip(np.vstack([x, np.where(rng.random(x.shape) < 0.8, faces, x)]), -1, 1)


class Approximation(Study):
    """The study of the constructed network's error and size as its resolution grows."""

    def cells(self) -> Iterator[Cell]:
        for (dim, smoothness), resolutions in _CASES.items():
            for resolution in resolutions[: 4 - dim // 2 - dim // 3 if self.quick else None]:
                cell = {"dim": dim, "smoothness": smoothness, "M": resolution}
                for rescaled in (True, False):
                    yield cell | {"rescaled": rescaled}

    def measure(self, cell: Cell) -> dict[str, Any]:
        dim, smoothness, resolution, rescaled = cell.values()
        f, x = weierstrass(smoothness, dim), probes(dim, smoothness, resolution, 1500)
        network = approximate(f, dim, smoothness, resolution, rescale=rescaled)
        sizes = {name: getattr(network, name) for name in list(_SHOWN)[1:]}
        return {"error": float(np.abs(network(x) - f(x)).max()), **sizes}

    def summary(self, results: pd.DataFrame) -> pd.DataFrame:
        lines = []
        for (dim, smoothness), runs in results.groupby(["dim", "smoothness"]):
            largest = runs.groupby("rescaled")["largest_parameter"].max()
            lines.append(
                {
                    "dim": dim,
                    "smoothness": smoothness,
                    "M up to": runs["M"].max(),
                    "error slope": fitted_slope(runs["M"], runs["error"])[0],
                    "theory": -2 * smoothness,
                    "width slope": fitted_slope(runs["M"], runs["width"])[0],
                    "depth": runs["depth"].max(),
                    "largest parameter": largest.get(True),
                    "not rescaled": largest.get(False),
                }
            )
        return pd.DataFrame(lines)

    def figures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        figure, grid = panels(2, 2, 3.3)
        figure.set_figwidth(9)
        for ax, (name, label) in zip(grid.flat, _SHOWN.items(), strict=True):
            style.axes(ax, "resolution M", label).set_xscale("log", base=2)
            ax.set_yscale("linear" if name == "depth" else "log")
            lines, cases = {}, results.groupby(["dim", "smoothness"])
            for ((dim, beta), runs), colour in zip(cases, style.PALETTE, strict=False):
                for rescaled, part in runs.groupby("rescaled"):
                    form = "o-" if rescaled else "--"
                    (line,) = ax.plot(part["M"], part[name], form, color=colour, markersize=4)
                lines[f"d = {dim}, β = {beta}"] = line
        style.legend(grid[0, 1], lines.values(), lines)
        grid[1, 1].set_title("dashed: without rescaling", fontsize="medium")
        yield "approximation", figure
