"""Kalman's filter against a Gaussian process, whose kernel is integrated by brute force."""

import numpy as np
import pytest
from scipy import stats

from dubito.forecast.calendar import Steps
from dubito.forecast.dynamics import Dynamics
from dubito.forecast.filtering import Cells, Filter
from dubito.forecast.fit import advanced, first_layer
from dubito.forecast.learning import SETS, posterior_draws
from dubito.forecast.state_space import StateSpace
from dubito.forecast.time_index import Series, TimeIndex

OWN = Dynamics(0.7, 0.5, 1.3, 0.4, 0.3, 0.1, 0.4, 0.2, 0.8, 1e9, 1.0, 0.6)
WAVES = np.array([[1 / 0.3, 0, 1.0], [2 / 0.3, 0, 0.6]])
GRID = np.arange(3001) / 2000
RNG = np.random.default_rng(0)
PLACES = np.array([0, *np.sort(RNG.choice(1999, 18, replace=False) + 1), 2000, 2100, 2400, 3000])
TIMES, Y, PRECISION = GRID[PLACES], RNG.normal(size=20), RNG.uniform(2, 20, 20)
CELLS = Cells(TIMES[:20], np.zeros(20), Y[:, None, None], PRECISION[:, None], np.zeros((2, 20, 1)))


def kernel():
    middles = (GRID[1:] + GRID[:-1]) / 2
    slopes = OWN.slope**2 * np.exp(-abs(middles[:, None] - middles) / OWN.damping)
    before = (middles < TIMES[:, None]) / 2000
    lags, least = TIMES[:, None] - TIMES, np.minimum.outer(TIMES, TIMES)
    seasons = sum(height**2 * np.cos(2 * np.pi * turns * lags) for turns, _, height in WAVES)
    return (
        OWN.start**2
        + OWN.level**2 * least
        + OWN.steady**2 * np.outer(TIMES, TIMES)
        + before @ slopes @ before.T
        + OWN.fading**2 * np.exp(-abs(lags) / OWN.memory)
        + (OWN.waves**2 + OWN.drift**2 * least) * seasons
    )


@pytest.fixture(scope="module")
def exact():
    """The covariance of the values, and the mean and the covariance of what follows them."""
    whole = kernel()
    seen = whole[:20, :20] + np.diag(OWN.noise**2 / PRECISION)
    gain = np.linalg.solve(seen, whole[:20, 20:]).T
    return seen, gain @ Y, whole[20:, 20:] - gain @ whole[:20, 20:]


def test_the_likelihood(exact):
    other = OWN._replace(noise=1.5)
    cells = CELLS._replace(values=CELLS.values[..., None])
    found = Filter(np.array([OWN, other]).T, WAVES, cells, 1.0).log_likelihood()
    noisier = exact[0] + np.diag((other.noise**2 - OWN.noise**2) / PRECISION)
    expected = [stats.multivariate_normal(cov=own).logpdf(Y) for own in (exact[0], noisier)]
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=2e-3)


def test_forecasts_one_at_a_time_and_together(exact):
    series, draws = Series((), (0.0,)), 400
    clock = TimeIndex("t", False, 0, (0.0, 1.0), None, 0.0, 1.0, 1.0, None, Steps(0.05), series)
    layer = first_layer(0, series, WAVES, np.tile(OWN, (SETS, 1)).T, draws)
    cells, ranks = CELLS._replace(values=CELLS.values.repeat(draws, 1)), RNG.permutation(draws)
    layer = advanced(layer, cells, 0.0, clock, ranks)[0]
    state_space = StateSpace(
        clock, (layer,), ranks[None], np.ones(1), np.array([[0.0, 1], [0, 0]]), np.zeros((1, draws))
    )
    alone = state_space.at(x := TIMES[None, 20:])[0][:, 0]
    np.testing.assert_allclose(alone.mean(axis=0), exact[1], atol=1e-3)
    np.testing.assert_allclose(alone.var(axis=0), np.diag(exact[2]), rtol=1e-3)
    paths = state_space.paths(x, np.zeros(3), np.arange(40_000) % draws, RNG, noisy=True)[0]
    np.testing.assert_allclose(np.cov(paths.T), exact[2], atol=0.02 * exact[2].max())


def test_importance_sampling_finds_a_narrow_posterior_and_its_evidence():
    seen, sd = np.array([[1.5], [-2.0], [0.0]]), np.array([[0.1], [0.3], [2.0]])

    def log_likelihood(z):
        return stats.norm.logpdf(seen, z, sd).sum(axis=0)

    each = [posterior_draws(log_likelihood, 3, 128, np.random.default_rng(k)) for k in range(40)]
    draws, spread = np.hstack([own[0] for own in each]), (1 + sd**-2) ** -0.5
    scores = (draws - seen / (1 + sd**2)) / spread
    assert np.abs(scores.mean(axis=1)).max() < 0.2
    np.testing.assert_allclose(scores.std(axis=1), 1, atol=0.15)
    evidence = stats.norm.logpdf(seen, 0, np.hypot(1, sd)).sum()
    assert np.mean([own[1] for own in each]) == pytest.approx(evidence, abs=0.2)
