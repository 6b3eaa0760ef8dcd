"""The Gaussian process for few rows, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from dubito import BNNRegressor
from dubito.design import gaussian_process
from dubito.fitting.fit import encode

RNG = np.random.default_rng(0)
X, NEW = RNG.random((30, 2)), RNG.random((50, 2))
Y = np.sin(5 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * RNG.normal(size=30)


def oracle(lengths, size, noise, x, y):
    kernel = RBF(lengths) * ConstantKernel(size) + WhiteKernel(noise)
    return GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)


def test_the_evidence_and_its_gradient():
    logs = np.log([0.3, 0.8, 1.5, 0.02])
    value, gradient = gaussian_process.evidence(logs, (X[:, None] - X) ** 2, Y, np.ones(30))
    expected = oracle([0.3, 0.8], 1.5, 0.02, X, Y).log_marginal_likelihood(logs, True)
    assert value - 15 * np.log(2 * np.pi) == pytest.approx(expected[0])
    np.testing.assert_allclose(gradient, expected[1], rtol=1e-6)


def test_its_draws_are_those_of_the_exact_process():
    model = BNNRegressor()
    table = encode(model._config(), model._targets, X, Y, None)
    draws = gaussian_process.fit_gaussian_process(table).draws(table.schema.encode(NEW).values)[
        :, 0
    ]
    spans, z = np.ptp(X, axis=0), (Y - Y.mean()) / Y.std()
    *lengths, size, noise = gaussian_process._posterior_mode(X / spans, z, np.ones(30))
    mean, sd = oracle(lengths, size, noise, X / spans, z).predict(NEW / spans, return_std=True)
    sd = Y.std() * np.sqrt(sd**2 - noise)
    assert np.max(np.abs(draws.mean(axis=0) - Y.mean() - Y.std() * mean) / sd) < 0.5
    assert np.median(draws.std(axis=0) / sd) == pytest.approx(1, abs=0.15)
