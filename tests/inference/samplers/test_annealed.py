"""The sampler for large tables against the closed form."""

import helpers
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

from dubito import BNNRegressor, methods
from dubito.inference.programs import _recent
from dubito.inference.samplers import stochastic
from dubito.inference.samplers.base import Target
from dubito.inference.samplers.choice import sampler_for

ROWS, NOISE = 50_000, 0.5


def standardised_draws(**arguments):
    """The weights' draws, moved and scaled so that the exact posterior is N(0, I)."""
    x, y, _ = helpers.linear_problem(rows=ROWS)
    model = BNNRegressor((), prior="gaussian", likelihood="gaussian:scale=0.5", standardize=False)
    model.set_params(draws=250, random_state=0, **arguments).fit(x, y)
    corners = np.vstack([np.eye(3), np.zeros(3)])
    at_corners = model.predict_distribution(corners).function_draws()
    weights = at_corners - at_corners[:, -1:] * [1, 1, 1, 0]
    design = np.column_stack([x, np.ones(ROWS)])
    precision = design.T @ design / NOISE**2 + np.eye(4)
    mean = np.linalg.solve(precision, design.T @ y / NOISE**2)
    return (weights - mean) @ linalg.sqrtm(precision)


def test_it_is_the_default_and_has_the_posteriors_mean_covariance_and_shape():
    draws = standardised_draws()
    np.testing.assert_array_equal(draws, standardised_draws(method="annealed"))
    assert np.abs(draws.mean(axis=0)).max() < 0.12  # four standard errors of 1,000 draws
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(draws.T)) ** 0.5, 1, atol=0.12)
    assert stats.kstest(draws.ravel(), "norm").statistic < 0.03


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_without_cooling_it_is_too_wide(monkeypatch):
    monkeypatch.setattr(stochastic, "_COOLING", 1.0)
    monkeypatch.setattr(stochastic, "_COOL_FRICTION", 0.01)
    _recent.cache_clear()
    draws = standardised_draws(method=methods.Annealed(batch_size=1000))
    assert np.linalg.eigvalsh(np.cov(draws.T)).max() ** 0.5 > 1.3


@pytest.mark.parametrize("progress", [0.5, 1], ids=["tuning", "sampling"])
@pytest.mark.parametrize(("step_size", "is_undone"), [(1e-5, False), (1.0, True)])
def test_a_cycle_that_throws_the_chain_off_is_undone_though_no_gradient_explodes(
    step_size, is_undone, progress
):
    def log_density(position, batch=None):  # of 10,000 rows under Cauchy noise
        return -10_000 * jnp.log1p(position**2).sum()

    def batches(key, number, size):
        return jnp.zeros((number, size), int)

    def bend(position, batch, direction):
        return jax.jvp(jax.grad(log_density), (position,), (direction,))

    target = Target(log_density, jnp.int32(10_000), batches, log_density, bend)
    sampler, key = sampler_for(methods.Annealed(step_size=step_size)), jax.random.key(0)
    state = sampler.start(target, jnp.full(3, 0.1), key)
    after, undone = sampler.step(target, state, key, jnp.float32(progress))
    assert undone == is_undone
    assert np.abs(after.position).max() < 0.11
