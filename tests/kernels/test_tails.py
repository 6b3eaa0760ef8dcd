"""Log tails against SciPy, far out, in both precisions, with their gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from dubito.common.special import (
    beta_tails,
    bowl,
    gamma_tails,
    log_between,
    normal_tails,
    stirling_error,
)

LEVELS = np.array([1e-30, 1e-8, 0.01, 0.3, 0.5])
SHAPES = [0.03, 0.5, 1.0, 7.0, 2000.0]


def gamma_cases():
    for shape in SHAPES:
        known = stats.gamma(shape)
        x = np.append(known.ppf(LEVELS), known.isf(LEVELS))
        x = x[x > 1e-300]
        yield (np.log(x / shape), shape + 0 * x), (known.logcdf(x), known.logsf(x))


def beta_cases():
    for a in SHAPES:
        for b in SHAPES:
            x = stats.beta(a, b).ppf(LEVELS)
            x = x[(x > 1e-300) & (x < 1 - 1e-9)]
            expected = np.log(special.betainc(a, b, x)), np.log(special.betaincc(a, b, x))
            yield (special.logit(x), a + 0 * x, b + 0 * x), expected
            yield (-special.logit(x), b + 0 * x, a + 0 * x), expected[::-1]


def normal_cases():
    z = np.array([-200, -40, -5, -0.1, 0, 0.1, 5, 40, 200.0])
    yield (z,), (stats.norm.logcdf(z), stats.norm.logsf(z))


@pytest.mark.parametrize(
    ("function", "cases"),
    [
        (gamma_tails, gamma_cases),
        (beta_tails, beta_cases),
        (normal_tails, normal_cases),
    ],
)
def test_tails_and_their_gradients(function, cases):
    arguments, expected = (np.hstack(parts) for parts in zip(*cases(), strict=True))
    np.testing.assert_allclose(function(*arguments), expected, rtol=2e-4, atol=1e-5)
    np.testing.assert_allclose(jax.jit(function)(*jnp.float32(arguments)), expected, 3e-3, 2e-3)

    def total(arguments):
        return sum(side.sum() for side in function(*arguments))

    found = jax.jit(jax.grad(total))(jnp.float32(arguments))
    for index, own in enumerate(arguments):
        step = 1e-5 * np.eye(len(arguments))[index, :, None] * (own if index else 1)
        change = sum(function(*arguments + step)) - sum(function(*arguments - step))
        scale = own if index else 1  # a shape is learned on the scale of its logarithm
        np.testing.assert_allclose(found[index] * scale, change / 2e-5, rtol=0.03, atol=0.03)


def test_a_narrow_interval_far_out():
    start, end = np.array([-31.0, -0.01, 30.0]), np.array([-30.0, 0.01, 30.001])
    expected = [
        stats.norm.logcdf(-30),
        np.log(0.02 * stats.norm.pdf(0)),
        stats.norm.logpdf(30.0005),
    ]
    found = log_between(normal_tails(start), normal_tails(end))
    np.testing.assert_allclose(found, expected + np.log([1, 1, 0.001]), atol=1e-4)


def test_the_helpers_against_their_definitions():
    x = np.array([0.02, 0.3, 1, 5, 9.99, 10.01, 300])
    expected = special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    np.testing.assert_allclose(stirling_error(x), expected, atol=1e-11)
    np.testing.assert_allclose(stirling_error(jnp.float32(x)), expected, atol=3e-6)
    x = np.array([-20, -0.051, -0.049, 0.001, 0.049, 0.051, 20])
    np.testing.assert_allclose(bowl(x), (np.expm1(x) - x) / x**2, rtol=1e-9)
