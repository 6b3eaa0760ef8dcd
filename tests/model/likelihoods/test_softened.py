"""A guessed end, against samples drawn by its definition."""

import numpy as np
import pytest
from scipy import stats

from dubito.model.likelihoods.clipped import SoftClipped
from dubito.model.likelihoods.normal import Normal
from dubito.prediction.mixture import PredictiveMixture
from dubito.prediction.mixture import crps as crps_of

MEANS, SD = np.array([0.5, 0.98, 1.12, 1.5, -0.15]), 0.1


@pytest.fixture(scope="module")
def both():
    rng = np.random.default_rng(0)
    locations = MEANS + 0.05 * stats.norm.ppf((np.arange(40) + 0.5) / 40)[:, None, None]
    each = SoftClipped.of(Normal(locations, np.full((40, 1, 1), 1 / SD)), 0.0, 1.0, 0.03)
    beyond = stats.norm.cdf(np.maximum(MEANS - 1, -MEANS) / np.hypot(SD, locations[:, 0, 0].std()))
    drawn = rng.normal(locations[rng.integers(40, size=400_000), 0], SD)
    is_free = rng.random(drawn.shape) < 0.03 * beyond / (0.03 * beyond + 1 - beyond)
    return each, np.where(is_free, drawn, drawn.clip(0, 1))


def test_moments_quantiles_and_scores(both):
    pool, drawn = PredictiveMixture(both[0]), both[1]
    for found in (pool.mean, pool.moments[0]):
        np.testing.assert_allclose(found[0], drawn.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(pool.sd[0], drawn.std(axis=0), atol=1e-3)
    for q in (0.01, 0.05, 0.5, 0.95, 0.99):
        np.testing.assert_allclose(pool.quantile(q)[0], np.quantile(drawn, q, axis=0), atol=4e-3)
    for y in (-0.1, 0, 0.9, 1, 1.1):
        before, at = pool.cdf_limits(np.full((1, 5), float(y)))[:, 0]
        np.testing.assert_allclose(
            [before, at], [np.mean(drawn < y, 0), np.mean(drawn <= y, 0)], atol=3e-3
        )
    crps = np.abs(drawn - 1.05).mean(axis=0) - np.abs(drawn - drawn[::-1]).mean(axis=0) / 2
    np.testing.assert_allclose(crps_of(pool, np.full((1, 5), 1.05))[0], crps, atol=1e-3)


def test_samples(both):
    found = both[0].of_draws(np.arange(20_000) % 40).sample(np.random.default_rng(1))[:, 0]
    assert stats.ks_2samp(found, both[1]).statistic.max() < 0.015
