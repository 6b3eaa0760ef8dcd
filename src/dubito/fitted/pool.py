"""The equal mixture of the draws' distributions: its moments, quantiles and scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp, ndtri

from dubito.common.arrays import Floats
from dubito.common.caching import cached
from dubito.model.distributions.base import Numeric
from dubito.model.distributions.clipped import Clipped
from dubito.model.distributions.fused_normals import FusedNormals, fused
from dubito.model.distributions.passing import Passing
from dubito.model.distributions.rounded import Rounded
from dubito.model.distributions.softened import Softened

_MOST_ITERATIONS = 1000
_MOST_TERMS = 600
_TOLERANCE = 1e-4  # on the CDF, relative to the tail; Newton's last step then squares it
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True)
class Pool:
    """Arguments and results have shape (targets, rows)."""

    each: Numeric

    @staticmethod
    def of(each: Numeric) -> "Pool":
        return (CountPool if each.support.whole else Pool)(each)

    @cached
    def _bare(self) -> Numeric:
        """It serves moments, quantiles and the CRPS, in which no floor or censoring has a part."""
        each = self.each
        while isinstance(each, Passing):
            each = each.inner
        return fused(each)

    @cached
    def _source(self) -> "Pool | None":
        """That of which this is a clipped or rounded copy."""
        is_copy = isinstance(each := self._bare, Clipped | Rounded | Softened)
        return Pool.of(each.inner) if is_copy else None  # type: ignore[attr-defined]

    @property
    def solves_by_moments(self) -> bool:
        """Whether finding a quantile leaves them known."""
        return self._source is None

    @property
    def mean(self) -> Floats:
        each, source = self._bare, self._source
        if isinstance(each, Softened) and source:
            return np.asarray(each.blend(source.mean, Pool(each.clipped)._mean_from(source)))
        return self._mean_from(source)

    def _mean_from(self, source: "Pool | None") -> Floats:
        each = self._bare
        if not (isinstance(each, Clipped) and source and isinstance(each.inner, FusedNormals)):
            return np.asarray(each.mean().mean(axis=0))
        # The shortfall's mean over the draws suffices, which spares each draw's own moments.
        center = mean = source.mean
        if each.high is not None:
            gap, short = each.high - center, each.inner.pooled("shortfall", each.high)[0]
            # Far above all of the mass, the two differ by rounding alone.
            mean = center + np.where(np.abs(gap - short) > 1e-13 * gap, gap - short, 0)
        if each.low is not None:
            mean = mean + each.inner.pooled("shortfall", each.low)[0]
        return np.asarray(np.clip(mean, *each.support[:2]))

    @cached
    def moments(self) -> Floats:
        """The mean, and the variance's two parts: between draws (model) and within (noise)."""
        each, means = self._bare, self._bare.mean()
        if isinstance(each, FusedNormals) and each.concentric:
            noise = each.pooled("variance", 0.0)[0]
        else:
            noise = np.broadcast_to(each.variance(), means.shape).mean(axis=0)
        gaps = means - (mean := means.mean(axis=0))
        return np.stack([mean, np.einsum("d...,d...->...", gaps, gaps) / len(gaps), noise])

    @property
    def sd(self) -> Floats:
        return np.asarray(np.sqrt(self.moments[1] + self.moments[2]))

    def cdf(self, y: Floats) -> Floats:
        return np.asarray(self.each.cdf(y).mean(axis=0))

    def cdf_limits(self, y: Floats) -> Floats:
        return np.stack([limit.mean(axis=0) for limit in self.each.cdf_limits(y)])

    def log_density(self, y: Floats) -> Floats:
        logs = self.each.log_density(y)
        return np.asarray(logsumexp(logs, axis=0) - np.log(len(logs)))

    def _single_cdf(self, y: Floats) -> Floats:
        """The CDF to the precision of float32, where that is faster."""
        if isinstance(self._bare, FusedNormals):
            return np.asarray(self._bare.pooled("cdf", y)[0])
        if self._source is None:
            return np.asarray(self._bare.cdf(y).mean(axis=0))
        if isinstance(self._bare, Softened):
            return np.asarray(self._bare.kept(y, self._source._single_cdf(y)))
        low, high, whole, _ = self.each.support
        inside = self._source._single_cdf(np.floor(y) + 0.5 if whole else y)
        return np.where(y < low, 0, np.where(y >= high, 1, inside))

    def _near(self, y: Floats) -> Floats:
        """The CDF, the density, and the density's slope where that comes cheap, or else NaN."""
        if isinstance(self._bare, FusedNormals):
            return self._bare.pooled("near", y)
        density = self._bare.density(y).mean(axis=0)
        return np.stack([self._single_cdf(y), density, np.full(y.shape, np.nan)])

    def _bracket(self, q: float) -> tuple[Floats, Floats]:
        """Bounds on a quantile, by Cantelli's inequality."""
        mean, sd = self.moments[0], self.sd
        low = np.maximum(mean - sd * np.sqrt((1 - q) / q), self.each.support.low)
        return low, np.minimum(mean + sd * np.sqrt(q / (1 - q)), self.each.support.high)

    def _guess(self, q: float, low: Floats, high: Floats) -> Floats:
        """A normal's quantile; near a lower end, a log-normal's."""
        mean, end = self.moments[0], self.each.support.low
        guess = mean + self.sd * ndtri(q)
        if np.isfinite(end):
            above = np.maximum(mean - end, 1e-300)
            log_variance = 2 * np.log(np.hypot(above, self.sd) / above)
            guess = end + above * np.exp(log_variance**0.5 * ndtri(q) - log_variance / 2)
        return np.where((low < guess) & (guess < high), guess, (low + high) / 2)

    def quantile(self, q: float) -> Floats:
        """Clipping and rounding keep the order of values, so they carry quantiles along."""
        if self._source is None:
            return self._solve(q)
        (low, high, whole, _), x = self.each.support, self._source.quantile(q)
        if isinstance(each := self._bare, Softened):
            held = np.clip(x, *each.clipped.support[:2])
            if (passes := np.any((held != x) & (each.free > min(q, 1 - q)), axis=0)).any():
                held[:, passes] = Pool.of(each.of_rows(passes))._solve(q)
            return np.asarray(held + 0.0)
        return np.asarray(np.clip(np.ceil(x - 0.5) if whole else x, low, high) + 0.0)

    def _solve(self, q: float) -> Floats:
        """Solve CDF = q by steps on the probit scale, inside a shrinking bracket."""
        low, high = self._bracket(q)
        x = self._guess(q, low, high)
        pool, active = self, np.arange(x.shape[-1])
        settled = np.zeros(x.shape, bool)
        for atom in self.each.support.atoms:
            before, after = Pool(self._bare).cdf_limits(np.full((1, 1), atom))
            on_it = (before < q) & (q <= after)
            x, settled = np.where(on_it, atom, x), settled | on_it
        for iteration in range(_MOST_ITERATIONS):
            at = x[:, active]
            cdf, density, slope = pool._near(at)
            below = np.where(cdf < q, at, low[:, active])
            above = np.where(cdf < q, high[:, active], at)
            newton = at - _step(q, cdf, density, slope)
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
                active, pool = active[unsettled], Pool(pool.each.of_rows(unsettled))
        return x

    def crps(self, y: Floats) -> Floats:
        """∫ (F(x) - 1[x ≥ y])² dx, by Gauss-Legendre quadrature.

        The closed form for normal mixtures costs the square of the draws. The substitution
        x = median + s · sinh(t) resolves the peak and the tails alike, and the panels end at the
        jumps.
        """
        lower, upper = self.quantile(0.25), self.quantile(0.75)
        center, s = (lower + upper) / 2, np.where(upper > lower, upper - lower, self.sd)
        reach = np.arcsinh(np.clip(40 * self.sd / s, 10, 1e9))
        jump = np.arcsinh((y - center) / s)
        inside = np.clip(jump, -reach, reach)
        low, high, _, atoms = self.each.support
        kinks = [
            *atoms,
            *(
                end
                for end in (low, high)
                if np.isfinite(end).all() and not np.isin(end, atoms).all()
            ),
        ]
        kinks_at = (np.clip(np.arcsinh((kink - center) / s), -reach, reach) for kink in kinks)
        edges = np.sort(
            [-reach, -np.ones_like(s), inside, np.ones_like(s), reach, *kinks_at], axis=0
        )
        total = s * np.abs(np.sinh(jump) - np.sinh(inside))
        for start, end in pairwise(edges):
            half = (end - start) / 2
            for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
                t = start + half * (1 + node)
                gap = self._single_cdf(center + s * np.sinh(t)) - (t >= inside)
                total = total + weight * half * s * np.cosh(t) * gap**2
        return np.asarray(total)


