"""The posterior predictive distribution of a numeric target on given rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.common.caching import cached
from dubito.model.distributions.base import Numeric, Support
from dubito.prediction.mixture import PredictiveMixture, crps, nominal
from dubito.prediction.posterior import Posterior, RowPredictions

_LEAST_TAIL = 1e-9
_OfPool = Callable[[PredictiveMixture, tuple[slice, slice]], Floats]


class Predictive(RowPredictions):
    """A mixture over the posterior's draws, in the target's units.

    Results have one entry per row. With several targets, an axis of targets follows the row axis.
    Each is computed on demand, a block of rows at a time.
    """

    @property
    def mean(self) -> Floats:
        return self._noted(self._mean.copy(), "mean")

    @property
    def std(self) -> Floats:
        """The standard deviation of a new observation."""
        return np.sqrt(self._moments[1] + self._moments[2])

    @property
    def model_std(self) -> Floats:
        """The part of `std` that more data would remove."""
        return np.sqrt(self._variance_parts[0])

    @property
    def noise_std(self) -> Floats:
        """The part of `std` that more data would leave."""
        return np.sqrt(self._variance_parts[1])

    def quantile(self, q: ArrayLike) -> Floats:
        """Quantiles of the mixture itself. A list of levels adds a last axis."""
        levels = np.asarray(q, float)
        if levels.ndim > 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"q must be a number or a list, strictly between 0 and 1, not {q!r}.")

        free = set()

        def of_pool(pool: PredictiveMixture, _: Any) -> Floats:
            aims = [nominal(own, pool.coverages) for own in levels.flat]
            if len(self._posterior.units.center) == 1:
                found = list(pool.quantile(np.vstack(aims))[:, None])
            else:
                found = list(map(pool.quantile, aims))
            free.add(pool.solves_by_moments)
            return np.stack([*(pool.moments if pool.solves_by_moments else found[:1] * 3), *found])

        both = self._map(of_pool)
        if all(free):
            self.__dict__["_moments"] = both[:3]  # they came free, and are usually wanted next
        self._noted(both[3:].max(axis=0), f"{levels.max() * 100:g}% quantile")
        return both[3:].transpose([*range(1, both.ndim), 0]) if levels.ndim else both[3]

    def cdf(self, y: ArrayLike) -> Floats:
        return self._at(PredictiveMixture.cdf, y)

    def log_density(self, y: ArrayLike) -> Floats:
        return self._at(PredictiveMixture.log_density, y)

    def crps(self, y: ArrayLike) -> Floats:
        """The continuous ranked probability score, in the target's units. Lower is better."""
        return self._at(crps, y)

    def sample(self, size: int = 1, random_state: Any = None) -> Floats:
        """New observations. Each of the `size` sets is one network, and one path in time."""
        checks.whole("size", size)
        rng = np.random.default_rng(random_state)
        draws, seed = rng.integers(self._posterior.size, size=size), int(rng.integers(2**63))

        def of_pool(pool: PredictiveMixture, at: tuple[slice, slice]) -> Floats:
            (targets, rows), correlation = at, self._posterior.correlation
            if correlation is None:
                own = np.random.default_rng([seed, rows.start, targets.start or 0])
                return pool.each.sample(own)
            # A Gaussian copula joins the targets. Each draw is a pool of one.
            shape = size, len(correlation), rows.stop - rows.start
            normals = np.random.default_rng([seed, rows.start]).normal(size=shape)
            scores = np.linalg.cholesky(correlation) @ normals
            levels = np.clip(ndtr(scores[:, targets]), _LEAST_TAIL, 1 - _LEAST_TAIL)
            return PredictiveMixture(pool.each.of_draws(np.arange(size)[None])).quantile(levels)

        inputs = self._posterior.together(self._inputs, draws, seed)
        return self._arranged(
            self._posterior.map_rows(self._by_block(of_pool, self._posterior), inputs, draws)
        )

    def function_draws(self) -> Floats:
        """The regression function E[y | x]. Row k is one network on all rows."""
        return self._map(lambda pool, _: pool.each.mean(), self._posterior, joint=True)

    def _noted(self, values: Floats, what: str) -> Floats:
        if self._last is not None and (beyond := values.reshape(len(self), -1) > self._last).any():
            notes.warn(
                f"The predicted {what} lies beyond all follow-up, which ends at "
                f"{self._last[beyond.any(axis=0)][0]:.6g}, in "
                f"{checks.counted(int(beyond.any(axis=1).sum()), 'row')}. It rests on the assumed "
                "shape of the tail there; chances of earlier values do not.",
                notes.BeyondFollowUp,
            )
        return values

    def _imputed(self, y: ArrayLike) -> Floats:
        """A value for each censored row, drawn given what is known of it."""

        def of_pool(pool: PredictiveMixture, at: Floats) -> Floats:
            before, after = PredictiveMixture(pool.each).cdf_limits(at)
            levels = before + (after - before) * np.random.default_rng(0).random(at.shape)
            return pool.quantile(np.clip(levels, _LEAST_TAIL, 1 - _LEAST_TAIL))

        return self._at(of_pool, y)

    def _function_quantile(self, levels: list[float]) -> Floats:
        quantiles = self._map(
            lambda pool, _: np.quantile(pool.each.mean(), levels, axis=0), self._posterior
        )
        return np.moveaxis(quantiles, 0, -1)

    @cached
    def _mean(self) -> Floats:
        if self._posterior.coreset is None and "_moments" in self.__dict__:
            return self._moments[0]
        return self._map(lambda pool, _: pool.mean, self._posterior.for_means)

    @cached
    def _moments(self) -> Floats:
        return self._map(lambda pool, _: pool.moments)

    @cached
    def _variance_parts(self) -> Floats:
        """Split the variance as all the draws do, since a coreset is too few for the model's."""
        if self._posterior.coreset is None:
            return self._moments[1:]
        parts = self._map(lambda pool, _: pool.moments[1:], self._posterior)
        return np.asarray(parts * self.std**2 / np.maximum(parts.sum(axis=0), 1e-300))

    def _cdf_limits(self, y: ArrayLike) -> Floats:
        return self._at(PredictiveMixture.cdf_limits, y)

    def _map(
        self, function: _OfPool, posterior: Posterior | None = None, joint: bool = False
    ) -> Floats:
        posterior = posterior or self._posterior.for_distributions
        return self._arranged(self._map_rows(self._by_block(function, posterior), posterior, joint))

    def _by_block(
        self, function: _OfPool, posterior: Posterior
    ) -> Callable[[Numeric, slice], Floats]:
        """The function also gets the targets and the rows that its pool is for."""

        fused, maps = bool(posterior.for_rows(len(self)).fused), posterior.coverages

        def of_block(each: Numeric, rows: slice) -> Floats:
            parts = [
                function(
                    PredictiveMixture(own, fused, None if maps is None else maps[at]), (at, rows)
                )
                for own, at in each.by_target()
            ]
            return np.concatenate(parts, axis=-2)

        return of_block

    def _arranged(self, joined: Floats) -> Floats:
        return joined[..., 0, :] if self._flat else joined.swapaxes(-1, -2)

    def _at(self, function: Callable[[PredictiveMixture, Floats], Floats], y: ArrayLike) -> Floats:
        values = np.asarray(y, float)
        targets = len(self._posterior.units.center)
        if targets == 1 and values.ndim == 1:
            values = values[:, None]
        try:
            values = np.broadcast_to(values, (len(self), targets)).T
        except ValueError:
            expected = (len(self),) if self._flat else (len(self), targets)
            raise ValueError(f"y must have shape {expected}, not {np.shape(y)}.") from None
        if np.isnan(values).any():
            raise ValueError("y has missing values. Leave those rows out: they cannot be scored.")
        return self._map(lambda pool, at: function(pool, values[at]))


