"""The equal mixture of the draws' distributions: its moments, quantiles and scores."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, ndtri

from dubito.common.arrays import Floats
from dubito.model.distributions.base import Numeric

_MOST_ITERATIONS = 1000
_MOST_TERMS = 600
_TOLERANCE = 1e-4  # on the CDF, relative to the tail; Newton's last step then squares it
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True)
class Pool:
    """Arguments and results have shape (targets, rows)."""

    each: Numeric

    @cached_property
    def moments(self) -> Floats:
        """The mean, and the variance's two parts: between draws (model) and within (noise)."""
        means = self.each.mean()
        noise = np.broadcast_to(self.each.variance(), means.shape)
        return np.stack([means.mean(axis=0), means.var(axis=0), noise.mean(axis=0)])

    @property
    def sd(self) -> Floats:
        return np.asarray(np.sqrt(self.moments[1] + self.moments[2]))

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(self.each.cdf(y).mean(axis=0))

    def log_density(self, y: Floats) -> Floats:
        logs = self.each.log_density(y)
        return np.asarray(logsumexp(logs, axis=0) - np.log(len(logs)))

    def _bracket(self, q: float) -> tuple[Floats, Floats]:
        """Bounds on a quantile, by Cantelli's inequality."""
        mean, sd = self.moments[0], self.sd
        low = np.maximum(mean - sd * np.sqrt((1 - q) / q), self.each.support.low)
        return low, mean + sd * np.sqrt(q / (1 - q))

    def quantile(self, q: float) -> Floats:
        """Solve CDF = q by Newton's method on the probit scale, inside a shrinking bracket."""
        low, high = self._bracket(q)
        x = np.clip(self.moments[0] + self.sd * ndtri(q), low, high)
        each = self.each
        active = np.arange(x.shape[-1])
        settled = np.zeros(x.shape, bool)
        for iteration in range(_MOST_ITERATIONS):
            at = x[:, active]
            cdf, density = each.cdf(at).mean(axis=0), each.density(at).mean(axis=0)
            below = np.where(cdf < q, at, low[:, active])
            above = np.where(cdf < q, high[:, active], at)
            with np.errstate(all="ignore"):
                z = ndtri(cdf)
                newton = at - (z - ndtri(q)) * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi) / density
            close = np.abs(cdf - q) < _TOLERANCE * min(q, 1 - q)
            inside = (below < newton) & (newton < above) & (close | (iteration % 6 != 5))
            moved = np.where(inside, newton, np.where(close, at, (below + above) / 2))
            x[:, active] = np.where(settled[:, active], at, moved)
            low[:, active], high[:, active] = below, above
            settled[:, active] |= close | (moved == at)
            unsettled = np.asarray(~settled[:, active].all(axis=0))
            if not unsettled.any():
                break
            if unsettled.mean() < 0.5:
                active, each = active[unsettled], each.of_rows(unsettled)
        return x

    def crps(self, y: Floats) -> Floats:
        """∫ (F(x) - 1[x ≥ y])² dx, by Gauss-Legendre quadrature.

        The closed form for normal mixtures costs the square of the draws. The substitution
        x = median + s · sinh(t) resolves the peak and the tails alike, and the panels end at the
        jump.
        """
        lower, upper = self.quantile(0.25), self.quantile(0.75)
        center, s = (lower + upper) / 2, np.where(upper > lower, upper - lower, self.sd)
        reach = np.arcsinh(np.clip(40 * self.sd / s, 10, 1e9))
        jump = np.arcsinh((y - center) / s)
        inside = np.clip(jump, -reach, reach)
        edges = np.sort([-reach, -np.ones_like(s), inside, np.ones_like(s), reach], axis=0)
        total = s * np.abs(np.sinh(jump) - np.sinh(inside))
        for start, end in pairwise(edges):
            half = (end - start) / 2
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
                t = start + half * (1 + node)
                gap = self.cdf(center + s * np.sinh(t)) - (t >= inside)
                total = total + weight * half * s * np.cosh(t) * gap**2
        return np.asarray(total)


@dataclass(frozen=True)
class CountPool(Pool):
    """On the whole numbers."""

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
