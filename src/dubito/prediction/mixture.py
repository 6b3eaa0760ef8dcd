"""The posterior predictive as a mixture over draws: its moments, quantiles, CRPS and coverage."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from dubito.common.array_api import anywhere, repeat
from dubito.common.arrays import Floats, Mask
from dubito.common.caching import cached
from dubito.model.likelihoods.censored import Delegating
from dubito.model.likelihoods.clipped import ClippedDistribution, SoftClipped
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.likelihoods.rounded import RoundedDistribution
from dubito.prediction.fused_normals import FusedNormals, fused

_MOST_ITERATIONS = 1000
_TOLERANCE = 1e-4  # on the CDF, relative to the tail; Newton's last step then squares it
_MOST_CRPS_TERMS = 600
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(frozen=True)
class PredictiveMixture:
    """The equal-weight mixture of the distributions in `each`, of which every draw gives one.

    Arguments and results have shape (targets, rows).
    """

    each: Numeric
    fused: bool = False  # whether sums over normals may use the compiled kernel
    coverages: Floats | None = None  # a recalibration, which `cdf` and `cdf_limits` apply

    def of_rows(self, rows: Any) -> "PredictiveMixture":
        return self if isinstance(rows, slice) else replace(self, each=self.each.of_rows(rows))

    @cached
    def _plain(self) -> Numeric:
        """The distributions without censoring or a density floor, for moments and quantiles."""
        each = self.each
        while isinstance(each, Delegating):
            each = each.inner
        return fused(each) if self.fused else each

    @cached
    def _latent(self) -> "PredictiveMixture | None":
        """The mixture before clipping or rounding, or None if there is neither."""
        is_copy = isinstance(
            each := self._plain, ClippedDistribution | RoundedDistribution | SoftClipped
        )
        return PredictiveMixture(each.inner) if is_copy else None  # type: ignore[attr-defined]

    @property
    def solves_by_moments(self) -> bool:
        """Whether the search for a quantile computes the moments on its way."""
        return self._latent is None

    @property
    def mean(self) -> Floats:
        each, latent = self._plain, self._latent
        if isinstance(each, SoftClipped) and latent:
            return each.blend(latent.mean, PredictiveMixture(each.clipped)._mean_from(latent))
        return self._mean_from(latent)

    def _mean_from(self, latent: "PredictiveMixture | None") -> Floats:
        each = self._plain
        if not (isinstance(each, ClippedDistribution) and latent):
            return each.mean().mean(axis=0)
        # The shortfall's mean over the draws suffices, which spares each draw's own moments.
        center = mean = latent.mean
        if each.high is not None:
            distance, short = each.high - center, latent._shortfall(each.high)
            # Far above all of the mass, the two differ by rounding alone.
            mean = center + np.where(
                np.abs(distance - short) > 1e-13 * distance, distance - short, 0
            )
        if each.low is not None:
            mean = mean + latent._shortfall(each.low)
        return np.clip(mean, *each.support[:2])

    def _shortfall(self, y: Floats) -> Floats:
        """Return the expected shortfall E[max(y - Y, 0)]."""
        if isinstance(self._plain, FusedNormals):
            return self._plain.pooled("shortfall", y)[0]
        return self._plain.shortfall(y)[0].mean(axis=0)

    @cached
    def moments(self) -> Floats:
        """The mean, the variance between draws (epistemic) and that within them (aleatoric)."""
        each, means = self._plain, self._plain.mean()
        if isinstance(each, FusedNormals) and each.concentric:
            noise = each.pooled("variance", 0.0)[0]
        else:
            noise = (each.variance() + 0 * means).sum(axis=0) / len(means)
        deviations = means - (mean := means.sum(axis=0) / len(means))
        return np.concatenate(
            [mean[None], (deviations * deviations).sum(axis=0)[None] / len(means), noise[None]]
        )

    @property
    def sd(self) -> Floats:
        return np.sqrt(self.moments[1] + self.moments[2])

    def cdf(self, y: Floats) -> Floats:
        return recalibrated(self.each.cdf(y).mean(axis=0), self.coverages)

    def cdf_limits(self, y: Floats) -> Floats:
        """Return P(Y < y) and P(Y ≤ y), which differ at a point mass."""
        limits = np.stack([limit.mean(axis=0) for limit in self.each.cdf_limits(y)])
        return recalibrated(limits, self.coverages)

    def log_density(self, y: Floats) -> Floats:
        logs = self.each.log_density(y)
        return logsumexp(logs, axis=0) - np.log(len(logs))

    def rough_cdf(self, y: Floats) -> Floats:
        """Return the CDF, to the precision of float32 where that is faster."""
        if isinstance(self._plain, FusedNormals):
            return self._plain.pooled("cdf", y)[0]
        if self._latent is None:
            return self._plain.cdf(y).mean(axis=0)
        if isinstance(self._plain, SoftClipped):
            return self._plain.kept(y, self._latent.rough_cdf(y))
        low, high, whole, _ = self.each.support
        inside = self._latent.rough_cdf(np.floor(y) + 0.5 if whole else y)
        return np.where(y < low, 0, np.where(y >= high, 1, inside))

    def whole_cdfs(self, first: Floats) -> Iterator[Floats]:
        """Yield the CDF at each integer from `first` on. No mass may lie below `first`."""
        mixture = self
        while mixture._latent and mixture.each.support.whole:
            mixture = mixture._latent
        if not mixture.each.support.whole:  # a rounded variable's CDF is cheaper than its masses
            return (self.rough_cdf(first + step) for step in count())
        return accumulate(mass.mean(axis=0) for mass in self.each.masses(first))

    def _near(self, y: Floats) -> Any:
        """Return the CDF and the density at y, and the density's slope where it is known."""
        if isinstance(self._plain, FusedNormals):
            return self._plain.pooled("near", y)
        by_draw = self._plain.near(y)
        return [part.sum(axis=0) / len(part) for part in by_draw]

    def quantile(self, q: Floats | float) -> Floats:
        """Return the q quantile. Clipping and rounding are monotone, so they map latent quantiles.

        With one target, `q` may have several levels in the targets' place.
        """
        if self._latent is None:
            return self._solve(q)
        (low, high, whole, _), x = self.each.support, self._latent.quantile(q)
        if not isinstance(each := self._plain, SoftClipped):
            return np.clip(np.ceil(x - 0.5) if whole else x, low, high) + 0.0
        clipped = np.clip(x, *each.clipped.support[:2]) + 0.0
        passes = (clipped != x) & (each.free > np.minimum(q, 1 - q))
        return np.where(passes, self._solve(q, ~passes), clipped) if anywhere(passes) else clipped

    def _solve(self, q: Floats | float, settled: Any = False) -> Floats:
        """Return the least value whose CDF reaches q, by bracketed steps on the probit scale."""
        (least, most, whole, atoms), mean = self.each.support, self.moments[0]
        q, sd = q + np.zeros(mean.shape), self.sd
        odds, tolerance = np.sqrt(q / (1 - q)), _TOLERANCE * np.minimum(q, 1 - q)
        low = np.maximum(mean - sd / odds, least)  # by Cantelli's inequality
        x, high = _initial_quantile(q, mean, sd, least), np.minimum(mean + sd * odds, most)
        x = np.where((low < x) & (x < high), x, (low + high) / 2)
        if whole:  # both ends are then ruled out
            x, low, high = np.round(x), np.floor(low) - 1, np.ceil(high) + 1
        for atom in atoms:
            before, after = PredictiveMixture(self._plain).cdf_limits(np.full((1, 1), atom))
            on_it = (before < q) & (q <= after)
            x, settled = np.where(on_it, atom, x), settled | on_it

        def step(
            iteration: Any, rows: Any, settled: Mask, x: Floats, low: Floats, high: Floats
        ) -> Any:
            level, (cdf, density, *slope) = q[..., rows], self.of_rows(rows)._near(x)
            low, high = np.where(short := cdf < level, x, low), np.where(short, high, x)
            newton, middle = x - _root_step(level, cdf, density, *slope), (low + high) / 2
            close = np.abs(cdf - level) < tolerance[..., rows]
            if whole:
                close, middle = (cdf - density < level) & (level <= cdf), np.ceil(middle)
                newton = np.where(close, x, np.clip(np.ceil(newton), low + 1, high - 1))
            inside = (low < newton) & (newton < high) & (close | (iteration % 6 != 5))
            moved = np.where(inside, newton, np.where(close, x, middle))
            return settled | close | (moved == x), np.where(settled, x, moved), low, high

        return repeat(settled | (x != x), step, (x, low, high), _MOST_ITERATIONS)[0] + 0.0


