import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from prior_oracles import PRIORS
from scipy import stats

from dubito import BNNRegressor, priors
from dubito.common.specs import to_json
from dubito.model import registries
from dubito.model.terms.network import Network

NETWORK = Network(1, (2,))


@pytest.mark.parametrize("name", PRIORS)
def test_draws_follow_the_definition(name):
    prior, oracle = PRIORS[name]
    rng = np.random.default_rng(0)
    found, expected = prior.draw(NETWORK, rng, 4000), oracle(rng, 4000)
    for statistic in (lambda w: w, lambda w: w * np.roll(w, 1, axis=1)):
        assert stats.ks_2samp(statistic(found), statistic(expected)).pvalue.min() > 1e-4


@pytest.mark.parametrize("name", sorted(set(PRIORS) - {"fixed_count"}))
def test_locate_undoes_weights(name):
    prior = PRIORS[name][0]
    flat = np.float32([0.3, -0.5, 0.1, 0.9, -1.2, 0.05, 0.7])
    back = jax.jit(lambda w: NETWORK.flatten(prior.weights(NETWORK, prior.locate(NETWORK, w))))
    np.testing.assert_allclose(back(flat), flat, atol=2e-3)


@pytest.mark.parametrize(
    ("log_density", "distribution"),
    [
        (lambda w: -2 * abs(w) ** 0.5, stats.gennorm(0.5, scale=0.25)),
        (lambda w: -w - jnp.exp(-w), stats.gumbel_r()),
        (lambda w: -jnp.log1p(w**2), stats.cauchy()),
        (lambda w: -0.5 * jnp.log(w) - w, stats.gamma(0.5)),
        (lambda w: -0.5 * ((w - 3) / 0.01) ** 2, stats.norm(3, 0.01)),
    ],
)
def test_a_custom_density_maps_normal_scores_to_its_quantiles(log_density, distribution):
    z, prior = np.float32([-4, -2.2, -0.7, 0.001, 0.3, 1.9, 4]), priors.Independent(log_density)
    weights = jax.jit(lambda z: prior.flat(NETWORK, z))(z)
    np.testing.assert_allclose(stats.norm.ppf(distribution.cdf(np.float64(weights))), z, atol=2e-3)


@pytest.mark.parametrize("name", sorted(set(PRIORS) - {"own", "cusp"}))
def test_it_survives_json(name):
    prior = PRIORS[name][0]
    assert registries.PRIORS.from_json(json.loads(json.dumps(to_json(prior)))) == prior


@pytest.mark.parametrize(
    ("prior", "log_delta"),
    [
        (priors.Gaussian(2.0), -np.log(2 * np.sqrt(2 * np.pi)) - 9 / 8),
        (priors.Laplace(2.0), -np.log(4) - 1.5),
        (priors.Cauchy(1.0), -np.log(10 * np.pi)),
        (priors.MultivariateGaussian(1.0, 4.0), -np.log(2 * np.sqrt(2 * np.pi)) - 2),
    ],
)
def test_log_delta(prior, log_delta):
    found = prior.assumption(kappa=3)
    assert found.holds
    assert found.log_delta == pytest.approx(log_delta)


def test_the_radial_bound_holds_at_a_corner():
    log_density = stats.halfnorm.logpdf(2**0.5) - np.log(2 * np.pi * 2**0.5)  # of two parameters
    assert log_density / 2 - 1 < priors.Radial().assumption().log_delta <= log_density / 2


@pytest.mark.parametrize(
    ("prior", "status"),
    [
        (priors.Uniform(), "not met"),
        (priors.Gaussian(fan_in=True), "not met"),
        (priors.SpikeAndSlab(), "not met"),
        (priors.Hierarchical(fan_in=True), "met"),
        (priors.Hierarchical(priors.UniformVariance(), fan_in=True), "not met"),
        (priors.Horseshoe(), "met"),
        (PRIORS["own"][0], "unknown"),
        (priors.InverseGamma(1, 1), "met"),
        (priors.InverseGamma(0.5, 1), "not met"),
        (priors.UniformVariance(), "unknown"),
    ],
)
def test_assumptions(prior, status):
    assert prior.assumption().status == status


def test_a_uniform_noise_prior_must_reach_twice_the_truth():
    assert priors.UniformVariance(4).assumption(true_variance=2).holds
    assert priors.UniformVariance(4).assumption(true_variance=2.1).holds is False


def test_prior_functions_can_be_seen_before_fitting():
    x = np.linspace(-2, 2, 9)[:, None]
    model = BNNRegressor((), prior=priors.Gaussian(2.0), standardize=False, random_state=0)
    draws = model.prior_predictive(x, draws=4000).function_draws()
    np.testing.assert_allclose(draws.std(axis=0), 2 * np.sqrt(1 + x[:, 0] ** 2), rtol=0.05)
    assert BNNRegressor().prior_predictive(x, draws=5).function_draws().shape == (5, 9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": "spike_and_slab", "method": "vi"}, "Use the method 'mclmc'"),
        ({"prior": priors.MultivariateGaussian(np.zeros(3))}, "has length 3"),
        ({"prior": "spike_and_slab:nonzero=99999"}, "Lower it"),
        ({"prior": priors.Independent(lambda w: -np.abs(w))}, "jax.numpy"),
        ({"prior": priors.Independent(lambda w: w**2)}, "not integrable"),
        ({"prior": priors.Independent(lambda w: -jnp.log1p(abs(w)))}, "not integrable"),
        ({"prior": priors.Independent(lambda w: -jnp.log(abs(w)) - w**2)}, "not integrable"),
        ({"prior": priors.Independent(lambda w: w * jnp.nan)}, "nowhere finite"),
        ({"prior": "independent:log_density=1"}, "given in Python"),
    ],
)
def test_what_cannot_work_is_refused(houses, arguments, message):
    with pytest.raises(ValueError, match=message):
        BNNRegressor(**arguments).fit(*houses)
