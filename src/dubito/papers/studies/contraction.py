"""How fast the posterior closes in on the truth: the papers' contraction theorems, measured.

Every model is within the form of Kong and Kim's Theorems 2 to 5, or of Lee and Lee's Theorem 2:
leaky ReLU or ReLU respectively, sized by the theory, with a clipped output and constant noise. The
error is the mean, over draws, of the L² distance from the truth. The size is the width, or for Lee
and Lee's network the resolution.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

from dubito.architectures import Adaptive, Besov, Compositional, Holder
from dubito.estimators.base import fitted_of
from dubito.estimators.classifier import BNNClassifier
from dubito.estimators.regressor import BNNRegressor
from dubito.papers.studies import truths
from dubito.papers.studies.base import Cell, Study, fitted_slope, generator, panels
from dubito.papers.studies.truths import NOISE
from dubito.papers.theory.rates import exponent
from dubito.report.plots import style


class Case(NamedTuple):
    """A true function's smoothness and dimension, and the model that is fitted to it."""

    smoothness: float
    hidden: Any
    prior: str = "gaussian"
    dim: int = 1
    hardest_dim: int = 1
    logistic: bool = False
    activation: str = "auto"
    truth: Callable[[float], Any] = truths.weierstrass  # It is given the smoothness.


_CASES = {
    "beta 0.5": Case(0.5, Holder(0.5)),
    "beta 1.5": Case(1.5, Holder(1.5)),
    "beta 2.5": Case(2.5, Holder(2.5)),
    "laplace": Case(1.5, Holder(1.5), "laplace"),
    "hierarchical": Case(1.5, Holder(1.5), "hierarchical"),
    "adaptive": Case(1.5, Adaptive(max_width=32)),
    "adaptive 0.5": Case(0.5, Adaptive(max_width=32)),
    "adaptive 2.5": Case(2.5, Adaptive(max_width=32)),
    "besov 0.5": Case(0.5, Besov(), "auto", activation="relu"),
    "besov 1.5": Case(1.5, Besov(), "auto", activation="relu"),
    "besov jumps": Case(0.75, Besov(), "auto", activation="relu", truth=truths.square_waves),
    "logistic": Case(1.5, Holder(1.5), logistic=True),
    "composition": Case(4, Compositional([(4, 3), (4, 2), (5, 3)]), dim=8, hardest_dim=3),  # type: ignore[arg-type]
}
_PANELS = {  # Each panel maps its cases to their names in the legend.
    "smoothness": {f"beta {beta}": f"β = {beta}" for beta in (0.5, 1.5, 2.5)},
    "priors, at β = 1.5": {
        "beta 1.5": "gaussian",
        "laplace": "laplace",
        "hierarchical": "hierarchical",
    },
    "a sampled width": {
        "adaptive 0.5": "β = 0.5",
        "adaptive": "β = 1.5",
        "adaptive 2.5": "β = 2.5",
    },
    "a sampled resolution": {
        "besov 0.5": "s = 0.5",
        "besov jumps": "s = 0.75, with jumps",
        "besov 1.5": "s = 1.5",
    },
    "logistic, at β = 1.5": {"logistic": "probability"},
    "8 inputs (dotted: their rate)": {"composition": "composition"},
}
_SIZES, _QUICK_SIZES = (64, 200, 640, 2000, 6400), (32, 3200)
_QUICK_CASES = ("beta 0.5", "beta 1.5", "logistic", "composition")
_BOUND, _LOGIT_GAIN, _POINTS = 6.0, 2.0, 1000


