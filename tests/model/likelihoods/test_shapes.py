"""Each numeric distribution, held to its own density and masses, and those to SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from dubito import likelihoods as lk
from dubito.model.likelihoods.automatic import AutoFamily, Each
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.ranges import within
from dubito.model.registries import LIKELIHOODS
from dubito.model.units import Units
from dubito.prediction.mixture import PredictiveMixture
from dubito.prediction.mixture import crps as crps_of

UNITS = Units(*(np.array([[value]]) for value in (1.0, 0.5, 1.0, 0.0)))
NAMES = [
    *("gaussian", "heteroscedastic", "normal_mixture", "student_t", "log_normal", "gamma"),
    *("generalized_gamma", "beta(low=0.5,high=4)", "poisson", "negative_binomial"),
    *(
        "flexible",
        "flexible_gamma",
        "rounded(family=flexible)",
        "clipped(family=flexible_gamma,low=2)",
    ),
    "inflated(family=flexible_gamma)",
    "clipped(low=1)",
    "clipped(family=normal_mixture,low=0.8,high=1.4)",
    "clipped(family=student_t,low=0.8,high=1.4)",
    "clipped(family=log_normal,low=2,high=4)",
    "clipped(family=gamma,low=None,high=3)",
    "clipped(family=generalized_gamma,low=2,high=3.5)",
    "clipped(family=beta(low=0.5,high=4),low=2,high=3.5)",
    "clipped(family=poisson,low=1,high=4)",
    "clipped(family=negative_binomial,low=None,high=4)",
    "inflated",
    "inflated(family=negative_binomial)",
    "inflated(family=beta(high=4),at=0/4)",
    "inflated(family=heteroscedastic,at=1.2)",
    "inflated(family=clipped(low=1),at=1)",
    "clipped(family=inflated,low=None,high=3)",
    "rounded",
    "rounded(low=1,high=2)",
    "inflated(family=rounded(low=0))",
]


def some_outputs(likelihood, draws=1, seed=0):
    rng = np.random.default_rng(seed)
    return Outputs(
        rng.normal(0, 0.3, (draws, likelihood.main_outputs, 1)),
        rng.normal(0, 1, (draws, likelihood.side_outputs, 1)),
        rng.normal(0, 0.3, (draws, 1, likelihood.parameter_count)),
    )


def on_a_grid(distribution):
    """Points, and the probability of each, from the log density alone."""
    low, high, whole, atoms = distribution.support
    if whole:
        y = np.arange(-60.0, 400)
        return y, np.exp(distribution.log_density(y[None])).mean(axis=0)[0]
    edges = np.unique([*np.clip(1 + np.sinh(np.linspace(-9, 9, 100_001)) / 4, low, high), *atoms])
    y = np.append((edges[1:] + edges[:-1]) / 2, atoms)
    chances = np.exp(distribution.log_density(y[None])).mean(axis=0)[0]
    order = np.argsort(y)
    return y[order], (chances * np.append(np.diff(edges), np.ones(len(atoms))))[order]


@pytest.mark.parametrize("name", NAMES)
def test_all_else_follows_from_the_density_and_the_masses(name):
    likelihood = LIKELIHOODS.resolve(name)
    assert LIKELIHOODS.resolve(likelihood.text()) == likelihood
    each = likelihood.distribution(some_outputs(likelihood, draws=3), UNITS)
    pool = PredictiveMixture(each)
    y, chances = on_a_grid(each)
    cdf, mean = np.cumsum(chances), y @ chances
    assert cdf[-1] == pytest.approx(1, abs=1e-6)
    assert pool.moments[0].item() == pytest.approx(mean, abs=1e-4)
    assert pool.sd.item() ** 2 == pytest.approx((y - mean) ** 2 @ chances, rel=2e-3)

    levels = [0.001, 0.05, 0.3, 0.5, 0.9, 0.999]
    at = y[np.searchsorted(cdf, levels)]
    np.testing.assert_allclose([pool.quantile(q).item() for q in levels], at, atol=2e-3)
    before, after = pool.cdf_limits(at[None])[:, 0]
    np.testing.assert_allclose(pool.cdf(at[None])[0], after, atol=1e-12)
    np.testing.assert_allclose(after, cdf[np.searchsorted(y, at)], atol=1e-3)
    np.testing.assert_allclose(before, (cdf - chances)[np.searchsorted(y, at)], atol=1e-3)
    lower, upper = np.exp(each.tails(at[None]))
    np.testing.assert_allclose([lower, 1 - upper], [each.cdf(at[None])] * 2, atol=1e-5)
    for value in at[1::2]:
        short = np.maximum(value - y, 0)
        found = np.mean(each.shortfall(value), axis=(1, 2, 3))
        np.testing.assert_allclose(found, [short @ chances, short**2 @ chances], 2e-3, 1e-4)
        crps = np.diff(y) @ (cdf - (y >= value))[:-1] ** 2
        assert crps_of(pool, np.array([[value]])).item() == pytest.approx(crps, rel=2e-3)

    drawn = each.of_draws(np.arange(30_000) % 3).sample(np.random.default_rng(0)).ravel()
    np.testing.assert_allclose(np.mean(drawn[:, None] <= at, axis=0), after, atol=0.01)
    assert likelihood.supports(drawn).all()


@pytest.mark.parametrize("name", NAMES)
def test_sampling_sees_the_density_that_prediction_does(name):
    likelihood = LIKELIHOODS.resolve(name)
    outputs = some_outputs(likelihood)
    drawn = likelihood.distribution(outputs, UNITS).of_draws(np.zeros(30, int))
    y = np.append(drawn.sample(np.random.default_rng(0)), likelihood.support.atoms)[None]
    wild = (
        AutoFamily(likelihood).distribution(outputs, UNITS).log_density(np.array([[-50, 1e4, 2.5]]))
    )
    assert np.isfinite(wild).all()  # in prediction, no value is impossible
    expected = likelihood.distribution(outputs, UNITS).log_density(y)[0]
    encoded, units = jax.tree.map(jnp.float32, likelihood.for_sampling(y, UNITS))

    def log_density(outputs):
        found = likelihood.distribution(outputs, units).log_density(encoded)
        return found.sum(), found

    single = jax.tree.map(lambda part: jnp.float32(part[0]), outputs)
    gradient, found = jax.jit(jax.grad(log_density, has_aux=True))(single)
    jacobian = np.where(likelihood.support.is_atom(y), 0, np.log(units.unit))
    np.testing.assert_allclose(found + jacobian, expected, rtol=1e-4, atol=1e-4)
    assert np.isfinite(expected).all()
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(gradient))


@pytest.mark.parametrize("u", [-1.2, -0.5, 0.0, 2.0])
def test_the_generalized_gamma_matches_scipy(u):
    outputs = Outputs(np.zeros((1, 1, 1)), np.zeros((1, 1, 1)), np.array([[[0.8, 0, u]]]))
    found = lk.GeneralizedGamma().distribution(outputs, UNITS)
    sd, skew = 0.5 * np.hypot(0.37 * np.exp(1.6), 1e-4), 0.3 + 0.6 * u
    skew = max(skew, -0.4 / (sd + sd**3 / 2))  # the heaviest tail, which binds for the first u
    if abs(skew) < 1e-9:
        expected = stats.lognorm(sd, scale=np.exp(1 - sd**2 / 2))
    else:
        unscaled = stats.gengamma(skew**-2, skew / sd)
        expected = stats.gengamma(skew**-2, skew / sd, scale=np.e / unscaled.mean())
    y, tolerance = expected.ppf([0.001, 0.3, 0.999]), 0.01 if abs(skew) < 1e-9 else 1e-7
    np.testing.assert_allclose(found.log_density(y).ravel(), expected.logpdf(y), tolerance)
    np.testing.assert_allclose(found.cdf(y).ravel(), expected.cdf(y), tolerance)
    assert found.mean().item() == pytest.approx(np.e)


def test_the_inputs_add_at_most_two_to_the_log_variance():
    sides, usual = np.array([[[-2.5, 2.5, 4, 25]]]), 0.5 * 0.37 * np.exp(1.6)
    outputs = Outputs(0 * sides, sides, np.array([[[0.8, 0, -0.5]]]))
    sds = lk.GeneralizedGamma().distribution(outputs, UNITS).sd
    expected = [usual * np.exp(-0.5), usual * np.exp(0.5), *[np.sqrt(usual**2 + 2)] * 2]
    np.testing.assert_allclose(sds.ravel(), expected, rtol=1e-6)


def test_the_beta_matches_scipy():
    outputs = Outputs(np.full((1, 1, 1), -1.0), np.zeros((1, 1, 1)), np.zeros((1, 1, 2)))
    found = lk.Beta(10, 30).distribution(outputs, UNITS)
    precision = 0.05 + 1 / (0.5**2 * (0.37**2 + 1e-8) * special.expit(1) * special.expit(-1))
    expected = stats.beta(*precision * special.expit([0.5, -0.5]), 10, 20)
    y = expected.ppf([1e-9, 0.3, 1 - 1e-9])
    np.testing.assert_allclose(found.log_density(y).ravel(), expected.logpdf(y))


@pytest.mark.parametrize("sd", [0.1, 0.6, 3.0, 40.0])
def test_a_rounded_normals_moments_at_any_spread(sd):
    outputs = Outputs(np.full((1, 1, 1), 2.6), None, None)
    found = lk.Rounded(lk.Gaussian(sd), 0).distribution(outputs, UNITS)
    values = np.arange(1000.0)
    masses = np.diff(stats.norm.cdf(values + 0.5, 2.3, sd), prepend=0)
    assert found.mean().item() == pytest.approx(values @ masses, abs=2e-3)
    assert found.variance().item() == pytest.approx(np.cov(values, aweights=masses, ddof=0), 3e-3)


def test_an_end_without_a_pile_moves_the_mass_and_leaves_the_density():
    outputs, y = some_outputs(lk.Gaussian()), np.array([[1.0, 1.3]])
    plain, held = (
        own.distribution(outputs, UNITS)
        for own in (lk.Gaussian(), within(lk.Gaussian(), 1, np.inf))
    )
    np.testing.assert_array_equal(held.log_density(y), plain.log_density(y))
    assert PredictiveMixture(held).quantile(0.01).item() == 1
    expected = 1 + integrate.quad(lambda y: 1 - plain.cdf(y).item(), 1, 20)[0]
    assert held.mean().item() == pytest.approx(expected)


def test_each_target_gets_its_own_outputs_and_units():
    parts = lk.Inflated(), lk.Poisson(), lk.NormalMixture()
    each, y = Each(parts), np.array([[0, 2.5, 7.0], [1, 0, 3], [-1, 0.3, 2]])
    units, rng = each.units(y, np.ones_like(y), True), np.random.default_rng(0)
    outputs = Outputs(*(rng.normal(size=(2, *shape)) for shape in ((6, 3), (21, 3), (3, 9))))
    found = each.distribution(outputs, units).log_density(y)
    for k, own in enumerate(parts):
        given = Outputs(
            outputs.values[:, k::3][:, : own.main_outputs],
            outputs.side[:, k::3][:, : own.side_outputs],
            outputs.parameters[:, [k], : own.parameter_count],
        )
        alone = own.distribution(given, own.units(y[[k]], np.ones((1, 3)), True))
        np.testing.assert_allclose(found[:, [k]], alone.log_density(y[[k]]))