@dataclass(frozen=True)
class CountPool(Pool):
    """On the whole numbers."""

    def _solve(self, q: float) -> Floats:
        """The least whole number whose CDF reaches q, by Newton's method inside a bracket."""
        low, high = self._bracket(q)
        low, high, x = np.floor(low) - 1, np.ceil(high), np.round(self._guess(q, low, high))
        each, active = self._bare, np.arange(x.shape[-1])
        for iteration in range(_MOST_ITERATIONS):
            before, after = Pool(each).cdf_limits(at := x[:, active])
            above = np.where(before >= q, at - 1, np.where(after >= q, at, high[:, active]))
            below = np.where(after < q, at, np.where(before < q, at - 1, low[:, active]))
            below = np.minimum(below, above - 1)
            low[:, active], high[:, active] = below, above
            with np.errstate(all="ignore"):
                newton = at + np.ceil((ndtri(q) - ndtri(after)) / (ndtri(after) - ndtri(before)))
            inside = (below < newton) & (newton <= above) & (newton != at) & (iteration % 4 != 3)
            x[:, active] = np.where(inside, newton, np.ceil((below + above) / 2))
            unsettled = np.asarray(np.any((above - below > 1) & (x[:, active] != at), axis=0))
            if not unsettled.any():
                break
            active, each = active[unsettled], each.of_rows(unsettled)
        return high + 0.0

    def crps(self, y: Floats) -> Floats:
        """Summed count by count where there are few; a wide distribution is nearly continuous."""
        (low, high, _, _), reach = self.each.support, 15 * self.sd + 10
        first = np.full(y.shape, low) if np.isfinite(low) else np.floor(self.moments[0] - reach)
        terms = np.max(np.minimum(self.moments[0] + reach, high + 1) - first, axis=0)
        few, scores = terms < _MOST_TERMS, np.empty(y.shape)
        if not few.all():
            scores[:, ~few] = Pool.crps(CountPool(self.each.of_rows(~few)), y[:, ~few])
        if few.any():
            masses = self.each.of_rows(few).masses(first[:, few])
            scores[:, few] = _summed_crps(masses, (y - first)[:, few], int(terms[few].max()))
        return scores