class Contraction(Study):
    """The study of the posterior's error against the number of rows."""

    def cells(self) -> Iterator[Cell]:
        cases, sizes = (_QUICK_CASES, _QUICK_SIZES) if self.quick else (_CASES, _SIZES)
        for case, n, replicate in product(cases, sizes, range(3)):
            yield {"case": case, "n": n, "effort": self.effort, "replicate": replicate}

    def measure(self, cell: Cell) -> dict[str, Any]:
        case, n = _CASES[cell["case"]], cell["n"]
        f: Any = case.truth(case.smoothness)
        f = partial(truths.on_rows, truths.figure_one()) if case.dim > 1 else f
        rng = generator(case.dim, n, cell["replicate"])
        x, at = (rng.uniform(-1, 1, (count, case.dim)) for count in (n, _POINTS))
        settings = {"prior": case.prior, "output_bound": _BOUND, "effort": self.effort, "chains": 2}
        settings |= {
            "activation": case.activation,
            "n_jobs": self.jobs,
            "random_state": cell["replicate"],
        }
        model: Any
        if case.logistic:
            y = rng.random(n) < expit(_LOGIT_GAIN * f(x))
            model = BNNClassifier(case.hidden, **settings).fit(x, y)  # type: ignore[arg-type]
            draws = model.predict_distribution(at).probability_draws()[..., 1]
            errors, variance_error = draws - expit(_LOGIT_GAIN * f(at)), np.nan
        else:
            y = f(x) + NOISE * rng.normal(size=n)
            model = BNNRegressor(case.hidden, likelihood="gaussian", **settings).fit(x, y)  # type: ignore[arg-type]
            predictive = model.predict_distribution(at)
            errors = predictive.function_draws() - f(at)
            variances = predictive._map(lambda pool, _: pool.each.variance() + 0 * pool.sd)
            variance_error = np.abs(variances[:, 0] - NOISE**2).mean()
        widths = fitted_of(model).widths
        sizes = widths.trace if widths else case.hidden.size(n, case.dim).width
        if widths and widths.resolutions.size:
            sizes = widths.resolutions[np.searchsorted(widths.values, sizes)]
        return {
            "error": np.sqrt(np.mean(errors**2, axis=1)).mean(),
            "variance_error": variance_error,
            "size": np.mean(sizes),
            "ok": model.diagnostics_.ok,
        }

    def summary(self, results: pd.DataFrame) -> pd.DataFrame:
        lines = []
        for name, runs in results.groupby("case", sort=False):
            case, last = _CASES[name], runs[runs["n"] == runs["n"].max()]
            slope, within = fitted_slope(runs["n"], runs["error"])
            of_variance, variance_within = fitted_slope(runs["n"], runs["variance_error"])
            of_size, size_within = fitted_slope(runs["n"], runs["size"])
            lines.append(
                {"case": name, "slope": slope, "95% within": within}
                | {"theory": -exponent(case.hardest_dim, case.smoothness)}
                | {"all inputs": -exponent(case.dim, case.smoothness) if case.dim > 1 else np.nan}
                | {"variance slope": of_variance, "its 95% within": variance_within}
                | {"last error": last["error"].mean(), "last size": last["size"].mean()}
                | {"its se": last["size"].sem(), "size slope": of_size, "within": size_within}
                | {"ok": runs["ok"].mean()}
            )
        return pd.DataFrame(lines)

    def figures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        shown = [(title, names, "error") for title, names in _PANELS.items()]
        shown.append(("noise variance", _PANELS["smoothness"], "variance_error"))
        shown = [each for each in shown if results["case"].isin(list(each[1])).any()]
        figure, grid = panels(-(-len(shown) // 3), min(3, len(shown)))
        for ax, (title, names, score) in zip(grid.flat, shown, strict=False):
            style.axes(ax, "rows", score.replace("_", " ")).set(xscale="log", yscale="log")
            ax.set_title(title, fontsize="medium")
            lines = {}
            for name, colour in zip(names, style.PALETTE, strict=False):
                if len(runs := results[results["case"] == name]):
                    lines[names[name]] = _draw(ax, runs, score, _CASES[name], colour)
            style.legend(ax, lines.values(), lines)
        for ax in grid.flat[len(shown) :]:
            ax.set_visible(False)
        figure.suptitle("Posterior error; dashed lines have the theory's slope")
        yield "contraction", figure


def _draw(ax: Any, runs: pd.DataFrame, score: str, case: Case, colour: str) -> Any:
    means = np.exp(np.log(runs[score]).groupby(runs["n"]).mean())
    n = means.index.to_numpy(float)
    ax.plot(runs["n"], runs[score], ".", color=colour, alpha=0.5)
    for dim, form in {case.dim: ":", case.hardest_dim: "--"}.items():
        theory = (n / n[0]) ** -exponent(dim, case.smoothness) * means.iloc[0]
        ax.plot(n, theory, form, color=colour, linewidth=0.9)
    return ax.plot(n, means, color=colour)[0]
