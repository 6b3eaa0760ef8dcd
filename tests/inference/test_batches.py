import jax
import numpy as np
import pytest
from helpers import model_of

from dubito import likelihoods, priors
from dubito.inference.density import Data, Density
from dubito.inference.rows import Batches, pack
from dubito.model.terms.network import Network
from dubito.model.units import Units


@pytest.mark.parametrize(("rows", "number", "tolerance"), [(300, 4000, 0.01), (9000, 8, 1e-5)])
def test_batches_estimate_the_sum_over_all_rows(rows, number, tolerance):
    """In a large table, one pass of batches gives it exactly."""
    y = np.linspace(0, 1, rows)[None]
    batches = Batches(jax.device_put(pack(y.T, y, 1 + y)))
    picked = batches.pick(jax.random.key(0), number, 32 if rows < 1000 else 1024)
    taken = jax.vmap(batches.take)(picked)
    assert np.sum(taken.y * taken.weight) / number == pytest.approx(np.sum(y * (1 + y)), tolerance)


def test_a_sum_over_a_million_rows_is_accurate_in_float32():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10**6, 2)), 3 + rng.normal(size=(1, 10**6))
    model = Density(model_of(Network(2, ()), likelihoods.Gaussian(1.0), prior=priors.Gaussian()))
    data = Data(pack(x, y, np.ones_like(y)), Units.identity(1))
    value, gradient = jax.jit(jax.value_and_grad(model.log_density))(np.zeros(3, np.float32), data)
    assert float(value) == pytest.approx(-0.5 * np.sum(y**2 + np.log(2 * np.pi)), rel=5e-7)
    assert float(gradient[2]) == pytest.approx(y.sum(), rel=3e-6)
