"""The likelihoods' machine code against JAX, and its elementary functions against NumPy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import model_of

from dubito import likelihoods as lk
from dubito import priors
from dubito.inference.density import Data, Density
from dubito.inference.rows import pack
from dubito.model.likelihoods.automatic import AutoFamily, Each
from dubito.model.model import Parameters
from dubito.model.registries import LIKELIHOODS
from dubito.model.terms.embeddings import Group
from dubito.model.terms.line import Line
from dubito.model.terms.network import Network
from dubito.model.units import Units

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it serves CPUs alone")
WIDE = np.sinh(np.linspace(-5, 5, 1024))
FAMILIES = [
    *("gaussian", "heteroscedastic", "normal_mixture", "log_normal", "gamma", "poisson"),
    *("inflated", "inflated(family=negative_binomial)", "inflated(family=beta,at=0/1)"),
    *("clipped(high=1)", "rounded(low=0,high=2)"),
]
SLOW = [
    "clipped(family=generalized_gamma,low=None,high=2)",
    "clipped(family=negative_binomial,low=None,high=2)",
]


def of_rows(function):
    """The function's values are the gradient of Σ w f(y) in the outputs w."""
    return lambda _, outputs, block, *__: outputs.values * function(block.y)


def slope(function, y):
    """With each row in a group of its own, the groups' entries are its output."""
    model = model_of(Network(1, ()), lk.Gaussian(), Group(0, len(y)), prior=priors.Gaussian())
    density = Density.fastest(model)
    x = np.column_stack([np.zeros(len(y)), np.arange(len(y))])
    data = Data(pack(x, y[None], np.ones((1, len(y)))), Units.identity(1))
    data, own = jax.tree.map(np.float32, data), of_rows(function)
    assert density.fused

    def total(entries):
        given = model.network.unflatten(jnp.zeros(2)), jnp.zeros((1, 1)), jnp.append(entries, 0)
        return density.total(own, Parameters(*given), data)

    unit = model.scaling.values(np.append(np.ones(len(y)), 0))[1]
    return jax.jit(jax.grad(total))(jnp.ones(len(y)))[1:] / unit, density.kernel(own, data)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", np.append(WIDE[4:], [-np.inf, np.inf, np.nan, 100])),
        ("expm1", WIDE**3 / 5e3),
        ("tanh", WIDE**3 / 5e3),
        ("sign", np.append(WIDE[1:], 0)),
        ("log", np.append(np.exp(WIDE[4:]), [0, -1, np.inf, np.nan])),
        ("log1p", np.expm1(np.maximum(WIDE**3 / 5e3, -10))),
    ],
)
def test_elementary_functions_are_exact_to_float32(name, x):
    with np.errstate(all="ignore"):
        expected = np.float32(getattr(np, name)(np.float64(np.float32(x))))
    found, kernel = slope(getattr(jnp, name), x)
    assert kernel is not None
    np.testing.assert_allclose(found, expected[1:], rtol=6e-7)


def check(likelihood, y, outcomes, bound=None):
    rng, weight = np.random.default_rng(0), np.random.default_rng(1).uniform(0.5, 2, y.shape)
    y, units = likelihood.for_sampling(y, likelihood.units(y, weight, True))
    data = Data(pack(rng.normal(size=(y.shape[1], 2)), y, weight), jax.tree.map(np.float32, units))
    sides = outcomes * likelihood.side_outputs
    network = Network(2, (3,), outputs=likelihood.outputs(outcomes), side_outputs=sides)
    model = replace(
        model_of(network, likelihood, Line(2), prior=priors.Gaussian()), output_bound=bound
    )
    fused = Density.fastest(model)
    position = np.float32(rng.normal(0, 0.4, model.draw_size))
    assert "dubito_gradient" in str(jax.make_jaxpr(fused.log_density)(position, data))
    found, expected = (
        jax.jit(jax.value_and_grad(own.log_density))(position, data)
        for own in (fused, Density(model))
    )
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-4 * np.abs(other).max(), equal_nan=False)


def targets(likelihood):
    y = np.random.default_rng(2).uniform(0.05, 0.95, 50)
    y = np.round(2 * y) if likelihood.support.whole else y
    y[: len(likelihood.support.atoms)] = likelihood.support.atoms
    return y


@pytest.mark.parametrize("name", FAMILIES + [pytest.param(n, marks=pytest.mark.slow) for n in SLOW])
def test_what_auto_can_choose_is_served_and_agrees(name):
    likelihood = AutoFamily(LIKELIHOODS.resolve(name))
    check(likelihood, targets(likelihood)[None], 1)


def test_several_targets_classes_and_a_bound_agree():
    pair = lk.Poisson(), lk.Heteroscedastic()
    check(Each(pair), np.array([targets(own) for own in pair]), 2, bound=1.0)
    check(lk.Bernoulli(), np.arange(50.0)[None] % 2, 2, bound=1.0)
    check(lk.Categorical(), np.arange(50.0)[None] % 4, 4)


def test_an_operation_that_it_lacks_is_left_to_xla():
    found, kernel = slope(jnp.cos, WIDE)
    assert kernel is None
    np.testing.assert_allclose(found, np.cos(WIDE[1:]), atol=1e-5)