def _initial_quantile(q: Floats, mean: Floats, sd: Floats, end: float) -> Floats:
    """Return the quantile of a normal with these moments, or of a log-normal above a bound."""
    if not np.isfinite(end):
        return mean + sd * ndtri(q)
    above = np.maximum(mean - end, 1e-300)
    log_variance = 2 * np.log(np.hypot(above, sd) / above)
    return end + above * np.exp(log_variance**0.5 * ndtri(q) - log_variance / 2)


def _root_step(q: Floats, cdf: Floats, density: Floats, slope: Floats | None = None) -> Floats:
    """Return Halley's step where the slope is known and changes it mildly, and else Newton's."""
    with np.errstate(all="ignore"):
        z = ndtri(cdf)
        rise = density * (2 * np.pi) ** 0.5 * np.exp(0.5 * z**2)
        newton = (z - ndtri(q)) / rise
        if slope is None:
            return newton
        correction = newton * (slope / density + z * rise) / 2
        return np.where(np.abs(correction) < 0.5, newton / (1 - correction), newton)


def recalibrated(cdf: Floats, coverages: Floats | None) -> Floats:
    """Map a CDF from the nominal levels of central intervals to their held-out coverage.

    Where the noise is negligible, the posterior mean is nearer to the truth than the draws' spread
    says, and central intervals cover too much. No change of the noise mends that, so the CDF is
    recalibrated on held-out rows (Kuleshov, Fenner and Ermon, 2018).

    `cdf` is (..., targets, rows). `coverages` is (targets, levels), at even levels from 0 to 1.
    """
    if coverages is None:
        return cdf
    levels, central = np.linspace(0, 1, coverages.shape[1]), 2 * cdf - 1
    each = [
        np.interp(abs(central[..., k, :]), levels, actual) for k, actual in enumerate(coverages)
    ]
    return (1 + np.sign(central) * np.stack(each, axis=-2)) / 2


