"""A model set against a table: what the figures and the report are drawn from."""

from functools import cached_property
from typing import Any

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.core.fitted.fitted import Fitted, completed, predictive
from dubito.core.fitted.scoring import share_inside
from dubito.judging.held_out import caveats, held_out

_MOST_ROWS = 5000
_SURPRISES = 10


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
        return self.fitted.interval(self._distribution, self.level).reshape(*self.y.T.shape, 2).T

    @property
    def fitted_mean(self) -> Floats:
        return self._distribution.mean.reshape(self.y.T.shape).T

    def ends(self, target: int) -> tuple[Floats, Floats, Floats]:
        """The closed ends and the weights of the rows that have that target."""
        low, high, weight = (
            own[target, self.weight[target] > 0] for own in (*self.bounds.ends, self.weight)
        )
        return low, high, weight

    def coverage(self, target: int) -> float:
        if self.fitted.conformal_scores is None:
            return float(self.covered(target, self.level))
        y = completed(self._distribution, self._observed)[target]
        inside = (self.interval[0, target] <= y) & (y <= self.interval[1, target])
        return float(inside[~np.isnan(y)].mean())

    def covered(self, target: int, level: float) -> Any:
        """The share of the rows inside the model's own intervals, by the randomised PIT."""
        limits = self.held_out.limits[:, target, ~np.isnan(self.y[target])]
        return np.average(share_inside(limits, level), weights=self.ends(target)[2])

    def surprising(self, target: int) -> Ints:
        """The rows farthest into their predictive tails, or with the least probable classes."""
        if self.classes:
            return np.argsort(self.held_out.log_density)[:_SURPRISES]
        known = np.flatnonzero(~np.isnan(self.y[target]))
        before, after = self.held_out.limits[:, target]
        order = np.lexsort((self.held_out.log_density[known], np.minimum(after, 1 - before)[known]))
        return known[order[:_SURPRISES]]
