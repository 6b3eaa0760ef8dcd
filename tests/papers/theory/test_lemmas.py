"""Each lemma of Appendix A against its stated error, width and depth."""

import jax.numpy as jnp
import numpy as np
import pytest

from dubito.papers.theory.construction.cells import Cells, Grid, coefficients
from dubito.papers.theory.construction.circuit import (
    Circuit,
    ExplicitNetwork,
    gate,
    identity,
    indicator,
    multiply,
    polynomial,
    product,
    relu,
    rescaled,
    square,
)

pytestmark = pytest.mark.parametrize("slope", [0.0, 0.1, 0.7])
X = np.vstack([np.random.default_rng(0).uniform(-1, 1, (3000, 3)), [[1, 1, 1], [-1, 1, 0]]])


def built(slope, write, dim=3):
    circuit = Circuit(dim, slope)
    return circuit.network(write(circuit.inputs))


def assert_size(network, depth, most_width):
    assert network.depth == depth
    assert network.width <= most_width


def test_a1_rescaling_keeps_the_function_and_levels_the_layers(slope):
    rng = np.random.default_rng(0)
    weights = [g * rng.normal(size=s) for g, s in ((1e6, (4, 3)), (1, (5, 4)), (1e-3, (1, 5)))]
    network = ExplicitNetwork(weights, [rng.normal(size=len(w)) for w in weights], slope)
    np.testing.assert_allclose(rescaled(network)(X), network(X), atol=1e-9)
    assert np.ptp([np.abs(w).max() for w in rescaled(network).weights]) < 1e-9


def test_a2_identity_and_relu(slope):
    for lemma, expected in ((identity, X[:, 0]), (relu, np.maximum(X[:, 0], 0))):
        network = built(slope, lambda x, lemma=lemma: lemma(x[0]))
        np.testing.assert_allclose(network(X), expected, atol=1e-15)
        assert_size(network, 1, 2)
        assert network.largest_parameter <= 1 / (1 - slope**2)


def test_a3_indicator_and_test(slope):
    low, side, steepness = np.array([-0.5, 0.0]), 0.8, 20
    depth = np.minimum(X[:, :2] - low, low + side - X[:, :2]).min(axis=1)
    clear = (depth < 0) | (depth > 1 / steepness)
    for write, value, width in (
        (lambda x: indicator(x[:2], low, side, steepness), 1.0, 4 * 2),
        (lambda x: gate(x[:2], low, side, steepness, 3 * x[2], 3), 3 * X[:, 2], 8 * 2 + 4),
    ):
        network = built(slope, write)
        gaps = np.abs(network(X) - value * (depth >= 0))
        assert gaps[clear].max() < 1e-12 < gaps[~clear].max()
        assert np.all(gaps <= np.abs(value) + 1e-12)
        assert_size(network, 2, width)


@pytest.mark.parametrize("stages", [1, 3, 7])
def test_a4_square_product_and_polynomial(slope, stages):
    a, b, c = X.T
    for write, expected, errors, rounds, width in (
        (lambda x: square(x[0], stages), a**2, 1, 1, 10),
        (lambda x: multiply(*x[:2], stages), a * b, 1, 1, 24),
        (lambda x: product(x, stages), a * b * c, 2, 2, 24 * 3),
        (
            lambda x: polynomial(x[:2], {(0, 0): (2, x[2]), (2, 1): (-1, x[2])}, stages),
            2 * c - a**2 * b * c,
            3,
            2,
            24 * 4 * 2,
        ),
    ):
        network = built(slope, write)
        assert 0.3 < np.abs(network(X) - expected).max() * 4**stages <= errors + 1e-9
        assert_size(network, rounds * stages, width)
        assert network.largest_parameter <= 8 / (1 - slope**2)


@pytest.mark.parametrize(("dim", "m"), [(1, 4), (1, 7), (2, 3)])
def test_a5_to_a8_on_one_grid(slope, dim, m):
    """For β = 2, on points in and around the strips."""
    grid = Grid.shifted(dim, m, 2.0, 1.0)[-1]
    (table,) = coefficients(lambda x: jnp.sin(x.sum()), [grid])
    side, strip, rng = 4 / m**2, m**-6.0, np.random.default_rng(0)
    faces = np.round((X[:, :dim] - grid.origin) / side) * side + grid.origin
    x = np.vstack([X[:, :dim], faces + strip * rng.integers(-12, 13, faces.shape) / 4.1])
    x = x[np.abs(x).max(axis=1) <= 1]
    f, u = np.sin(x.sum(axis=1)), (x - grid.origin) / side % 1
    distance = side * np.minimum(u, 1 - u).min(axis=1) / strip
    weight, bits = np.prod(1 - np.abs(2 * u - 1), axis=1), 2 * np.log2(m)
    cells = Cells(Circuit(dim, slope).inputs, grid, table)
    a5, a6, a7, a8 = (
        cells.x[0].circuit.network(write())
        for write in (cells.taylor, cells.check, cells.weight, cells.weighted)
    )

    remainder = (dim * side) ** 2 / 2 + dim * side * 4**-bits
    assert np.abs(a5(x) - f)[distance > 1].max() <= remainder
    assert np.abs(a5(x) - f)[distance < 1].max() > 0.1, "the strips do go wrong"
    assert np.abs(a5(x)).max() <= cells.bound + 1e-6
    assert_size(a5, 5 + np.ceil(bits), 2 * dim + (8 * dim + 4) * m**dim * (2 * dim + 1))

    assert a6(x)[distance < 1] == pytest.approx(1, abs=1e-3)
    assert a6(x)[distance > 2] == pytest.approx(0, abs=1e-6)
    assert np.abs(a6(x) - 0.5).max() < 0.5 + 1e-3
    assert_size(a6, 5, 2 * dim + (4 * dim**2 + 8 * dim) * m**dim)

    assert np.abs(a7(x) - weight)[distance > 1].max() <= m**-4
    assert np.abs(a7(x)).max() <= 1 + 1e-6
    assert_size(a7, 5 + (dim - 1) * np.ceil(2 * bits), 2 * dim + dim * (8 * dim + 4) * m**dim)

    assert np.abs(a8(x) - weight * f).max() <= remainder + 2 * m**-4
    assert_size(a8, max(a5.depth + 1, a7.depth) + np.ceil(2 * bits), a5.width + a6.width + a7.width)
