"""The pool of distributions on the whole numbers."""

from dataclasses import dataclass

import numpy as np

from dubito.common.arrays import Floats
from dubito.fitted.pool import Pool
from dubito.model.distributions.base import Numeric

_MOST_TERMS = 600


@dataclass(frozen=True)
class CountPool(Pool):
    def quantile(self, q: float) -> Floats:
        """The least count whose CDF reaches q, by bisection."""
        low, high = self._bracket(q)
        low, high = np.floor(low) - 1, np.ceil(high)
        while True:
            middle = np.floor((low + high) / 2)
            open_ended = (low < middle) & (middle < high)
            if not open_ended.any():
                return high
            reached = self.cdf(middle) >= q
            low = np.where(open_ended & ~reached, middle, low)
            high = np.where(open_ended & reached, middle, high)

    def crps(self, y: Floats) -> Floats:
        """Summed count by count where there are few; a wide distribution is nearly continuous."""
        reach = np.max(self.moments[0] + 15 * self.sd + 10, axis=0)
        few = reach < _MOST_TERMS
        scores = np.empty(y.shape)
        if not few.all():
            scores[:, ~few] = Pool.crps(CountPool(self.each.of_rows(~few)), y[:, ~few])
        if few.any():
            scores[:, few] = _summed_crps(self.each.of_rows(few), y[:, few], int(reach[few].max()))
        return scores


def _summed_crps(each: Numeric, y: Floats, terms: int) -> Floats:
    cdf, total = np.zeros(y.shape), np.maximum(y - terms, 0) + np.maximum(-y, 0)
    for count in range(terms):
        cdf += each.density(np.full((1, 1), count)).mean(axis=0)
        below = np.clip(y - count, 0, 1)  # how much of [count, count + 1) lies below y
        total += below * cdf**2 + (1 - below) * (1 - cdf) ** 2
    return total
