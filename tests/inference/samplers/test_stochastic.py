import jax
import numpy as np
from blackjax.sgmcmc.diffusions import overdamped_langevin

from dubito.inference.samplers.stochastic import kick


def test_without_momentum_the_step_is_blackjaxs_langevin_step():
    key, position, gradient = jax.random.key(0), np.float32([1, 2, 3]), np.float32([3, -1, 0])
    expected = overdamped_langevin()(key, position, gradient, 0.1)
    step = kick(np.ones(3), gradient, jax.random.normal(key, (3,)), 0.1, friction=1.0)
    np.testing.assert_allclose(position + step, expected, rtol=1e-6)