def _step(q: float, cdf: Floats, density: Floats, slope: Floats) -> Floats:
    """Halley's, where the slope is known and changes the step mildly; otherwise Newton's."""
    with np.errstate(all="ignore"):
        z = ndtri(cdf)
        rise = density * np.sqrt(2 * np.pi) * np.exp(0.5 * z**2)
        newton = (z - ndtri(q)) / rise
        bend = newton * (slope / density + z * rise) / 2
        return np.where(np.abs(bend) < 0.5, newton / (1 - bend), newton)


def _summed_crps(masses: Iterator[Floats], y: Floats, terms: int) -> Floats:
    """With the masses, and y, counted from 0."""
    cdf, total = np.zeros(y.shape), np.maximum(y - terms, 0) + np.maximum(-y, 0)
    for value, mass in zip(range(terms), masses, strict=False):
        cdf += mass.mean(axis=0)
        below = np.clip(y - value, 0, 1)  # how much of [value, value + 1) lies below y
        total += below * cdf**2 + (1 - below) * (1 - cdf) ** 2
    return total


def share_below(before: Floats, after: Floats, level: Floats | float) -> Floats:
    """The chance that a randomised PIT, uniform between the CDF's limits, is below the level."""
    return np.clip((level - before) / np.maximum(after - before, 1e-300), 0, 1)


def share_inside(limits: Floats, level: float) -> Floats:
    """The same for a central interval. A row on a point mass may count in part."""
    before, after = limits
    return share_below(before, after, (1 + level) / 2) - share_below(before, after, (1 - level) / 2)
