"""Evaluate a model on a table, whole or by segment, for the figures and the report."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints
from dubito.explain.totals import segments_of, sums
from dubito.prediction.fitted import Fitted, Observed, completed, predictive
from dubito.prediction.mixture import share_inside
from dubito.prediction.outcomes import outcome_index
from dubito.report.scores import LEAST_PROBABILITY, covered
from dubito.validation.leave_one_out import caveats, held_out

MOST_ROWS = 5000
_SURPRISES = 10
# These are the family-wise error rates of the tests of the segments' totals and coverages.
_TOTAL_ALPHA, _COVERAGE_ALPHA = 0.025, 0.01
_COVERAGE_TOLERANCE = 0.05  # A segment's coverage may fall this far short at any size.


class Calibration(NamedTuple):
    """A calibration curve holds nominal and observed frequencies, and effective sample sizes."""

    stated: Floats
    observed: Floats
    rows: Floats

    @property
    def band(self) -> Floats:
        """Return the tolerance: 2.6 binomial standard errors, plus slack that does not shrink."""
        sd = np.sqrt(self.stated * (1 - self.stated))
        return sd * (2.6 / np.sqrt(self.rows) + 0.05) + 1 / self.rows

    @property
    def excess(self) -> Floats:
        """Return the observed minus the nominal frequency, in units of the tolerance."""
        return (self.observed - self.stated) / self.band


class Review:
    """A review holds a model's predictions for a table, beside the observed targets.

    On training rows, `held_out` has leave-one-out predictions. The rows are the last axis of each
    array. A table of more than 5,000 rows is sampled.
    """

    def __init__(self, fitted: Fitted, X: Any, y: Any, level: float = 0.9) -> None:
        checks.fraction("level", level)
        whole = fitted.observe(X, y)
        rows = np.sort(np.random.default_rng(0).permutation(len(whole.positions))[:MOST_ROWS])
        self._observed = whole.take(rows)
        self.positions, self.inputs, self.y, self.in_training, _, self.weight, self.bounds = (
            self._observed
        )
        self.caveats = caveats(fitted, whole)
        self.fitted, self.level, self.table_rows = fitted, level, len(whole.positions)
        self.targets = list(fitted.targets.names)
        self.classes = [] if fitted.targets.classes is None else fitted.targets.outcomes
        self.held_out = held_out(fitted, self._observed)

    @cached_property
    def _distribution(self) -> Any:
        return predictive(self.fitted.posterior, self.fitted.targets, self.inputs)

    @cached_property
    def interval(self) -> Floats:
        """Return the prediction intervals, with shape (2, targets, rows)."""
        return self._interval(self.level)

    def _interval(self, level: float) -> Floats:
        return self.fitted.interval(self._distribution, level).reshape(*self.y.T.shape, 2).T

    @property
    def fitted_mean(self) -> Floats:
        return self._distribution.mean.reshape(self.y.T.shape).T

    def ends(self, target: int) -> tuple[Floats, Floats, Floats]:
        """Return the closed censoring bounds and the weights of the rows that have this target."""
        low, high, weight = (
            array[target, self.weight[target] > 0] for array in (*self.bounds.ends, self.weight)
        )
        return low, high, weight

    def covered(self, target: int, level: float) -> float:
        """Return the intervals' coverage. At a point mass, it uses the randomised PIT."""
        if self.fitted.conformal_scores is None:
            inside = share_inside(self.held_out.limits[:, target], level)
        else:
            y = completed(self._distribution, self._observed)[target]
            low, high = self._interval(level)[:, target]
            inside = (low <= y) & (y <= high)
        return float(np.average(inside, weights=self.weight[target]))

    def crps(self, target: int) -> float:
        scores = self._distribution.crps(np.nan_to_num(self.y.T)).reshape(self.y.T.shape)
        return float(np.average(scores[:, target], weights=self.weight[target]))

    def calibration(self, target: int) -> Calibration:
        """Return the calibration curve, which the report both draws and judges."""
        weight = self.weight[target]
        if not self.classes:
            stated = np.unique(np.append(np.arange(1, 20) / 20, [0.99, self.level]))
            if (scores := self.fitted.conformal_scores) is not None:
                stated = stated[stated <= 1 - 1 / (1 + np.isfinite(scores).sum(axis=0).min())]
            coverage = np.array([self.covered(target, level) for level in stated])
            return Calibration(stated, coverage, np.full(len(stated), self._effective_rows(weight)))
        which = self.fitted.targets.positive
        shown = slice(None) if which is None else slice(which, which + 1)
        probabilities = self.held_out.mean[shown]
        truth = (self.y == np.arange(len(self.classes))[:, None])[shown]
        bins, weight = (
            np.minimum(probabilities * 8, 7).astype(int),
            np.broadcast_to(weight, truth.shape),
        )
        by_bin = [(bins == k) * weight for k in np.unique(bins)]
        shares = [
            [np.average(a, weights=member) for member in by_bin] for a in (probabilities, truth)
        ]
        return Calibration(
            *np.array([*shares, [self._effective_rows(member) for member in by_bin]])
        )

    def _effective_rows(self, weight: Floats) -> float:
        """Return Kish's effective sample size, which for frequency weights is their sum."""
        return float(weight.sum() ** 2 / np.sum(weight**2 / self.fitted.repeats(weight)))

    def surprising(self, target: int) -> Ints:
        """Return the rows farthest into their predictive tails, or with the least likely class."""
        if self.classes:
            return np.argsort(self.held_out.log_density)[:_SURPRISES]
        known = np.flatnonzero(~np.isnan(self.y[target]))
        before, after = self.held_out.limits[:, target]
        order = np.lexsort((self.held_out.log_density[known], np.minimum(after, 1 - before)[known]))
        return known[order[:_SURPRISES]]


