import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from dubito import likelihoods
from dubito.model.likelihoods.base import Outputs
from dubito.model.units import Units

UNITS = Units(*(np.array([[value]]) for value in (1.0, 0.5, 1.0, 0.1)))
CONTINUOUS = [
    likelihoods.Gaussian(),
    likelihoods.Gaussian(0.7),
    likelihoods.Heteroscedastic(),
    likelihoods.NormalMixture(),
    likelihoods.StudentT(),
    likelihoods.LogNormal(),
    likelihoods.Gamma(),
]


def some_outputs(likelihood, draws=3, rows=4):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.5, size=(draws, 1, rows))
    side = rng.normal(0, 3, size=(draws, likelihood.side_outputs or 1, rows))
    return Outputs(values, side, rng.normal(0, 0.3, size=(draws, 1, likelihood.parameter_count)))


def test_a_fixed_noise_scale_is_in_the_targets_units():
    likelihood = likelihoods.Gaussian(0.7)
    outputs = some_outputs(likelihood)
    expected = stats.norm(1 + 0.5 * outputs.values, 0.7)
    family = likelihood.distribution(outputs, UNITS)
    np.testing.assert_allclose(family.log_density(0.3), expected.logpdf(0.3))
    np.testing.assert_allclose(family.cdf(0.3), expected.cdf(0.3))


@pytest.mark.parametrize("likelihood", CONTINUOUS, ids=repr)
def test_sampling_and_prediction_use_the_same_density(likelihood):
    outputs, y = some_outputs(likelihood), np.array([[1.0, 2.0, 4.0, 9.0]])
    encoded, units = likelihood.for_sampling(y, UNITS)
    single = likelihood.distribution(*jax.tree.map(jnp.float32, (outputs, units)))
    expected = likelihood.distribution(outputs, UNITS).log_density(y) - np.log(units.unit)
    np.testing.assert_allclose(single.log_density(jnp.float32(encoded)), expected, 1e-5, 2e-5)


@pytest.mark.parametrize("likelihood", CONTINUOUS, ids=repr)
def test_moments_cdf_and_samples_follow_from_the_density(likelihood):
    family = likelihood.distribution(some_outputs(likelihood, 1, 1), UNITS)
    y = np.sinh(np.linspace(-7, 7, 200_001))
    density = np.exp(family.log_density(y)).ravel()
    np.testing.assert_allclose(family.density(y).ravel(), density, atol=1e-12)
    cdf = integrate.cumulative_trapezoid(density, y, initial=0)
    np.testing.assert_allclose(family.cdf(y).ravel(), cdf, atol=1e-5)
    mean = np.trapezoid(y * density, y)
    assert family.mean().item() == pytest.approx(mean, rel=1e-4)
    assert family.variance().item() == pytest.approx(
        np.trapezoid((y - mean) ** 2 * density, y), 1e-3
    )
    samples = family.of_draws(np.zeros(20_000, int)).sample(np.random.default_rng(0)).ravel()
    assert stats.kstest(samples, lambda x: np.interp(x, y, cdf)).pvalue > 0.001


@pytest.mark.parametrize("u", [-3.0, 0.0, 1.2])
def test_gamma_matches_scipy(u):
    outputs = Outputs(np.full((1, 1, 1), 0.4), None, np.full((1, 1, 1), u))
    shape = 1 / (0.5**2 * ((0.37 * np.exp(2 * u)) ** 2 + 1e-8))
    expected = stats.gamma(shape, scale=np.exp(1.2) / shape)
    y, found = expected.ppf([1e-9, 0.3, 1 - 1e-9]), likelihoods.Gamma().distribution(outputs, UNITS)
    np.testing.assert_allclose(found.log_density(y).ravel(), expected.logpdf(y), 1e-7)
    np.testing.assert_allclose(found.cdf(y).ravel(), expected.cdf(y))


def test_class_densities_match_scipy():
    logits, none = np.random.default_rng(0).normal(size=(3, 5)), np.empty(0)
    y = np.array([[0, 1, 1, 0, 1]])
    found = (
        likelihoods.Bernoulli().distribution(Outputs(logits[:1], none, none), UNITS).log_density(y)
    )
    np.testing.assert_allclose(found, stats.bernoulli(special.expit(logits[:1])).logpmf(y), 1e-5)
    found = (
        likelihoods.Categorical()
        .distribution(Outputs(logits, none, none), UNITS)
        .log_density(2 * y)
    )
    expected = np.log(special.softmax(logits, axis=0))[2 * y[0], range(5)]
    np.testing.assert_allclose(found[0], expected, 1e-5)


@pytest.mark.parametrize(("step", "expected"), [(1.0, 12**-0.5), (0.01, 0.0)])
def test_only_a_coarse_grid_sets_a_noise_floor(step, expected):
    y = step * np.round(np.random.default_rng(0).normal(size=(1, 3000)) / step)
    units = likelihoods.Heteroscedastic().units(y, np.ones_like(y), True)
    assert (units.rounding * units.scale).item() == pytest.approx(expected)


@pytest.mark.parametrize(("side", "usual", "sd"), [(5, 0.5, np.e / 2), (60, 0.5, 4), (60, 9, 9)])
def test_the_inputs_cannot_lift_the_noise_above_the_targets_range(side, usual, sd):
    y = np.array([[1.0, *[7] * 6, 13]])  # its range is four sds
    units, likelihood = Units.of(y, np.ones_like(y), True), likelihoods.Heteroscedastic()
    parameters = np.array([[[np.log(usual / 0.37) / 2, 0, 0, 0, 0]]])
    outputs = Outputs(np.zeros((1, 1, 1)), np.full((1, 1, 1), side), parameters)
    found = likelihood.learned_variance(outputs, units, likelihood.log_noise_factor(outputs))
    assert np.sqrt(found.item()) == pytest.approx(sd)