def _spreads(distribution: Predictive, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Where a point mass holds the median and a side's quantile, the sd stands in for that side."""
    lower, median, upper = np.moveaxis(distribution.quantile([0.05, 0.5, 0.95]), -1, 0)
    each = zip(posterior.supports, posterior.usual_ranges, strict=True)
    whole, bounded = np.transpose([(a.whole, a != Support() or b != a[:2]) for a, b in each])
    least = np.where(whole, 0.5, np.finfo(float).tiny)
    stand_in = np.maximum(distribution.std * (bounded & ~whole), least)
    below, above = (
        np.where(d > 0, np.maximum(d, least), stand_in) for d in (median - lower, upper - median)
    )
    return median, below, above


def conformal_scores(distribution: Predictive, y: Floats, posterior: Posterior) -> Floats:
    """Split-conformal intervals (Vovk et al., 2005; Lei et al., 2018).

    A row's score is its distance from the predictive median, in units of the predictive spread on
    that side. So the intervals keep their shape and their dependence on the inputs, and one set of
    scores serves every level.

    (rows, targets), sorted down each column, with missing ones last. `y` is (targets, rows).
    """
    median, below, above = (part.reshape(y.T.shape) for part in _spreads(distribution, posterior))
    return np.sort(np.maximum((median - y.T) / below, (y.T - median) / above), axis=0)


def conformal_interval(
    distribution: Predictive, known: Floats, level: float, posterior: Posterior
) -> Floats:
    counts = np.sum(~np.isnan(known), axis=0)
    needed = math.ceil(level / (1 - level) - 1e-9)
    if counts.min() < needed:
        raise ValueError(
            f"A guaranteed {level * 100:g}% interval needs at least {needed} calibration rows, "
            f"and there were {counts.min()}. Calibrate on more rows, or lower the level."
        )
    ranks = np.ceil((counts + 1) * level - 1e-9).astype(int)
    factor = known[ranks - 1, np.arange(len(ranks))]
    median, below, above = _spreads(distribution, posterior)
    lower, upper = median - factor * below, median + factor * above
    low, high, whole = np.transpose([own[:3] for own in posterior.supports])
    least, most = np.transpose(posterior.usual_ranges)  # a guessed end holds where it did before
    if np.any((least != low) | (most != high)):
        first, last = np.moveaxis(distribution.quantile([0.05, 0.95]), -1, 0)
        low, high = np.where(first < least, low, least), np.where(last > most, high, most)
    ends = (
        np.where(whole, np.ceil(lower - 1e-9), lower),
        np.where(whole, np.floor(upper + 1e-9), upper),
    )
    return np.stack([np.clip(end, low, high) for end in ends], axis=-1)
