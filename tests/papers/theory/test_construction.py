"""Theorem 1 and Lemma B.8 as wholes. The oracle is a forward pass written here."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dubito import theory
from dubito.papers.studies.approximation import probes
from dubito.papers.studies.truths import figure_one, on_rows, weierstrass


def forward(network, x, slope):
    for weight, bias in zip(network.weights, network.biases, strict=True):
        out = x @ weight.T + bias
        x = np.where(out > 0, out, slope * out)
    return out[:, 0]


def growth(resolutions, values):
    return np.polyfit(np.log(resolutions), np.log(values), 1)[0]


@pytest.mark.parametrize(
    ("dim", "smoothness", "slope", "resolutions"),
    [
        (1, 0.5, 0.5, (8, 16, 32)),
        (1, 1.0, 0.1, (4, 8, 16)),
        (1, 2.0, 0.0, (3, 5, 8, 16)),
        (1, 3.5, 0.1, (3, 4, 6)),
        (2, 1.0, 0.1, (3, 5, 8)),
        (2, 1.5, 0.3, (4, 6, 9)),
        (3, 1.0, 0.1, (2, 3, 4)),
    ],
)
def test_error_width_depth_and_parameters_scale_as_stated(dim, smoothness, slope, resolutions):
    f = weierstrass(smoothness, dim) if smoothness % 1 else lambda x: jnp.sin(x.sum(-1) + 0.3)
    errors, widths, largest = [], [], []
    for m in resolutions:
        network, x = (
            theory.approximate(f, dim, smoothness, m, slope),
            probes(dim, smoothness, m, 400),
        )
        assert all(part.dtype == np.float64 for part in network.weights + network.biases)
        np.testing.assert_allclose(network(x), forward(network, x, slope), atol=1e-6)
        with jax.enable_x64(True):
            errors.append(np.abs(network(x) - f(x)).max())
        assert dim == 3 or len(network.weights) - 1 <= 12 + 6 * smoothness * np.log2(m)
        widths.append(max(map(len, network.biases)))
        largest.append(max(np.abs(part).max() for part in network.weights + network.biases))
    assert growth(resolutions, errors) == pytest.approx(-2 * smoothness, rel=0.2)
    assert growth(resolutions, widths) == pytest.approx(dim, rel=0.25)
    assert max(largest) < 1.5 * largest[0] < 20


def test_without_rescaling_the_parameters_grow():
    plain = theory.approximate(jnp.sin, 1, 1, 16, rescale=False)
    assert plain.largest_parameter > 16**4
    x = np.linspace(-1, 1, 99)[:, None]
    np.testing.assert_allclose(plain(x), theory.approximate(jnp.sin, 1, 1, 16)(x), atol=1e-6)


def test_f_is_needed_only_inside_the_box_of_any_size():
    network = theory.approximate(lambda x: jnp.sqrt(900 - x[0] ** 2), 1, 0.5, 16, half_width=30)
    x = np.linspace(-30, 30, 999)
    assert np.abs(network(x[:, None]) - np.sqrt(900 - x**2)).max() < 6
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        (lambda x: 0.0, lambda x: 0 * x[:, 0]),
        (lambda x: jnp.linalg.norm(x) ** 1.5, lambda x: np.hypot(*x.T) ** 1.5),
    ],
)
def test_a_constant_and_the_tip_of_a_cone(f, truth):
    x = probes(2, 1.5, 4, 300)
    assert np.abs(theory.approximate(f, 2, 1.5, 4)(x) - truth(x)).max() < 0.15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dim": 3, "resolution": 40, "negative_slope": 0}, "GiB of memory"),
        ({"smoothness": 6, "resolution": 8}, "float64 cannot resolve"),
        ({"dim": 4}, "1 to 3 inputs"),
        ({"resolution": 1}, "at least 2"),
        ({"negative_slope": 1}, "below 1"),
        ({"half_width": 0}, "positive"),
        ({"f": lambda x: jnp.log(x[0])}, "not finite"),
        ({"f": lambda x: np.sin(x[0])}, "jax.numpy"),
        ({"f": jnp.sin, "dim": 2}, "one number"),
    ],
)
def test_refusals_give_the_reason(arguments, message):
    with pytest.raises(ValueError, match=message):
        theory.approximate(**{"f": jnp.sum, "dim": 1, "smoothness": 1, "resolution": 4} | arguments)


def test_a_composition_has_the_rate_of_its_hardest_part():
    inner = [theory.Part(weierstrass(1.5, 1, k), [k], 1.5) for k in (0, 2)]
    whole, errors = theory.Part(lambda u: u[..., 0] * u[..., 1], inner, 2), []
    x, sizes = probes(3, 1.5, 4, 300), (4.0**8, 8.0**8)
    for n in sizes:
        network = theory.approximate_composition(whole, 3, n)
        errors.append(np.abs(network(x) - on_rows(whole, x)).max())
        assert network.largest_parameter < 12
    assert growth(sizes, errors) < -0.8 / 3
    with pytest.raises(ValueError, match="position below 2"):
        theory.approximate_composition(whole, 2, 100)


@pytest.mark.slow
def test_the_composition_of_figure_one():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 8))
    coarse, fine = (theory.approximate_composition(figure_one(), 8, n) for n in (1e3, 1e9))
    errors = [np.abs(each(x) - on_rows(figure_one(), x)).max() for each in (coarse, fine)]
    assert errors[1] < errors[0] / 5
    assert max(coarse.largest_parameter, fine.largest_parameter) < 12
