"""The equal mixture of the draws' distributions: its moments, quantiles, CRPS and coverage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from dubito.common.array_api import anywhere, repeat
from dubito.common.arrays import Floats, Mask
from dubito.common.caching import cached
from dubito.model.distributions.base import Numeric
from dubito.model.distributions.censored import Delegating
from dubito.model.distributions.fused_normals import FusedNormals, fused
from dubito.model.likelihoods.clipped import ClippedDistribution, SoftClipped
from dubito.model.likelihoods.rounded import RoundedDistribution

_MOST_ITERATIONS = 1000
_TOLERANCE = 1e-4  # on the CDF, relative to the tail; Newton's last step then squares it
_MOST_CRPS_TERMS = 600
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True)
class PredictiveMixture:
    """Arguments and results have shape (targets, rows)."""

    each: Numeric
    fused: bool = False  # whether sums over normals may take the fused code
    coverages: Floats | None = None  # a recalibration, which `cdf` and `cdf_limits` apply

    def of_rows(self, rows: Any) -> "PredictiveMixture":
        return self if isinstance(rows, slice) else replace(self, each=self.each.of_rows(rows))

    @cached
    def _bare(self) -> Numeric:
        """It serves moments, quantiles and the CRPS, in which no floor or censoring has a part."""
        each = self.each
        while isinstance(each, Delegating):
            each = each.inner
        return fused(each) if self.fused else each

    @cached
    def _source(self) -> "PredictiveMixture | None":
        """That of which this is a clipped or rounded copy."""
        is_copy = isinstance(
            each := self._bare, ClippedDistribution | RoundedDistribution | SoftClipped
        )
        return PredictiveMixture(each.inner) if is_copy else None  # type: ignore[attr-defined]

    @property
    def solves_by_moments(self) -> bool:
        """Whether finding a quantile leaves them known."""
        return self._source is None

    @property
    def mean(self) -> Floats:
        each, source = self._bare, self._source
        if isinstance(each, SoftClipped) and source:
            return each.blend(source.mean, PredictiveMixture(each.clipped)._mean_from(source))
        return self._mean_from(source)

    def _mean_from(self, source: "PredictiveMixture | None") -> Floats:
        each = self._bare
        if not (isinstance(each, ClippedDistribution) and source):
            return each.mean().mean(axis=0)
        # The shortfall's mean over the draws suffices, which spares each draw's own moments.
        center = mean = source.mean
        if each.high is not None:
            gap, short = each.high - center, source._shortfall(each.high)
            # Far above all of the mass, the two differ by rounding alone.
            mean = center + np.where(np.abs(gap - short) > 1e-13 * gap, gap - short, 0)
        if each.low is not None:
            mean = mean + source._shortfall(each.low)
        return np.clip(mean, *each.support[:2])

    def _shortfall(self, y: Floats) -> Floats:
        if isinstance(self._bare, FusedNormals):
            return self._bare.pooled("shortfall", y)[0]
        return self._bare.shortfall(y)[0].mean(axis=0)

    @cached
    def moments(self) -> Floats:
        """The mean, and the variance's two parts: between draws (model) and within (noise)."""
        each, means = self._bare, self._bare.mean()
        if isinstance(each, FusedNormals) and each.concentric:
            noise = each.pooled("variance", 0.0)[0]
        else:
            noise = (each.variance() + 0 * means).sum(axis=0) / len(means)
        gaps = means - (mean := means.sum(axis=0) / len(means))
        return np.concatenate(
            [mean[None], (gaps * gaps).sum(axis=0)[None] / len(means), noise[None]]
        )

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.moments[1] + self.moments[2])

    def cdf(self, y: Floats) -> Floats:
        return recalibrated(self.each.cdf(y).mean(axis=0), self.coverages)

    def cdf_limits(self, y: Floats) -> Floats:
        limits = np.stack([limit.mean(axis=0) for limit in self.each.cdf_limits(y)])
        return recalibrated(limits, self.coverages)

    def log_density(self, y: Floats) -> Floats:
        logs = self.each.log_density(y)
        return logsumexp(logs, axis=0) - np.log(len(logs))

    def rough_cdf(self, y: Floats) -> Floats:
        """The CDF to the precision of float32, where that is faster."""
        if isinstance(self._bare, FusedNormals):
            return self._bare.pooled("cdf", y)[0]
        if self._source is None:
            return self._bare.cdf(y).mean(axis=0)
        if isinstance(self._bare, SoftClipped):
            return self._bare.kept(y, self._source.rough_cdf(y))
        low, high, whole, _ = self.each.support
        inside = self._source.rough_cdf(np.floor(y) + 0.5 if whole else y)
        return np.where(y < low, 0, np.where(y >= high, 1, inside))

    def whole_cdfs(self, first: Floats) -> Iterator[Floats]:
        """The CDF at each whole number from `first` on, which lies below all of the mass."""
        pool = self
        while pool._source and pool.each.support.whole:
            pool = pool._source
        if not pool.each.support.whole:  # it is a rounded one, whose CDF is cheaper than its masses
            return (self.rough_cdf(first + step) for step in count())
        return accumulate(mass.mean(axis=0) for mass in self.each.masses(first))

    def _near(self, y: Floats) -> Any:
        if isinstance(self._bare, FusedNormals):
            return self._bare.pooled("near", y)
        found = self._bare.near(y)
        return [own.sum(axis=0) / len(own) for own in found]

    def quantile(self, q: Floats | float) -> Floats:
        """Clipping and rounding keep the order of values, so they carry quantiles along.

        With one target, `q` may have several levels in the targets' place.
        """
        if self._source is None:
            return self._solve(q)
        (low, high, whole, _), x = self.each.support, self._source.quantile(q)
        if not isinstance(each := self._bare, SoftClipped):
            return np.clip(np.ceil(x - 0.5) if whole else x, low, high) + 0.0
        held = np.clip(x, *each.clipped.support[:2]) + 0.0
        passes = (held != x) & (each.free > np.minimum(q, 1 - q))
        return np.where(passes, self._solve(q, ~passes), held) if anywhere(passes) else held

    def _solve(self, q: Floats | float, settled: Any = False) -> Floats:
        """The least value whose CDF reaches q: steps on the probit scale, within a bracket."""
        (least, most, whole, atoms), mean = self.each.support, self.moments[0]
        q, sd = q + np.zeros(mean.shape), self.sd
        odds, tolerance = np.sqrt(q / (1 - q)), _TOLERANCE * np.minimum(q, 1 - q)
        low = np.maximum(mean - sd / odds, least)  # by Cantelli's inequality
        x, high = _guess(q, mean, sd, least), np.minimum(mean + sd * odds, most)
        x = np.where((low < x) & (x < high), x, (low + high) / 2)
        if whole:  # both ends are then ruled out
            x, low, high = np.round(x), np.floor(low) - 1, np.ceil(high) + 1
        for atom in atoms:
            before, after = PredictiveMixture(self._bare).cdf_limits(np.full((1, 1), atom))
            on_it = (before < q) & (q <= after)
            x, settled = np.where(on_it, atom, x), settled | on_it

        def step(turn: Any, rows: Any, settled: Mask, x: Floats, low: Floats, high: Floats) -> Any:
            aim, (cdf, density, *slope) = q[..., rows], self.of_rows(rows)._near(x)
            low, high = np.where(short := cdf < aim, x, low), np.where(short, high, x)
            newton, middle = x - _step(aim, cdf, density, *slope), (low + high) / 2
            close = np.abs(cdf - aim) < tolerance[..., rows]
            if whole:
                close, middle = (cdf - density < aim) & (aim <= cdf), np.ceil(middle)
                newton = np.where(close, x, np.clip(np.ceil(newton), low + 1, high - 1))
            inside = (low < newton) & (newton < high) & (close | (turn % 6 != 5))
            moved = np.where(inside, newton, np.where(close, x, middle))
            return settled | close | (moved == x), np.where(settled, x, moved), low, high

        return repeat(settled | (x != x), step, (x, low, high), _MOST_ITERATIONS)[0] + 0.0


