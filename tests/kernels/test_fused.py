"""The fused CPU code against the plain network, which JAX differentiates."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_agrees, linear_posterior, linear_problem, model_of

from dubito import BNNRegressor, likelihoods, priors
from dubito.common.notes import Note
from dubito.forecast.terms import Holiday, RandomWalk, Season
from dubito.inference import warm_start
from dubito.inference.density import Data, Density, log_likelihood, packed
from dubito.inference.rows import pack
from dubito.kernels.llvm import calls, library
from dubito.model import kernel_instructions
from dubito.model.model import Parameters
from dubito.model.terms.curve import Curve
from dubito.model.terms.embeddings import Category, Group
from dubito.model.terms.line import Line
from dubito.model.terms.network import Network

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it serves CPUs alone")
CASES = [
    (
        Network(7, (7, 5), outputs=2, side_outputs=2, activation="tanh"),
        [Line(5), Curve(0, 8, among=2), Curve(0, 32, among=2), Category(0, 5), Group(0, 7)],
        64,
    ),
    (Network(13, (33, 1, 6), side_outputs=1, negative_slope=0.3), [], 45),
    (Network(1, (2,), outputs=5, activation="relu"), [Curve(0, 4)], 2),
    (Network(4, ()), [Category(0, 4, feeds=0), Group(0, 3), Group(0, 40, 1)], 1500),
    (Network(3, (4,)), [Category(0, 3, feeds=1), Category(0, 9)], 70),
    (Network(3, (4,)), [RandomWalk(0, 24, roots=3), RandomWalk(0, 5, roots=5), Season(0, 4)], 90),
    (Network(3, (4,)), [Holiday(0, 420, feeds=1), Holiday(0, 420)], 90),
]


def problem(network, terms, rows):
    """A model, its design, its data and a position."""
    rng = np.random.default_rng(0)
    likelihood = likelihoods.Heteroscedastic() if network.side_outputs else likelihoods.Gaussian()
    model = model_of(network, likelihood, *terms)
    places = [
        rng.uniform(0, own.size - 0.01, rows)
        if own.interpolates
        else rng.integers(own.size, size=rows)
        for own in terms
        if own.lines
    ]
    x = np.float32([*rng.normal(size=(model.number_count, rows)), *places])
    y = rng.normal(size=(network.outputs, rows))
    y, units = likelihood.for_sampling(y, likelihood.units(y, np.ones_like(y), True))
    data = jax.tree.map(np.float32, Data(pack(x.T, y, np.ones_like(y)), units))
    size = model.draw_size + model.prior.size(network) - network.size
    assert Density.fastest(model).fused
    return model, x, data, np.float32(rng.normal(0, 0.5, size))


def outputs_of(model, draws, x):
    orders = kernel_instructions.instructions_for(model, model.rest_start)
    return calls.outputs(orders, kernel_instructions.slope_of(model.network))(draws, x[None], [0])


def assert_close(found, expected):
    for own, other in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(own, other, atol=3e-5 * np.abs(other).max(), equal_nan=False)


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(case[0])[:30])
def test_values_and_gradients_agree(case):
    model, x, data, position = problem(*case)
    found, expected = (
        jax.jit(jax.value_and_grad(own.log_density))(position, data)
        for own in (Density(model, True), Density(model))
    )
    assert_close(found, expected)

    draws = np.array([Density(model).draw(position)])
    weights, _, rest = model.unpack(draws.astype(float))
    assert_close(
        outputs_of(model, draws, x), model.evaluate(weights, model.prepared(rest), x[None])
    )


def test_a_packed_model_is_the_same_model():
    model, _, data, position = problem(*CASES[0])
    own, arrays, kept = packed(Density(model), data, warm_start.fit_of_rows)
    scales = np.arange(model.network.size, model.prior.size(model.network))
    places = np.insert(kept, scales[0], np.setdiff1d(np.arange(len(position)), kept))
    padded = np.zeros(own.size, np.float32)
    padded[places] = position
    value, gradient = jax.jit(jax.value_and_grad(own.log_density))(padded, arrays)
    expected = jax.jit(jax.value_and_grad(Density(model).log_density))(position, data)
    assert_close((value, gradient[places]), expected)
    assert_close(own.draw(padded, arrays)[kept], Density(model).draw(position))


def test_tables_of_other_shapes_share_the_packed_program():
    each = [problem(*case) for case in CASES[2:4]]
    one, other = (
        packed(Density(model), data, warm_start.fit_of_rows) for model, _, data, _ in each
    )
    assert one[0] == other[0]
    assert jax.tree.map(np.shape, one[1]) == jax.tree.map(np.shape, other[1])


def test_units_past_the_width_in_use_are_left_out():
    network = Network(2, (9, 9), activation="tanh")
    model, _, data, position = problem(network, [], 32)
    flat, mask = position[: network.size], network.width_needed() <= 5

    def total(flat, fused, widths=None):
        weights = network.unflatten(flat)._replace(in_use=widths)
        parameters = Parameters(weights, jnp.zeros(model.noise_shape), jnp.zeros(0))
        return Density(model, fused).total(log_likelihood, parameters, data)

    value, gradient = jax.value_and_grad(total)(flat * mask, False)
    found = jax.value_and_grad(total)(flat, True, jnp.array([5.0, 5.0]))
    assert_close(found, (value, gradient * mask))


def test_its_tanh_is_exact_to_float32_and_keeps_nan():
    network, x = Network(1, (1,), activation="tanh"), np.float32([np.sinh(np.linspace(-6, 6, 999))])
    x[0, 0] = np.nan
    model = model_of(network, likelihoods.Gaussian(1.0))
    (found,) = outputs_of(model, np.float32([[1, 0, 1, 0]]), x)
    np.testing.assert_allclose(found, np.tanh(x.astype(float)), atol=4e-7, equal_nan=True)


def test_a_fit_is_right_without_it(monkeypatch):
    monkeypatch.setenv("DUBITO_FUSED", "0")
    monkeypatch.setattr(calls, "_installed", None)
    x, y, x_new = linear_problem()
    model = BNNRegressor((), prior=priors.Gaussian(1.25), likelihood=likelihoods.Gaussian(0.5))
    model.set_params(standardize=False, random_state=0).fit(x, y)
    assert_agrees(model, x_new, linear_posterior(x, y, x_new, 1.25, 0.5))


def test_a_failure_to_set_it_up_is_a_note(monkeypatch):
    def refuse(*_):
        raise OSError("no executable memory")

    monkeypatch.setattr(library, "for_python", refuse)
    with pytest.warns(Note, match="no executable memory"):
        assert calls._installed.__wrapped__("outputs") is None


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [4, 16])
def test_the_code_for_other_processors_agrees_too(lanes):
    """A process can register its handlers only once."""
    code = (
        "import sys, pytest; from dubito.kernels.llvm import library\n"
        f"library._lanes = lambda features: {lanes}\n"
        f"sys.exit(pytest.main([{__file__!r}, '-qk', 'values_and_gradients']))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"{len(CASES)} passed" in result.stdout, result.stdout
