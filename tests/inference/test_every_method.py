"""Each method against the closed form, and each sampler against importance sampling."""

import warnings

import helpers
import numpy as np
import pytest
from helpers import TINY_NEW, TINY_NOISE, TINY_X, TINY_Y, assert_agrees
from sklearn.exceptions import ConvergenceWarning

from dubito import BNNRegressor, likelihoods, methods

EXACT = {"effort": "thorough", "standardize": False, "random_state": 0}
CLOSE, LOOSE = (0.2, 0.15), (0.45, 0.3)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("method", "tolerances"),
    [
        ("mclmc", CLOSE),
        ("nuts", CLOSE),
        ("mams", CLOSE),
        ("sgld:batch_size=32", LOOSE),
        ("vi:batch_size=16", LOOSE),
        slow("sgld", LOOSE),
        slow("psgld:batch_size=32", LOOSE),
        slow("sghmc", LOOSE),
        slow("sghmc:batch_size=32,cyclical=true", LOOSE),
        slow("sgld:batch_size=32,cyclical=true", LOOSE),
        slow("vi", CLOSE),
    ],
)
def test_the_linear_model(method, tolerances):
    x, y, new = helpers.linear_problem(rows=200)
    model = BNNRegressor(
        (), prior="gaussian", likelihood="gaussian:scale=0.5", method=method, **EXACT
    )
    assert_agrees(model.fit(x, y), new, helpers.linear_posterior(x, y, new, 1, 0.5), *tolerances)
    assert model.diagnostics_.divergences == (0 if method in ("nuts", "mams") else None)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 10])
def test_mean_field_finds_its_known_optimum_whatever_the_batch(batch_size):
    x, y, new = helpers.linear_problem(rows=200)
    precision = 1 + np.append(np.sum(x**2, axis=0), 200) / 0.25
    sd = np.sqrt(np.column_stack([new**2, np.ones(8)]) @ (1 / precision))
    model = BNNRegressor((), prior="gaussian", likelihood="gaussian:scale=0.5", **EXACT)
    model.set_params(method=methods.VI(rank=0, batch_size=batch_size)).fit(x, y)
    assert_agrees(model, new, (helpers.linear_posterior(x, y, new, 1, 0.5)[0], sd), *CLOSE)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "mams", "sgld", "psgld", "sghmc"])
def test_a_tiny_network(method):
    oracle = helpers.tiny_posterior(np.random.default_rng(0).normal(size=(500_000, 7)))
    likelihood = likelihoods.Gaussian(TINY_NOISE)
    model = BNNRegressor((2,), prior="gaussian", likelihood=likelihood, method=method, **EXACT)
    assert_agrees(model.fit(TINY_X, TINY_Y), TINY_NEW, oracle, *CLOSE)


@pytest.mark.filterwarnings("ignore:The model does not suit")
def test_a_variational_collapse_is_reported():
    x = np.linspace(-2, 2, 30)[:, None]
    model = BNNRegressor((64, 64), prior="gaussian", likelihood="gaussian", method="vi:rank=0")
    with pytest.warns(ConvergenceWarning, match="collapsed to the mean"):
        model.set_params(chains=2, random_state=0).fit(x, np.sin(4 * x[:, 0]))


@pytest.mark.filterwarnings("ignore:The model does not suit")
def test_a_method_that_falls_behind_its_warm_start_is_reported():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (120, 1))
    y = 2 * x[:, 0] + np.sin(4 * x[:, 0]) + 0.05 * rng.normal(size=120)
    model = BNNRegressor((32, 32), prior="gaussian", likelihood="gaussian", random_state=0)
    model.set_params(effort="quick", method="mclmc:energy_variance=0.0003")
    assert model.fit(x, y).diagnostics_.ok
    for method in ("vi:rank=0", "mclmc:energy_variance=10000"):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            problems = model.set_params(method=method).fit(x, y).diagnostics_.warnings
        assert np.std(model.predict(x) - y) > 0.3
        assert any("too coarse" in text for text in problems)
