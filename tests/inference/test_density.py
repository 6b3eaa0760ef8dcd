import jax
import numpy as np
import pytest
from helpers import model_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dubito import likelihoods, priors
from dubito.inference.density import Data, Density
from dubito.inference.rows import pack, padded_size
from dubito.model.priors.auto import Auto
from dubito.model.terms.line import Line
from dubito.model.terms.network import Network
from dubito.model.units import Units

LINEAR = Density(model_of(Network(2, ()), likelihoods.Gaussian(0.5), prior=priors.Gaussian(2.0)))


def make_data(x, y, weight=None):
    weight = np.ones(len(y)) if weight is None else weight
    return Data(pack(x, y[None], weight[None]), Units.identity(1))


@given(st.integers(1, 10**7))
def test_padding_wastes_at_most_an_eighth(rows):
    assert rows <= padded_size(rows) <= max(rows + 31, rows * 1.125)


@pytest.mark.parametrize("rows", [20, 5000])
def test_log_density_matches_scipy_whatever_the_padding_and_blocks(rows):
    rng = np.random.default_rng(0)
    x, y, positions = rng.normal(size=(rows, 2)), rng.normal(size=rows), rng.normal(size=(2, 3))
    expected = [
        stats.norm(x @ w[:2] + w[2], 0.5).logpdf(y).sum() + stats.norm(0, 2).logpdf(w).sum()
        for w in 2 * positions
    ]
    with jax.default_matmul_precision("highest"):
        found = [jax.jit(LINEAR.log_density)(position, make_data(x, y)) for position in positions]
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1], rel=1e-4)


def test_a_weight_counts_as_repeated_rows():
    rng = np.random.default_rng(0)
    x, y, counts = rng.normal(size=(9, 2)), rng.normal(size=9), rng.integers(0, 4, 9)
    log_density = jax.jit(LINEAR.log_density)
    weighted = log_density(np.ones(3), make_data(x, y, counts))
    repeated = log_density(np.ones(3), make_data(x.repeat(counts, axis=0), y.repeat(counts)))
    assert float(weighted) == pytest.approx(float(repeated), rel=1e-5)


def test_the_blockwise_gradient_matches_finite_differences():
    network = Network(2, (3, 3), side_outputs=1, activation="tanh")
    model = Density(model_of(network, likelihoods.Heteroscedastic(), Line(2)))
    rng = np.random.default_rng(0)
    data = make_data(rng.normal(size=(4100, 2)), rng.normal(size=4100))
    position = 0.5 * rng.normal(size=Auto().size(network) + 5 + 5)
    with jax.enable_x64(True):
        log_density = jax.jit(model.log_density)
        gradient = jax.jit(jax.grad(model.log_density))(position, data)
        steps = 1e-6 * np.eye(len(position))
        expected = [
            (log_density(position + h, data) - log_density(position - h, data)) for h in steps
        ]
        np.testing.assert_allclose(gradient, np.array(expected) / 2e-6, rtol=1e-5, atol=1e-4)
