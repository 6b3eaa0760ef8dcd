import numpy as np
import pytest
from helpers import TINY_X, tiny_network
from scipy.special import expit

from dubito.model.terms.network import Network


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("relu", lambda h: np.maximum(h, 0)),
        ("leaky_relu", lambda h: np.maximum(h, 0.3 * h)),
        ("tanh", np.tanh),
        ("silu", lambda h: h * expit(h)),
    ],
)
def test_forward_pass_matches_a_plain_one(name, activation):
    network = Network(1, (2,), activation=name, negative_slope=0.3)
    flat = np.random.default_rng(0).normal(size=(5, network.size))
    outputs = network(network.unflatten(flat), None, TINY_X.T)
    np.testing.assert_allclose(outputs[:, 0], tiny_network(flat, TINY_X, activation))


def test_flatten_undoes_unflatten():
    network = Network(3, (4, 5), outputs=2, side_outputs=2)
    flat = np.arange(2.0 * network.size).reshape(2, -1)
    assert network.size == 4 * 4 + 5 * 5 + 4 * 6
    np.testing.assert_array_equal(network.flatten(network.unflatten(flat)), flat)
