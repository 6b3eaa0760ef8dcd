"""The default sampler against the closed form, and against an exact sampler."""

import helpers
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

from benchmarks import exactness
from dubito import BNNRegressor, methods
from dubito.inference.density import blocks_of
from dubito.inference.samplers import annealed
from dubito.inference.samplers.base import Target
from dubito.inference.samplers.choice import sampler_for
from dubito.model.terms.network import Network

ROWS, NOISE = 50_000, 0.5


def standardised_draws(**arguments):
    """The weights' draws, moved and scaled so that the exact posterior is N(0, I)."""
    x, y, _ = helpers.linear_problem(rows=ROWS)
    model = BNNRegressor((), prior="gaussian", likelihood="gaussian:scale=0.5", standardize=False)
    model.set_params(draws=2500, random_state=0, **arguments).fit(x, y)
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
    assert np.abs(draws.mean(axis=0)).max() < 0.12  # about four standard errors
    np.testing.assert_allclose(np.linalg.eigvalsh(np.cov(draws.T)) ** 0.5, 1, atol=0.12)
    assert stats.kstest(draws.ravel(), "norm").statistic < 0.03


@pytest.mark.slow
def test_the_default_as_it_ships_agrees_with_a_long_exact_run():
    ratios = exactness.compare(300)
    for name in ("function", "slope", "total"):
        assert ratios[f"{name}: gap"] < 0.5
        assert 0.75 < ratios[f"{name}: sd"] < 1.3


@pytest.mark.parametrize(("curvature", "is_undone"), [(0.01, False), (1e4, True), (np.nan, True)])
def test_a_transition_that_diverges_is_undone_and_shortens_the_step(curvature, is_undone):
    blocks = blocks_of(Network(2, ()))
    target = Target(None, 100, slope=lambda at, _: -curvature * at, blocks=blocks)
    sampler, key = sampler_for(methods.Annealed()), jax.random.key(0)
    state = sampler.start(target, jnp.full(3, 0.1), key)._replace(log_step=jnp.float32(0))
    after, undone = sampler.step(target, state, key, jnp.float32(1))
    assert undone == is_undone
    assert np.array_equal(after.position, state.position) == is_undone
    assert (after.log_step < 0) == is_undone


def test_the_noise_is_standardised_and_independent_between_places_and_steps():
    seeds = np.random.default_rng(0).integers(2**32, size=500, dtype=np.uint32)
    values = np.asarray(jax.vmap(lambda seed: annealed.noise(seed, 2000))(seeds), float)
    assert stats.kstest(values.ravel(), stats.triang(0.5, -(6**0.5), 2 * 6**0.5).cdf).pvalue > 0.01
    assert values.var() == pytest.approx(1, abs=0.005)
    for series in (values, values.T):
        correlations = np.corrcoef(series[:300])[np.triu_indices(300, 1)] * series.shape[1] ** 0.5
        assert correlations.std() == pytest.approx(1, abs=0.03)
        assert np.abs(correlations).max() < 5


@pytest.mark.parametrize(
    ("rows", "batches"), [(20, 1), (380, 1), (390, 2), (8000, 10), (10**6, 62)]
)
def test_a_small_table_is_one_batch(rows, batches):
    assert sampler_for(methods.Annealed()).batches(rows) == batches
