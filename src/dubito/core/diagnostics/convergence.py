"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al., 2021).

Both take (chains, draws, quantities) and give one figure per quantity. They are on NumPy so that
judging a fit compiles nothing; the tests hold them to ArviZ's results.
"""

import numpy as np
import scipy
from scipy.special import ndtri

from dubito.common.arrays import Floats

LEAST_DRAWS = 4


def rhat(values: Floats) -> Floats:
    """The larger of the R-hats for location and for scale. Chains that never move give inf."""
    halves = _split(values)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    return np.asarray(np.maximum(_plain_rhat(_scores(halves)), _plain_rhat(_scores(folded))))


def ess(values: Floats) -> Floats:
    """Autocorrelations are summed by Geyer's initial monotone sequence."""
    scores = _scores(_split(values))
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


def _scores(values: Floats) -> Floats:
    ranks = scipy.stats.rankdata(values.reshape(-1, values.shape[-1]), axis=0)
    return np.asarray(ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(values.shape))


def _variances(values: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the whole distribution's."""
    draws = values.shape[1]
    within = values.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (draws - 1) / draws + values.mean(axis=1).var(axis=0, ddof=1)


def _plain_rhat(values: Floats) -> Floats:
    within, total = _variances(values)
    moving = within > 1e-12
    return np.where(moving, np.sqrt(total / np.where(moving, within, 1)), np.inf)
