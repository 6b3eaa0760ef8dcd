"""Each prior's posterior against importance sampling, and its recovery without data."""

import warnings

import numpy as np
import pytest
from helpers import (
    TINY_NEW,
    TINY_NOISE,
    TINY_X,
    TINY_Y,
    assert_agrees,
    tiny_network,
    tiny_posterior,
)
from prior_oracles import PRIORS
from scipy import special, stats

import dubito
from dubito import BNNRegressor, likelihoods, priors
from dubito.common import notes
from dubito.papers.studies.truths import blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*far outside")
IN_EVERY_RUN = {"hierarchical", "spike_and_slab", "cusp"}
NAMES = [
    pytest.param(name, marks=() if name in IN_EVERY_RUN else pytest.mark.slow) for name in PRIORS
]


def tiny(prior, noise=TINY_NOISE):
    likelihood = likelihoods.Gaussian(noise)
    settings = {"effort": "thorough", "standardize": False, "random_state": 0}
    return BNNRegressor((2,), prior=prior, likelihood=likelihood, **settings)


@pytest.mark.parametrize("name", NAMES)
def test_the_posterior_and_the_prior_are_recovered(name, tmp_path):
    prior, oracle = PRIORS[name]
    draws = oracle(np.random.default_rng(0), 1_000_000)
    tiny(prior).fit(TINY_X, TINY_Y).save(tmp_path / "model")
    model = dubito.load(tmp_path / "model")
    assert_agrees(model, TINY_NEW, tiny_posterior(draws))
    if hasattr(model, "inclusion_probabilities_"):
        weights = special.softmax(-2 * np.sum((TINY_Y - tiny_network(draws, TINY_X)) ** 2, axis=1))
        expected = weights @ (np.abs(draws) > 0.004)
        found = model.inclusion_probabilities_.to_numpy()[[0, 2, 1, 3, 4, 5, 6]]
        np.testing.assert_allclose(found, expected, atol=0.1)

    with warnings.catch_warnings(action="ignore"):  # the chains have no fit to be judged by
        model = tiny(prior).fit(TINY_X, TINY_Y, sample_weight=np.full(6, 1e-30))
    found = model._fitted.posterior.members[0].draws.reshape(-1, 7)
    assert stats.ks_2samp(found, draws[:20_000]).statistic.max() < 0.07


def test_the_mixture_prior_fits_jumps_under_learned_noise():
    rng, grid = np.random.default_rng(3), np.arange(1, 2000) / 1999
    x, prior = rng.random(1000), priors.GaussianMixture(0.25, 0.001, 2)
    settings = {"activation": "relu", "likelihood": "gaussian", "chains": 2, "random_state": 3}
    with notes.silenced():  # Its chains stay in different modes.
        model = BNNRegressor((32, 32), prior=prior, **settings)
        model.fit(x[:, None], blocks(x) + 0.1 * rng.normal(size=1000))
    errors = model.predict_distribution(grid[:, None]).sample(200, rng) - blocks(grid)
    assert np.sqrt(np.mean(errors**2, axis=1)).mean() < 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise_prior", "draw_sd"),
    [
        (priors.InverseGamma(3, 1), lambda rng, size: rng.gamma(3, 1, size) ** -0.5),
        (priors.UniformVariance(2), lambda rng, size: rng.uniform(0, 2, size) ** 0.5),
        (priors.HalfNormal(1), lambda rng, size: np.abs(rng.normal(size=size))),
    ],
)
def test_noise_priors(noise_prior, draw_sd):
    rng = np.random.default_rng(0)
    weights, sd = rng.normal(size=(1_000_000, 2)), draw_sd(rng, 1_000_000)
    means = weights[:, :1] * TINY_X.T + weights[:, 1:]
    posterior = special.softmax(stats.norm.logpdf(TINY_Y, means, sd[:, None]).sum(axis=1))
    model = tiny(priors.Gaussian(), noise_prior).set_params(hidden=()).fit(TINY_X, TINY_Y)
    found = model.predict_distribution(TINY_X).noise_std[0]
    assert found == pytest.approx(np.sqrt(posterior @ sd**2), rel=0.05)
