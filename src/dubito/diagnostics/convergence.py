"""Convergence diagnostics: R-hat, effective sample size, and the mixing of a sampled width.

`rhat` and `ess` take (chains, draws, quantities) and give one figure per quantity. They use NumPy,
so that diagnosing a fit compiles nothing. The tests compare them with ArviZ's.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri

from dubito.common.arrays import Floats, Ints

LEAST_DRAWS = 4
_MOST_RHAT = 1.2
_LEAST_ROUND_TRIPS = 4
_MOST_AT_LIMIT = 0.1
_CERTAIN = 0.95
_UNKNOWN = 0.5  # the error of a probability about which nothing is known


def rhat(values: Floats) -> Floats:
    """Return the rank-normalised split R-hat (Vehtari et al., 2021).

    It is the larger of the R-hats for location and for scale. Chains that never move give inf.
    """
    halves = _split(values)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.asarray(
        np.maximum(_plain_rhat(_rank_normalised(halves)), _plain_rhat(_rank_normalised(folded)))
    )


def ess(values: Floats) -> Floats:
    """Return the bulk effective sample size, by Geyer's initial monotone sequence."""
    scores = _rank_normalised(_split(values))
    chains, draws, _ = scores.shape
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * draws, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, :draws].mean(axis=0) / draws
    within, total = _variances(scores)
    correlation = 1 - (within - covariance) / np.maximum(total, 1e-300)
    correlation[0] = 1
    pairs = correlation[0 : draws - 1 : 2] + correlation[1:draws:2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    return np.asarray(chains * draws / np.maximum(time, 1 / np.log10(chains * draws)))


def _split(values: Floats) -> Floats:
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]])


def _rank_normalised(values: Floats) -> Floats:
    ranks = scipy.stats.rankdata(values.reshape(-1, values.shape[-1]), axis=0)
    return np.asarray(ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(values.shape))


def _variances(values: Floats) -> tuple[Floats, Floats]:
    """Return the variance within chains, and the estimate of the marginal posterior variance."""
    draws = values.shape[1]
    within = values.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (draws - 1) / draws + values.mean(axis=1).var(axis=0, ddof=1)


def _plain_rhat(values: Floats) -> Floats:
    within, total = _variances(values)
    moving = within > 1e-12
    return np.where(moving, np.sqrt(total / np.where(moving, within, 1)), np.inf)


def standard_error(values: Floats, starts: Ints | None) -> Floats:
    """Return the standard error of the mean over chains, which are the first axis.

    Chains that remember their start share its bias, however many there are. So the result is the
    larger of the plain standard error and the one that clusters the chains by their start.
    """
    if len(values) < 2:
        return np.full(values.shape[1:], _UNKNOWN)
    offsets, errors = (values - values.mean(axis=0)) / len(values), []
    for labels in [np.arange(len(values))] + ([] if starts is None else [starts]):
        sums = np.array([offsets[labels == label].sum(axis=0) for label in np.unique(labels)])
        errors.append(np.sqrt(np.sum(sums**2, axis=0) * len(sums) / max(1, len(sums) - 1)))
    return np.max(errors, axis=0)


