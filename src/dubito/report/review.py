"""A model set against a table, whole or by segment: what the figures and the report draw on."""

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
# The chances that a right model has any segment's total, or its coverage, called off.
_OF_TOTALS, _OF_COVERAGES = 0.025, 0.01
_SLACK = 0.05  # by which a segment's coverage may fall short, however many its rows


class Calibration(NamedTuple):
    """Stated levels or probabilities, the shares found, and the rows that each share rests on."""

    stated: Floats
    found: Floats
    rows: Floats

    @property
    def band(self) -> Floats:
        """How far a share may be off: by chance anywhere on the curve, and by a little more."""
        sd = np.sqrt(self.stated * (1 - self.stated))
        return sd * (2.6 / np.sqrt(self.rows) + 0.05) + 1 / self.rows

    @property
    def excess(self) -> Floats:
        """How far each share is above its stated value, in widths of the band."""
        return (self.found - self.stated) / self.band


class Review:
    """Arrays have rows last. A table of more than 5,000 rows is sampled."""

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
        """(2, targets, rows), as `predict_interval` gives them."""
        return self._interval(self.level)

    def _interval(self, level: float) -> Floats:
        return self.fitted.interval(self._distribution, level).reshape(*self.y.T.shape, 2).T

    @property
    def fitted_mean(self) -> Floats:
        return self._distribution.mean.reshape(self.y.T.shape).T

    def ends(self, target: int) -> tuple[Floats, Floats, Floats]:
        """The closed ends and the weights of the rows that have that target."""
        low, high, weight = (
            own[target, self.weight[target] > 0] for own in (*self.bounds.ends, self.weight)
        )
        return low, high, weight

    def covered(self, target: int, level: float) -> float:
        """The share of the rows inside their intervals; on a point mass, by the randomised PIT."""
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
        """The curve that the report draws, and that its verdict judges."""
        weight = self.weight[target]
        if not self.classes:
            stated = np.unique(np.append(np.arange(1, 20) / 20, [0.99, self.level]))
            if (scores := self.fitted.conformal_scores) is not None:
                stated = stated[stated <= 1 - 1 / (1 + np.isfinite(scores).sum(axis=0).min())]
            found = np.array([self.covered(target, level) for level in stated])
            return Calibration(stated, found, np.full(len(stated), self._worth(weight)))
        which = self.fitted.targets.positive
        shown = slice(None) if which is None else slice(which, which + 1)
        chances = self.held_out.mean[shown]
        truth = (self.y == np.arange(len(self.classes))[:, None])[shown]
        bins, weight = np.minimum(chances * 8, 7).astype(int), np.broadcast_to(weight, truth.shape)
        each = [(bins == own) * weight for own in np.unique(bins)]
        shares = [[np.average(a, weights=own) for own in each] for a in (chances, truth)]
        return Calibration(*np.array([*shares, [self._worth(own) for own in each]]))

    def _worth(self, weight: Floats) -> float:
        """Kish's effective number of rows, which for frequencies is their sum."""
        return float(weight.sum() ** 2 / np.sum(weight**2 / self.fitted.repeats(weight)))

    def surprising(self, target: int) -> Ints:
        """The rows farthest into their predictive tails, or with the least probable classes."""
        if self.classes:
            return np.argsort(self.held_out.log_density)[:_SURPRISES]
        known = np.flatnonzero(~np.isnan(self.y[target]))
        before, after = self.held_out.limits[:, target]
        order = np.lexsort((self.held_out.log_density[known], np.minimum(after, 1 - before)[known]))
        return known[order[:_SURPRISES]]


def of_each_outcome(
    fitted: Fitted, X: Any, y: Any, by: pd.DataFrame, level: float
) -> list[dict[str, Any]]:
    """Of the only target or the positive class. With several, each line names its `outcome`."""
    if fitted.targets.positive is not None or len(names := fitted.targets.outcomes) == 1:
        return by_segment(fitted, X, y, by, level)
    return [
        {"outcome": name} | own
        for name in names
        for own in by_segment(fitted, X, y, by, level, name, len(names))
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
    """`actual` and `expected` are totals, or counts of a class. `se` is of their difference."""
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
    values, losses, inside = _of_rows(fitted, observed, which, level)
    actual, found = np.bincount(codes, weight * values), list[Floats]()
    for own in sums(fitted, observed.inputs, codes, which, weight):
        seen = actual[sum(part.shape[1] for part in found) :][: len(own.mean), None]
        rarity = np.minimum((own.simulated <= seen).mean(1), (own.simulated >= seen).mean(1))
        found.append(np.array([own.mean, own.sd, rarity]))
    (expected, sd, rarity), limit = np.hstack(found), _OF_TOTALS / 2 / len(rows) / among
    # The simulation allows for a skewed total, and the normal for a chance too small to simulate.
    off = (rarity <= limit) & (np.abs(actual - expected) > stats.norm.isf(limit) * sd)

    def mean(cells: Floats) -> tuple[Any, Any]:
        shares = weight / np.bincount(codes, weight)[codes]
        means = np.bincount(codes, shares * cells)
        return means, np.sqrt(np.bincount(codes, (shares * (cells - means[codes])) ** 2 / repeats))

    table = {"rows": rows, "actual": actual, "expected": expected, "se": sd}
    loss, error = mean(losses)
    if inside is None:
        table |= {"log_loss": loss, "log_loss_se": error, "coverage": None}
    else:
        told = np.bincount(codes, weight) ** 2 / np.bincount(codes, weight**2 / repeats)
        table |= {"rmse": loss**0.5, "rmse_se": error / np.maximum(2 * loss**0.5, 1e-300)}
        table |= {"coverage": mean(inside)[0], "coverage_se": (level * (1 - level) / told) ** 0.5}
        hits = np.ceil(table["coverage"] * told)
        chance = stats.binom.cdf(hits, np.ceil(told), max(0, level - _SLACK))
        off |= chance < _OF_COVERAGES / len(rows) / among
    names = [", ".join(map(_label, own if isinstance(own, tuple) else [own])) for own in index]
    return list(pd.DataFrame({"segment": names, **table, "off": off}).to_dict("records"))


def sentence(segments: list[dict[str, Any]]) -> str:
    if off := dict.fromkeys(own["segment"] for own in segments if own["off"]):
        return f"The model is off by more than chance in {checks.listing(off)}."
    return "No segment is off by more than chance."


def _of_rows(
    fitted: Fitted, observed: Observed, which: int, level: float
) -> tuple[Floats, Floats, Floats | None]:
    """Each one's outcome and loss, and whether its interval holds it."""
    found = predictive(fitted.posterior, fitted.targets, observed.inputs)
    if fitted.targets.classes is not None:
        is_true = range(len(fitted.targets.classes)) == observed.y.T
        chances = np.sum(found.probabilities * is_true, 1)
        return 1.0 * (observed.y[0] == which), -np.log(np.maximum(chances, LEAST_PROBABILITY)), None
    values, means = completed(found, observed)[which], found.mean.reshape(len(found), -1)[:, which]
    return values, (values - means) ** 2, covered(fitted, found, observed, level)[:, which]


def _label(value: Any) -> str:
    return "(none)" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
