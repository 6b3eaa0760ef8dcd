import jax
import jax.numpy as jnp
import numpy as np

from dubito.methods import MCLMC
from dubito.samplers.base import Target


def run(sampler, log_density, dimension, tuning=400, kept=4000):
    target = Target(log_density, jnp.float32(100), None, None)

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