def _guess(q: Floats, mean: Floats, sd: Floats, end: float) -> Floats:
    """A normal's quantile; near a lower end, a log-normal's."""
    if not np.isfinite(end):
        return mean + sd * ndtri(q)
    above = np.maximum(mean - end, 1e-300)
    log_variance = 2 * np.log(np.hypot(above, sd) / above)
    return end + above * np.exp(log_variance**0.5 * ndtri(q) - log_variance / 2)


def _step(q: Floats, cdf: Floats, density: Floats, slope: Floats | None = None) -> Floats:
    """Halley's, where the slope is known and changes the step mildly; otherwise Newton's."""
    with np.errstate(all="ignore"):
        z = ndtri(cdf)
        rise = density * (2 * np.pi) ** 0.5 * np.exp(0.5 * z**2)
        newton = (z - ndtri(q)) / rise
        if slope is None:
            return newton
        bend = newton * (slope / density + z * rise) / 2
        return np.where(np.abs(bend) < 0.5, newton / (1 - bend), newton)


def recalibrated(cdf: Floats, coverages: Floats | None) -> Floats:
    """A map from the levels of a posterior's central intervals to the shares that they really
    cover.

    Where the noise is next to nothing, the draws' mean is nearer to the truth than their spread
    says, and central intervals cover too much. No change of the noise mends that, so the CDF is
    passed through the map that held-out rows show (Kuleshov, Fenner and Ermon, 2018).

    `cdf` is (..., targets, rows), and `coverages` (targets, levels), evenly from 0 to 1.
    """
    if coverages is None:
        return cdf
    levels, central = np.linspace(0, 1, coverages.shape[1]), 2 * cdf - 1
    each = [np.interp(abs(central[..., k, :]), levels, own) for k, own in enumerate(coverages)]
    return (1 + np.sign(central) * np.stack(each, axis=-2)) / 2


