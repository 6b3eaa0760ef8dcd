import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.mcmc.integrators import IntegratorState, isokinetic_velocity_verlet
from scipy import stats

from dubito.inference.samplers.base import Target
from dubito.inference.samplers.mclmc import MCLMC, Point, _integrate, transition


def run(sampler, log_density, dimension, tuning=400, kept=4000):
    target = Target(log_density, jnp.float32(100), None, None, None)

    def step(state, index):
        key = jax.random.fold_in(jax.random.key(0), index)
        state, rejected = sampler.step(target, state, key, index / tuning)
        return state, (state, rejected)

    state = sampler.start(target, jnp.full(dimension, 0.1), jax.random.key(1))
    _, history = jax.lax.scan(step, state, jnp.arange(tuning + kept))
    return jax.tree.map(lambda part: np.asarray(part[tuning:]), history)


def test_it_recovers_a_badly_scaled_gaussian_and_stops_adapting():
    sd = jnp.geomspace(0.03, 1.5, 10)
    states, _ = run(MCLMC(), lambda x: -0.5 * jnp.sum((x / sd) ** 2), 10)
    np.testing.assert_allclose(states.position.std(axis=0), sd, rtol=0.1)
    assert np.ptp(states.step_size) == 0
    assert np.ptp(states.squared_gradient, axis=0).max() == 0


def test_the_bias_shrinks_with_the_step_size():
    def bias_and_step(energy_variance):
        states, _ = run(MCLMC(energy_variance), lambda x: -0.5 * jnp.sum(x**2), 100)
        return abs(states.position.var() - 1), states.step_size[0]

    (large, long_step), (small, short_step) = bias_and_step(0.03), bias_and_step(1e-5)
    assert short_step < long_step / 2
    assert small < 0.03 < large / 2


def test_steps_into_nan_are_undone_and_counted():
    def log_density(x):
        return jnp.where(x[0] > 1.5, jnp.nan, -0.5 * jnp.sum(x**2))

    states, rejected = run(MCLMC(), log_density, 5)
    assert rejected.sum() > 0
    assert states.position[:, 0].max() <= 1.5
    assert states.position[:, 1].std() > 0.7


def test_undone_steps_leave_the_distribution_as_it_is():
    def log_density(x):
        return jnp.where(x[0] > 0, jnp.nan, -0.5 * jnp.sum(x**2))

    def step(point, key):
        point, info = transition(log_density, point, key, 0.1, jnp.ones(5), 1.0)
        return point, (point.position[0], info.is_valid)

    start = Point.at(jnp.full(5, -0.5), jnp.zeros(5))
    _, (draws, sound) = jax.lax.scan(step, start, jax.random.split(jax.random.key(0), 100_000))
    assert sound.mean() < 0.9
    assert stats.kstest(-np.asarray(draws), stats.halfnorm.cdf).statistic < 0.015


def test_the_integrator_and_its_energy_errors_match_blackjax():
    def log_density(x):
        return -jnp.sum(jnp.cosh(x * jnp.arange(1, 7))) + x[0] * x[1]

    position, momentum, log_mass = 0.3 * np.random.default_rng(0).normal(size=(3, 6))
    start = (
        position,
        momentum / np.linalg.norm(momentum),
        *jax.value_and_grad(log_density)(position),
    )
    start, inverse_mass = [jnp.float32(part) for part in start], jnp.exp(log_mass)
    point, errors, *_ = _integrate(log_density, Point(*start), jnp.float32(0.2), inverse_mass)

    leapfrog = jax.jit(isokinetic_velocity_verlet(log_density, inverse_mass))
    state, expected = IntegratorState(*start), []
    for _ in errors:
        before, (state, gained) = state, leapfrog(state, 0.2)
        expected.append(gained - state.logdensity + before.logdensity)
    np.testing.assert_allclose(point.position, state.position, atol=2e-5)
    np.testing.assert_allclose(point.momentum, state.momentum, atol=2e-5)
    np.testing.assert_allclose(errors, expected, atol=2e-5)
    assert np.abs(errors).max() > 0.01


def test_the_middle_of_a_step_has_a_stiff_directions_own_variance():
    sds = jnp.append(jnp.full(4, 0.02), jnp.ones(396))

    def log_density(position):
        return -0.5 * jnp.sum((position / sds) ** 2)

    def advance(point, key):
        point, info = transition(log_density, point, key, 0.6, jnp.ones(400), 1.0)
        return point, jnp.stack([point.position, info.middle])[:, :4] / 0.02

    start = Point.at(sds * np.random.default_rng(0).normal(size=400), jnp.zeros(400))
    _, kept = jax.lax.scan(advance, start, jax.random.split(jax.random.key(0), 4000))
    ends, middles = kept[200:].var(axis=(0, 2))
    assert ends == pytest.approx(1 / (1 - (0.6 / 20 / 0.02) ** 2 / 4), rel=0.1)
    assert middles == pytest.approx(1, rel=0.1)