def nominal(q: float, coverages: Floats | None) -> Floats:
    """Return the level that `recalibrated` maps to q, with shape (targets, 1)."""
    if coverages is None:
        return np.full((1, 1), q)
    levels = np.linspace(0, 1, coverages.shape[1])
    each = np.array([[np.interp(abs(2 * q - 1), actual, levels)] for actual in coverages])
    return (1 + np.sign(2 * q - 1) * each) / 2


def crps(mixture: PredictiveMixture, y: Floats) -> Floats:
    """Return the continuous ranked probability score of each observation."""
    return (_count_crps if mixture.each.support.whole else _quadrature_crps)(mixture, y)


def _quadrature_crps(mixture: PredictiveMixture, y: Floats) -> Floats:
    """Return ∫ (F(x) - 1[x ≥ y])² dx, by Gauss-Legendre quadrature.

    The closed form for normal mixtures costs the square of the draws. The substitution x = median +
    s · sinh(t) resolves the peak and the tails alike, and the panels end at the jumps.
    """
    lower, upper = mixture.quantile(0.25), mixture.quantile(0.75)
    center, s = (lower + upper) / 2, np.where(upper > lower, upper - lower, mixture.sd)
    reach = np.arcsinh(np.clip(40 * mixture.sd / s, 10, 1e9))
    jump = np.arcsinh((y - center) / s)
    inside = np.clip(jump, -reach, reach)
    low, high, _, atoms = mixture.each.support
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
            cdf = recalibrated(mixture.rough_cdf(center + s * np.sinh(t)), mixture.coverages)
            error = cdf - (t >= inside)
            total = total + weight * half * s * np.cosh(t) * error**2
    return total


def _count_crps(mixture: PredictiveMixture, y: Floats) -> Floats:
    """Return the CRPS of integers: an exact sum where they are few, and otherwise by quadrature."""
    (low, high, _, _), reach = mixture.each.support, 15 * mixture.sd + 10
    first = np.full(y.shape, low) if np.isfinite(low) else np.floor(mixture.moments[0] - reach)
    terms = np.max(np.minimum(mixture.moments[0] + reach, high + 1) - first, axis=0)
    few, scores = terms < _MOST_CRPS_TERMS, np.empty(y.shape)
    if not few.all():
        scores[:, ~few] = _quadrature_crps(mixture.of_rows(~few), y[:, ~few])
    if few.any():
        uncalibrated = mixture.of_rows(few).whole_cdfs(first[:, few])
        cdfs = (recalibrated(cdf, mixture.coverages) for cdf in uncalibrated)
        scores[:, few] = _summed_crps(cdfs, (y - first)[:, few], int(terms[few].max()))
    return scores


def _summed_crps(cdfs: Iterator[Floats], y: Floats, terms: int) -> Floats:
    """Return the CRPS from the CDF at 0, 1, 2 and so on, with y counted from the same origin."""
    total = np.maximum(y - terms, 0) + np.maximum(-y, 0)
    for value, cdf in zip(range(terms), cdfs, strict=False):
        below = np.clip(y - value, 0, 1)  # how much of [value, value + 1) lies below y
        total += below * cdf**2 + (1 - below) * (1 - cdf) ** 2
    return total


def share_below(before: Floats, after: Floats, level: Floats | float) -> Floats:
    """Return P(U < level) for a randomised PIT U, which is uniform between the CDF's limits."""
    return np.clip((level - before) / np.maximum(after - before, 1e-300), 0, 1)


def share_inside(limits: Floats, level: float) -> Floats:
    """Return the probability that the randomised PIT lies in the central interval of that level."""
    before, after = limits
    return share_below(before, after, (1 + level) / 2) - share_below(before, after, (1 - level) / 2)
