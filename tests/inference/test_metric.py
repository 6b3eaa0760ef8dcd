"""The Kronecker-factored metric against NumPy, with the machine code and without it."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from dubito.inference import metric
from dubito.inference.density import blocks_of
from dubito.inference.metric import Sides
from dubito.model.terms.network import Network

NETWORKS = [Network(3, ()), Network(5, (7, 32), side_outputs=2), Network(70, (80, 9))]


@pytest.fixture(params=["1", "0"], ids=["machine code", "XLA"], autouse=True)
def backend(request, monkeypatch):
    monkeypatch.setenv("DUBITO_FUSED", request.param)
    metric.calls._registered.cache_clear()
    yield
    metric.calls._registered.cache_clear()


def parts(blocks):
    return [own[:a, :b] for (a, b), own in zip(blocks.shapes, blocks.places, strict=True) if a]


@pytest.mark.parametrize("network", NETWORKS, ids=Network.describe)
def test_a_rotation_is_the_kronecker_product_on_each_block_and_leaves_the_rest(network):
    rng, blocks = np.random.default_rng(0), blocks_of(network)
    assert sorted(np.concatenate([own.ravel() for own in parts(blocks)])) == [*range(network.size)]
    vector, axes = rng.normal(size=network.size + 5), [*map(np.array, Sides.identity(blocks))]
    expected = vector.copy()
    for k, places in enumerate(parts(blocks)):
        left, right = (
            stats.ortho_group.rvs(n, random_state=rng) if n > 1 else -np.eye(1)
            for n in places.shape
        )
        axes[0][k, : len(left), : len(left)], axes[1][k, : len(right), : len(right)] = left, right
        expected[places.ravel()] = np.kron(left, right).T @ vector[places.ravel()]
    found = metric.rotated(blocks, Sides(*axes), jnp.float32(vector))
    np.testing.assert_allclose(found, expected, atol=2e-5)
    back = metric.rotated(blocks, Sides(*axes).transposed, found)
    np.testing.assert_allclose(back, vector, atol=2e-5)


@pytest.mark.parametrize("network", NETWORKS[:2], ids=Network.describe)
def test_one_gradients_axes_are_its_singular_vectors_and_keep_clear_of_the_padding(network):
    rng, blocks = np.random.default_rng(0), blocks_of(network)
    gradient, other = jnp.float32(rng.normal(size=(2, network.size)))
    factors = metric.observed(blocks, Sides.identity(blocks), gradient, 1.0)
    axes = metric.eigenvectors(blocks, factors)
    found = np.abs(metric.rotated(blocks, axes, gradient))
    for places in parts(blocks):
        expected = np.zeros(places.shape)
        np.fill_diagonal(expected, np.linalg.svd(gradient[places], compute_uv=False))
        np.testing.assert_allclose(found[places], expected, atol=5e-3)
    length = np.linalg.norm(metric.rotated(blocks, axes, other))
    assert length == pytest.approx(np.linalg.norm(other), rel=1e-5)
