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
from dubito.model.likelihoods.distribution import Numeric, Support
from dubito.prediction.mixture import PredictiveMixture, crps, nominal
from dubito.prediction.posterior import Posterior, RowPredictions

_LEAST_TAIL = 1e-9
_OfMixture = Callable[[PredictiveMixture, tuple[slice, slice]], Floats]


class Predictive(RowPredictions):
    """The posterior predictive distribution of a numeric target, in the target's units.

    `predict_distribution` of a regressor returns it. It is a mixture over the posterior draws.
    Results have one entry per row; with several targets, an axis of targets follows the row axis.
    Each result is computed on demand, a block of rows at a time.

    Examples
    --------
    >>> import numpy as np
    >>> import dubito
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 2))
    >>> y = X[:, 0] + rng.normal(size=100)
    >>> distribution = dubito.BNNRegressor(random_state=0).fit(X, y).predict_distribution(X[:3])
    >>> distribution.mean.shape, distribution.quantile([0.05, 0.95]).shape
    ((3,), (3, 2))
    """

    @property
    def mean(self) -> Floats:
        """The predictive mean, which is the best prediction under squared error."""
        return self._warn_beyond_follow_up(self._mean.copy(), "mean")

    @property
    def std(self) -> Floats:
        """The standard deviation of a new observation."""
        return np.sqrt(self._moments[1] + self._moments[2])

    @property
    def model_std(self) -> Floats:
        """The epistemic part of `std`, which more data would remove: the sd of E[y | x]."""
        return np.sqrt(self._variance_parts[0])

    @property
    def noise_std(self) -> Floats:
        """The aleatoric part of `std`, so that std² = model_std² + noise_std²."""
        return np.sqrt(self._variance_parts[1])

    def quantile(self, q: ArrayLike) -> Floats:
        """Return quantiles of a new observation.

        Parameters
        ----------
        q : float or list of float
            The levels, strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The quantiles. A list of levels adds a last axis.

        Examples
        --------
        >>> lower, upper = distribution.quantile([0.05, 0.95]).T
        """
        levels = np.asarray(q, float)
        if levels.ndim > 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"q must be a number or a list, strictly between 0 and 1, not {q!r}.")

        has_moments = set()

        def of_mixture(mixture: PredictiveMixture, _: Any) -> Floats:
            nominal_levels = [nominal(level, mixture.coverages) for level in levels.flat]
            if len(self._posterior.units.center) == 1:
                quantiles = list(mixture.quantile(np.vstack(nominal_levels))[:, None])
            else:
                quantiles = list(map(mixture.quantile, nominal_levels))
            has_moments.add(mixture.solves_by_moments)
            return np.stack(
                [*(mixture.moments if mixture.solves_by_moments else quantiles[:1] * 3), *quantiles]
            )

        both = self._map(of_mixture)
        if all(has_moments):
            self.__dict__["_moments"] = both[:3]  # they came free, and are usually wanted next
        self._warn_beyond_follow_up(both[3:].max(axis=0), f"{levels.max() * 100:g}% quantile")
        return both[3:].transpose([*range(1, both.ndim), 0]) if levels.ndim else both[3]

    def cdf(self, y: ArrayLike) -> Floats:
        """Return the cumulative probability P(Y ≤ y) of each row.

        Parameters
        ----------
        y : float or array-like of shape (rows,) or (rows, targets)
            The values, of which none may be missing.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The probabilities.

        Examples
        --------
        >>> p_positive = 1 - distribution.cdf(0)
        """
        return self._at(PredictiveMixture.cdf, y)

    def log_density(self, y: ArrayLike) -> Floats:
        """Return the log predictive density of y, or its log probability where y is discrete.

        Parameters
        ----------
        y : float or array-like of shape (rows,) or (rows, targets)
            The observations, of which none may be missing.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The log scores. Higher is better.

        Examples
        --------
        >>> log_score = distribution.log_density(y[:3]).mean()
        """
        return self._at(PredictiveMixture.log_density, y)

    def crps(self, y: ArrayLike) -> Floats:
        """Return the continuous ranked probability score, ∫ (F(x) - 1[x ≥ y])² dx.

        Parameters
        ----------
        y : float or array-like of shape (rows,) or (rows, targets)
            The observations, of which none may be missing.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
            The scores, in the target's units. Lower is better.

        Examples
        --------
        >>> score = distribution.crps(y[:3]).mean()
        """
        return self._at(crps, y)

    def sample(self, size: int = 1, random_state: Any = None) -> Floats:
        """Simulate new observations of all rows jointly.

        Parameters
        ----------
        size : int, default=1
            The number of simulations. Each uses one posterior draw, and one path in time.
        random_state : int, numpy.random.Generator or None, default=None
            The seed.

        Returns
        -------
        ndarray of shape (size, rows) or (size, rows, targets)
            The simulated observations.

        Examples
        --------
        >>> totals = distribution.sample(1000, random_state=0).sum(axis=1)
        """
        checks.whole("size", size)
        rng = np.random.default_rng(random_state)
        draws, seed = rng.integers(self._posterior.size, size=size), int(rng.integers(2**63))

        def of_mixture(mixture: PredictiveMixture, at: tuple[slice, slice]) -> Floats:
            (targets, rows), correlation = at, self._posterior.correlation
            if correlation is None:
                block_rng = np.random.default_rng([seed, rows.start, targets.start or 0])
                return mixture.each.sample(block_rng)
            # A Gaussian copula joins the targets. Each draw is a mixture of one.
            shape = size, len(correlation), rows.stop - rows.start
            normals = np.random.default_rng([seed, rows.start]).normal(size=shape)
            scores = np.linalg.cholesky(correlation) @ normals
            levels = np.clip(ndtr(scores[:, targets]), _LEAST_TAIL, 1 - _LEAST_TAIL)
            return PredictiveMixture(mixture.each.of_draws(np.arange(size)[None])).quantile(levels)

        inputs = self._posterior.together(self._inputs, draws, seed)
        return self._arranged(
            self._posterior.map_rows(self._by_block(of_mixture, self._posterior), inputs, draws)
        )

    def function_draws(self) -> Floats:
        """Return posterior draws of the regression function E[y | x].

        Returns
        -------
        ndarray of shape (draws, rows) or (draws, rows, targets)
            Entry k is one network applied to all rows.

        Examples
        --------
        >>> draws = distribution.function_draws()
        >>> p_first_is_larger = np.mean(draws[:, 0] > draws[:, 1])
        """
        return self._map(lambda mixture, _: mixture.each.mean(), self._posterior, joint=True)

    def _warn_beyond_follow_up(self, values: Floats, what: str) -> Floats:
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
        """Draw a value for each censored row, conditional on its bounds."""

        def of_mixture(mixture: PredictiveMixture, at: Floats) -> Floats:
            before, after = PredictiveMixture(mixture.each).cdf_limits(at)
            levels = before + (after - before) * np.random.default_rng(0).random(at.shape)
            return mixture.quantile(np.clip(levels, _LEAST_TAIL, 1 - _LEAST_TAIL))

        return self._at(of_mixture, y)

    def _function_quantile(self, levels: list[float]) -> Floats:
        quantiles = self._map(
            lambda mixture, _: np.quantile(mixture.each.mean(), levels, axis=0), self._posterior
        )
        return np.moveaxis(quantiles, 0, -1)

    @cached
    def _mean(self) -> Floats:
        if self._posterior.coreset is None and "_moments" in self.__dict__:
            return self._moments[0]
        return self._map(lambda mixture, _: mixture.mean, self._posterior.for_means)

    @cached
    def _moments(self) -> Floats:
        return self._map(lambda mixture, _: mixture.moments)

    @cached
    def _variance_parts(self) -> Floats:
        """Split the variance as all the draws do, since a coreset is too few for the model's."""
        if self._posterior.coreset is None:
            return self._moments[1:]
        parts = self._map(lambda mixture, _: mixture.moments[1:], self._posterior)
        return np.asarray(parts * self.std**2 / np.maximum(parts.sum(axis=0), 1e-300))

    def _cdf_limits(self, y: ArrayLike) -> Floats:
        return self._at(PredictiveMixture.cdf_limits, y)

    def _map(
        self, function: _OfMixture, posterior: Posterior | None = None, joint: bool = False
    ) -> Floats:
        posterior = posterior or self._posterior.for_distributions
        return self._arranged(self._map_rows(self._by_block(function, posterior), posterior, joint))

    def _by_block(
        self, function: _OfMixture, posterior: Posterior
    ) -> Callable[[Numeric, slice], Floats]:
        """Adapt a function of a mixture, and of its slices of targets and rows, to `map_rows`."""

        fused, maps = bool(posterior.for_rows(len(self)).fused), posterior.coverages

        def of_block(each: Numeric, rows: slice) -> Floats:
            parts = [
                function(
                    PredictiveMixture(of_target, fused, None if maps is None else maps[at]),
                    (at, rows),
                )
                for of_target, at in each.by_target()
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
        return self._map(lambda mixture, at: function(mixture, values[at]))


def _spreads(distribution: Predictive, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Return the median, and its distances from the 5% and 95% quantiles.

    Where a point mass makes a distance 0, the standard deviation replaces it.
    """
    lower, median, upper = np.moveaxis(distribution.quantile([0.05, 0.5, 0.95]), -1, 0)
    each = zip(posterior.supports, posterior.usual_ranges, strict=True)
    whole, bounded = np.transpose([(a.whole, a != Support() or b != a[:2]) for a, b in each])
    least = np.where(whole, 0.5, np.finfo(float).tiny)
    fallback = np.maximum(distribution.std * (bounded & ~whole), least)
    below, above = (
        np.where(d > 0, np.maximum(d, least), fallback) for d in (median - lower, upper - median)
    )
    return median, below, above


def conformal_scores(distribution: Predictive, y: Floats, posterior: Posterior) -> Floats:
    """Return the scores for split-conformal intervals (Vovk et al., 2005; Lei et al., 2018).

    A row's score is its distance from the predictive median, in units of the predictive spread on
    that side. So the intervals keep their shape and their dependence on the inputs, and one set of
    scores serves every level.

    `y` is (targets, rows). The result is (rows, targets), with each column sorted and NaN last.
    """
    median, below, above = (part.reshape(y.T.shape) for part in _spreads(distribution, posterior))
    return np.sort(np.maximum((median - y.T) / below, (y.T - median) / above), axis=0)


def conformal_interval(
    distribution: Predictive, scores: Floats, level: float, posterior: Posterior
) -> Floats:
    """Return split-conformal intervals from the sorted scores, within the target's support."""
    counts = np.sum(~np.isnan(scores), axis=0)
    needed = math.ceil(level / (1 - level) - 1e-9)
    if counts.min() < needed:
        raise ValueError(
            f"A guaranteed {level * 100:g}% interval needs at least {needed} calibration rows, "
            f"and there were {counts.min()}. Calibrate on more rows, or lower the level."
        )
    ranks = np.ceil((counts + 1) * level - 1e-9).astype(int)
    factor = scores[ranks - 1, np.arange(len(ranks))]
    median, below, above = _spreads(distribution, posterior)
    lower, upper = median - factor * below, median + factor * above
    low, high, whole = np.transpose([support[:3] for support in posterior.supports])
    least, most = np.transpose(posterior.usual_ranges)  # inferred bounds apply as if uncalibrated
    if np.any((least != low) | (most != high)):
        first, last = np.moveaxis(distribution.quantile([0.05, 0.95]), -1, 0)
        low, high = np.where(first < least, low, least), np.where(last > most, high, most)
    ends = (
        np.where(whole, np.ceil(lower - 1e-9), lower),
        np.where(whole, np.floor(upper + 1e-9), upper),
    )
    return np.stack([np.clip(end, low, high) for end in ends], axis=-1)
