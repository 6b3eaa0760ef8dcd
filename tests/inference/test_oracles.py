"""Whole fits against posteriors that are known by other means."""

import helpers
import numpy as np
from helpers import TINY_NEW, TINY_NOISE, TINY_X, TINY_Y, assert_agrees
from scipy import special, stats

from dubito import BNNClassifier, BNNRegressor, likelihoods, priors

EXACT = {"standardize": False, "draws": 1000, "random_state": 0}


def test_a_linear_model_agrees_with_the_closed_form():
    x, y, new = helpers.linear_problem()
    model = BNNRegressor(
        (), prior=priors.Gaussian(0.3), likelihood=likelihoods.Gaussian(0.5), **EXACT
    )
    assert_agrees(model.fit(x, y), new, helpers.linear_posterior(x, y, new, 0.3, 0.5), 0.1, 0.07)


def test_the_prior_acts_on_standardised_data_and_fixed_noise_on_raw():
    x, y, new = helpers.linear_problem()
    x, y, new = 10 * x + 3, 100 * y - 7, 10 * new + 3
    z, z_new = ((part - x.mean(axis=0)) / x.std(axis=0) for part in (x, new))
    mean, sd = helpers.linear_posterior(z, stats.zscore(y), z_new, 0.3, 50 / y.std())
    model = BNNRegressor((), prior="gaussian:scale=0.3", likelihood="gaussian:scale=50")
    model.set_params(draws=1000, random_state=0).fit(x, y)
    assert_agrees(model, new, (y.mean() + y.std() * mean, y.std() * sd), 0.1, 0.07)


def test_a_tiny_network_agrees_with_importance_sampling():
    oracle = helpers.tiny_posterior(np.random.default_rng(0).normal(size=(500_000, 7)))
    model = BNNRegressor(
        (2,), prior="gaussian", likelihood=likelihoods.Gaussian(TINY_NOISE), **EXACT
    )
    assert_agrees(model.fit(TINY_X, TINY_Y), TINY_NEW, oracle, 0.1, 0.1)


def test_logistic_regression_agrees_with_importance_sampling():
    labels = np.array([0, 0, 1, 0, 1, 1])
    slope, intercept = np.random.default_rng(0).normal(0, 2, size=(2, 200_000, 1))
    weights = stats.bernoulli(special.expit(slope * TINY_X.T + intercept)).pmf(labels).prod(axis=1)
    expected = np.average(special.expit(slope * TINY_NEW.T + intercept), axis=0, weights=weights)
    model = BNNClassifier((), prior=priors.Gaussian(2.0), **EXACT).fit(TINY_X, labels)
    np.testing.assert_allclose(model.predict_proba(TINY_NEW)[:, 1], expected, atol=0.02)