def nominal(q: float, coverages: Floats | None) -> Floats:
    """(targets, 1): the level of the posterior's own CDF that is recalibrated to q."""
    if coverages is None:
        return np.full((1, 1), q)
    levels = np.linspace(0, 1, coverages.shape[1])
    each = np.array([[np.interp(abs(2 * q - 1), own, levels)] for own in coverages])
    return (1 + np.sign(2 * q - 1) * each) / 2


def crps(pool: PredictiveMixture, y: Floats) -> Floats:
    return (_of_counts if pool.each.support.whole else _by_quadrature)(pool, y)


def _by_quadrature(pool: PredictiveMixture, y: Floats) -> Floats:
    """∫ (F(x) - 1[x ≥ y])² dx, by Gauss-Legendre quadrature.

    The closed form for normal mixtures costs the square of the draws. The substitution
    x = median + s · sinh(t) resolves the peak and the tails alike, and the panels end at the
    jumps.
    """
    lower, upper = pool.quantile(0.25), pool.quantile(0.75)
    center, s = (lower + upper) / 2, np.where(upper > lower, upper - lower, pool.sd)
    reach = np.arcsinh(np.clip(40 * pool.sd / s, 10, 1e9))
    jump = np.arcsinh((y - center) / s)
    inside = np.clip(jump, -reach, reach)
    low, high, _, atoms = pool.each.support
    kinks = [
        *atoms,
        *(end for end in (low, high) if np.isfinite(end).all() and not np.isin(end, atoms).all()),
    ]
    kinks_at = (np.clip(np.arcsinh((kink - center) / s), -reach, reach) for kink in kinks)
    edges = np.sort([-reach, -np.ones_like(s), inside, np.ones_like(s), reach, *kinks_at], axis=0)
    total = s * np.abs(np.sinh(jump) - np.sinh(inside))
    for start, end in pairwise(edges):
        half = (end - start) / 2
        for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
            t = start + half * (1 + node)
            cdf = recalibrated(pool.rough_cdf(center + s * np.sinh(t)), pool.coverages)
            gap = cdf - (t >= inside)
            total = total + weight * half * s * np.cosh(t) * gap**2
    return total


def _of_counts(pool: PredictiveMixture, y: Floats) -> Floats:
    """Summed count by count where there are few; a wide distribution is nearly continuous."""
    (low, high, _, _), reach = pool.each.support, 15 * pool.sd + 10
    first = np.full(y.shape, low) if np.isfinite(low) else np.floor(pool.moments[0] - reach)
    terms = np.max(np.minimum(pool.moments[0] + reach, high + 1) - first, axis=0)
    few, scores = terms < _MOST_CRPS_TERMS, np.empty(y.shape)
    if not few.all():
        scores[:, ~few] = _by_quadrature(pool.of_rows(~few), y[:, ~few])
    if few.any():
        own = pool.of_rows(few).whole_cdfs(first[:, few])
        cdfs = (recalibrated(cdf, pool.coverages) for cdf in own)
        scores[:, few] = _summed_crps(cdfs, (y - first)[:, few], int(terms[few].max()))
    return scores


def _summed_crps(cdfs: Iterator[Floats], y: Floats, terms: int) -> Floats:
    """From the CDF at 0, 1, 2 and so on, with y counted from the same origin."""
    total = np.maximum(y - terms, 0) + np.maximum(-y, 0)
    for value, cdf in zip(range(terms), cdfs, strict=False):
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