def segment_scores(
    fitted: Fitted, X: Any, y: Any, by: pd.DataFrame, level: float
) -> list[dict[str, Any]]:
    """Return `by_segment` for each outcome. If there are several, each record names its own."""
    if fitted.targets.positive is not None or len(names := fitted.targets.outcomes) == 1:
        return by_segment(fitted, X, y, by, level)
    return [
        {"outcome": name} | record
        for name in names
        for record in by_segment(fitted, X, y, by, level, name, len(names))
    ]


def by_segment(
    fitted: Fitted,
    X: Any,
    y: Any,
    by: pd.DataFrame,
    level: float,
    outcome: Any = None,
    among: int = 1,
) -> list[dict[str, Any]]:
    """Return one record of scores for each segment.

    `actual` and `expected` are totals, or counts of a class, and `se` is the standard error of
    their difference. `off` marks a total or a coverage that fails its test, with a Bonferroni
    correction over the segments and the `among` outcomes.
    """
    which, observed = outcome_index(fitted.targets, outcome), fitted.observe(X, y, new_classes=True)
    target = which if fitted.targets.classes is None else 0
    observed = observed.take(np.flatnonzero(observed.weight[target] > 0))
    if not len(observed.positions):
        return []
    if observed.bounds.censored[target].any():
        notes.note("The model itself fills in the values of censored rows, which flatters it.")
    codes, index = segments_of(None, by.iloc[observed.positions], len(observed.positions))
    weight = observed.weight[target]
    repeats = fitted.repeats(weight)
    rows = np.bincount(codes, repeats).astype(int)
    values, losses, inside = _row_scores(fitted, observed, which, level)
    actual, parts = np.bincount(codes, weight * values), list[Floats]()
    for total in sums(fitted, observed.inputs, codes, which, weight):
        seen = actual[sum(part.shape[1] for part in parts) :][: len(total.mean), None]
        tail = np.minimum((total.simulated <= seen).mean(1), (total.simulated >= seen).mean(1))
        parts.append(np.array([total.mean, total.sd, tail]))
    (expected, sd, tail), limit = np.hstack(parts), _TOTAL_ALPHA / 2 / len(rows) / among
    # The simulation allows for a skewed total, and the normal for a tail too small to simulate.
    off = (tail <= limit) & (np.abs(actual - expected) > stats.norm.isf(limit) * sd)

    def mean(cells: Floats) -> tuple[Any, Any]:
        shares = weight / np.bincount(codes, weight)[codes]
        means = np.bincount(codes, shares * cells)
        return means, np.sqrt(np.bincount(codes, (shares * (cells - means[codes])) ** 2 / repeats))

    table = {"rows": rows, "actual": actual, "expected": expected, "se": sd}
    loss, error = mean(losses)
    if inside is None:
        table |= {"log_loss": loss, "log_loss_se": error, "coverage": None}
    else:
        effective_rows = np.bincount(codes, weight) ** 2 / np.bincount(codes, weight**2 / repeats)
        table |= {"rmse": loss**0.5, "rmse_se": error / np.maximum(2 * loss**0.5, 1e-300)}
        table |= {
            "coverage": mean(inside)[0],
            "coverage_se": (level * (1 - level) / effective_rows) ** 0.5,
        }
        hits = np.ceil(table["coverage"] * effective_rows)
        p_value = stats.binom.cdf(
            hits, np.ceil(effective_rows), max(0, level - _COVERAGE_TOLERANCE)
        )
        off |= p_value < _COVERAGE_ALPHA / len(rows) / among
    names = [", ".join(map(_label, key if isinstance(key, tuple) else [key])) for key in index]
    return list(pd.DataFrame({"segment": names, **table, "off": off}).to_dict("records"))


def segment_summary(segments: list[dict[str, Any]]) -> str:
    """Return a sentence that names the segments in which the model is off."""
    if off := dict.fromkeys(record["segment"] for record in segments if record["off"]):
        return f"The model is off by more than chance in {checks.listing(off)}."
    return "No segment is off by more than chance."


def _row_scores(
    fitted: Fitted, observed: Observed, which: int, level: float
) -> tuple[Floats, Floats, Floats | None]:
    """Return each row's outcome and loss, and whether its interval covers it."""
    distribution = predictive(fitted.posterior, fitted.targets, observed.inputs)
    if fitted.targets.classes is not None:
        is_true = range(len(fitted.targets.classes)) == observed.y.T
        of_truth = np.sum(distribution.probabilities * is_true, 1)
        return (
            1.0 * (observed.y[0] == which),
            -np.log(np.maximum(of_truth, LEAST_PROBABILITY)),
            None,
        )
    values, means = (
        completed(distribution, observed)[which],
        distribution.mean.reshape(len(distribution), -1)[:, which],
    )
    return values, (values - means) ** 2, covered(fitted, distribution, observed, level)[:, which]


def _label(value: Any) -> str:
    return "(none)" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