@dataclass(frozen=True)
class WidthMixing:
    """How well the chains mixed over a sampled width.

    With a width for each layer, the figures are those of the worst layer.

    Attributes
    ----------
    rhat, ess : float
        The R-hat and the effective sample size of the width.
    acceptance : float
        The proportion of proposed births and deaths of units that were accepted.
    passages : float
        The proportion of transitions in which a unit faded in or out.
    at_limit : float
        The posterior mass on the widest sixteenth of the allowed widths.
    lowest, highest : float
        The least and the greatest of the chains' mean widths.
    error : float or None
        The largest Monte Carlo standard error of the width's distribution function.
    """

    rhat: float
    ess: float
    acceptance: float
    passages: float
    at_limit: float
    lowest: float
    highest: float
    error: float | None = None

    @classmethod
    def of(
        cls, trace: Ints, shares: Floats, prior: Floats, starts: Ints, *moves: float
    ) -> "WidthMixing":
        """Summarise the `trace` and `shares` of `Widths`. `moves` are acceptance and passages."""
        chains, draws, _ = trace.shape
        varying = trace[..., np.ptp(trace, axis=(0, 1)) > 0].astype(float)
        error = standard_error(shares.cumsum(axis=-1), starts).max()
        if not varying.size and (shares @ prior).min() > _CERTAIN:  # the prior leaves no choice
            worst, least = 1.0, float(chains * draws)
        elif not varying.size or draws < LEAST_DRAWS:
            worst, least, error = np.inf, float(chains), _UNKNOWN
        else:
            worst, least = rhat(varying).max(), ess(varying).min()
        top = shares.mean(axis=0)[:, -max(1, shares.shape[-1] // 16) :].sum(axis=-1).max()
        means = trace.mean(axis=(1, 2))
        return cls(*map(float, (worst, least, *moves, top, means.min(), means.max(), error)))

    @property
    def mixed(self) -> bool:
        """Whether the width's R-hat is at most 1.2."""
        return self.rhat <= _MOST_RHAT

    def problem(self) -> str | None:
        """Return a warning if much of the width's posterior lies at its upper limit."""
        if self.at_limit < _MOST_AT_LIMIT:
            return None
        return (
            f"{self.at_limit:.0%} of the width's posterior is piled at its limit, so the data may "
            "want a wider network. Raise max_width (for Besov, max_resolution)."
        )

    def caveat(self) -> str | None:
        """Return a warning if the chains have not mixed over the width."""
        if self.mixed:
            return None
        return (
            f"The chains have not mixed over the width (R-hat {self.rhat:.1f}): their means run "
            f"from {self.lowest:.1f} to {self.highest:.1f}. The width's posterior pools them"
            + ("" if self.error is None else f", and {self._error}")
            + '. Use more draws or method="tempering", or fix the size. If this is the only '
            "warning, the predictions are stable all the same."
        )

    @property
    def _error(self) -> str:
        return f"its distribution function has a standard error of up to {self.error:.2f}"

    def __str__(self) -> str:
        return (
            f"R-hat {self.rhat:.2f}, ESS {self.ess:.0f}{'' if self.mixed else ' (not mixed)'}; "
            f"accepted {self.acceptance:.1%} of jumps, passed in {self.passages:.1%} of transitions"
            + ("" if self.error is None else f"; {self._error}")
        )


@dataclass(frozen=True)
class Evidence:
    """The marginal likelihood that parallel tempering estimated, and how well its ladder worked.

    Attributes
    ----------
    log_evidence, error : float
        The estimate of log p(y | X), with y in its own units, and its Monte Carlo standard error.
    round_trips : int
        How often a state travelled from the prior to the posterior, over all chains.
    rejected_swaps : float
        The proportion of swaps between neighbouring temperatures that were rejected.
    """

    log_evidence: float
    error: float
    round_trips: int
    rejected_swaps: float

    def problem(self) -> str | None:
        """Return a warning if too few states crossed the ladder for the error to be believed."""
        if self.round_trips >= _LEAST_ROUND_TRIPS:
            return None
        return (
            f"Tempering made only {self.round_trips} of the {_LEAST_ROUND_TRIPS} round trips from "
            "the prior to the posterior that it needs, so the evidence may be off by more than its "
            'stated error. Use effort="thorough", more temperatures, or a smaller network.'
        )

    def __str__(self) -> str:
        return (
            f"{self.log_evidence:.2f} ± {self.error:.2f}; {self.round_trips:,} round trips, "
            f"{self.rejected_swaps:.0%} of swaps rejected"
        )


class Widths(NamedTuple):
    """The posterior of a sampled width.

    The axis "rungs" runs over the allowed widths. The axis "heights" runs over the widths that are
    sampled: one for each layer, or one that all layers share.
    """

    values: Annotated[np.ndarray, "rungs"]
    resolutions: Annotated[np.ndarray, "rungs"]  # Lee and Lee's N, or empty
    prior: Annotated[np.ndarray, "rungs"]
    shares: Annotated[np.ndarray, "chains heights rungs"]  # of the transitions after tuning
    trace: Annotated[np.ndarray, "chains draws heights"]
    starts: Annotated[np.ndarray, "chains"] | None = None  # initial rungs; None in format 1

    @property
    def errors(self) -> Annotated[np.ndarray, "rungs"]:
        """The standard error of each width's posterior probability, averaged over the layers."""
        return standard_error(self.shares.mean(axis=1), self.starts)
