"""The fused CPU code against the plain network, which JAX differentiates."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_agrees, linear_posterior, linear_problem

from dubito import BNNRegressor, likelihoods, priors
from dubito.common.notes import Note
from dubito.model.fused import library, passes
from dubito.model.network import Network

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it serves CPUs alone")
NETWORKS = [
    (Network(3, (7, 5), 2, 2, "tanh", linear_path=True), 64),
    (Network(13, (33, 1, 6), 1, 1, "leaky_relu", 0.3), 45),
    (Network(1, (2,), 5, 0, "relu"), 1),
    (Network(4, ()), 96),
]


def both(network, flat, x, widths=None, mask=1.0):
    def summed(function):
        def total(flat):
            values = jnp.concatenate(function(network.unflatten(flat)))
            return jnp.sum(jnp.sin(values)), values

        return jax.jit(jax.grad(total, has_aux=True))

    assert passes.serves(network)
    fused = summed(
        lambda weights: network.join(
            passes.evaluate(network, passes.code_of(network), weights._replace(in_use=widths), x)
        )
    )(flat)
    return fused, summed(lambda weights: network(weights, x))(flat * mask)


@pytest.mark.parametrize(("network", "rows"), NETWORKS, ids=lambda n: str(n)[:30])
def test_values_and_gradients_agree(network, rows):
    rng = np.random.default_rng(0)
    flat, x = (np.float32(rng.normal(size=s)) for s in (network.size, (network.inputs, rows)))
    for found, expected in zip(*both(network, flat / 2, x), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max())


def test_units_past_the_width_in_use_are_left_out():
    network, rng = Network(2, (9, 9), activation="tanh"), np.random.default_rng(0)
    flat, x = np.float32(rng.normal(size=network.size)), np.float32(rng.normal(size=(2, 32)))
    mask = network.width_needed() <= 5
    fused, plain = both(network, flat, x, jnp.array([5.0, 5.0]), mask)
    np.testing.assert_allclose(fused[1], plain[1], atol=1e-5)
    np.testing.assert_allclose(fused[0], plain[0] * mask, atol=1e-4)


def test_its_tanh_is_exact_to_float32_and_keeps_nan():
    network, x = Network(1, (1,), activation="tanh"), np.float32([np.sinh(np.linspace(-6, 6, 999))])
    x[0, 0] = np.nan
    assert passes.serves(network)
    (found,) = passes.evaluate(
        network, passes.code_of(network), network.unflatten(np.float32([1, 0, 1, 0])), x
    )
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), atol=4e-7, equal_nan=True)


def test_a_fit_is_right_without_it(monkeypatch):
    monkeypatch.setenv("DUBITO_FUSED", "0")
    monkeypatch.setattr(passes, "evaluate", None)
    x, y, x_new = linear_problem()
    model = BNNRegressor((), prior=priors.Gaussian(1.25), likelihood=likelihoods.Gaussian(0.5))
    model.set_params(standardize=False, random_state=0).fit(x, y)
    assert_agrees(model, x_new, linear_posterior(x, y, x_new, 1.25, 0.5))


def test_a_failure_to_set_it_up_is_a_note(monkeypatch):
    def refuse():
        raise OSError("no executable memory")

    monkeypatch.setattr(library, "install", refuse)
    with pytest.warns(Note, match="no executable memory"):
        assert passes._engine.__wrapped__() is None


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [4, 16])
def test_the_code_for_other_processors_agrees_too(lanes):
    """A process can register its handlers only once."""
    code = (
        "import sys, pytest; from dubito.model.fused import library\n"
        f"library._lanes = lambda features: {lanes}\n"
        f"sys.exit(pytest.main([{__file__!r}, '-qk', 'values_and_gradients']))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "4 passed" in result.stdout, result.stdout
