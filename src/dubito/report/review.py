"""A model set against a table: what the figures and the report are drawn from."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.core.fitted.fitted import Fitted, completed, predictive
from dubito.core.fitted.scoring import share_inside
from dubito.judging.held_out import caveats, held_out

_MOST_ROWS = 5000
_SURPRISES = 10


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
        rows = np.sort(np.random.default_rng(0).permutation(len(whole.positions))[:_MOST_ROWS])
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
