"""Censoring, known errors, exposure, trials and order, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from dubito import likelihoods as lk
from dubito.data.bounds import Bounds
from dubito.model.likelihoods.base import Outputs
from dubito.model.likelihoods.censored import observed
from dubito.model.registries import LIKELIHOODS
from dubito.model.units import Units
from dubito.prediction import mixture
from dubito.prediction.mixture import PredictiveMixture

UNITS = Units(*(np.array([[value]]) for value in (1.0, 0.5, 1.0, 0.0)))


def given(likelihood, value=0.4, parameter=0.0, **fields):
    """On JAX's arrays if the value is one."""
    likelihood, xp = LIKELIHOODS.resolve(likelihood), jnp if isinstance(value, jax.Array) else np
    fields = {name: xp.atleast_2d(xp.asarray(own)) for name, own in fields.items()}
    rows = max([1, *(own.shape[1] for own in fields.values())])
    outputs = Outputs(
        value * xp.ones((1, likelihood.main_outputs, rows)),
        xp.zeros((1, likelihood.side_outputs, rows)),
        parameter * xp.ones((1, 1, likelihood.parameter_count)),
        fields,
    )
    return observed(likelihood.distribution(outputs, UNITS), fields)


def with_slopes(function, point):
    return jax.jit(lambda at: (function(at), jax.jacrev(function)(at)))(jnp.array(point))


def oracle(name):
    own = given(name, trials=60.0)
    mean, variance = own.mean().item(), own.variance().item()
    if name == "student_t":
        return stats.t(own.df.item(), mean, own.scale.item())
    return {
        "gaussian": stats.norm(mean, variance**0.5),
        "log_normal": stats.lognorm(0.185, scale=np.exp(1.2)),
        "gamma": stats.gamma(mean**2 / variance, scale=variance / mean),
        "poisson": stats.poisson(mean),
        "negative_binomial": stats.nbinom(mean**2 / (variance - mean + 1e-12), mean / variance),
        "binomial": stats.binom(60, special.expit(1.2)),
    }[name]


@pytest.mark.parametrize(
    "name",
    ["gaussian", "student_t", "log_normal", "gamma", "poisson", "negative_binomial", "binomial"],
)
def test_censored_rows_far_into_the_tails(name):
    truth = oracle(name)
    at = np.append(truth.ppf([1e-15, 1e-4, 0.3]), truth.isf([0.3, 1e-4, 1e-15]))
    at = np.unique(at[at < 60] if name == "binomial" else at)
    far = np.full(len(at), np.inf)
    low, high = np.r_[-far, at, at[:-1], at[2]], np.r_[at, far, at[1:], at[2]]
    strict = np.isinf(high)
    whole = LIKELIHOODS.resolve(name).support.whole
    starts = at[:-1] - whole
    between = np.where(
        starts > truth.median(),
        truth.sf(starts) - truth.sf(at[1:]),
        truth.cdf(at[1:]) - truth.cdf(starts),
    )
    exact = (truth.logpmf if whole else truth.logpdf)(at[2])
    expected = np.r_[truth.logcdf(at), truth.logsf(at), np.log(between), exact]
    bounds = Bounds(low[None], high[None], strict[None])
    fields = {k: np.floor(v) if whole else v for k, v in bounds.fields.items()} | {"trials": 60.0}
    found = given(name, **fields).log_density(bounds.values)
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-4, atol=1e-5)

    def single(point):
        return given(name, *point, **fields).log_density(jnp.asarray(bounds.values)).ravel()

    values, slopes = with_slopes(single, [0.4, 0.0])
    np.testing.assert_allclose(values, expected, rtol=2e-3, atol=1e-4)
    proximal_update = given(name, 0.4 + 1e-6, **fields).log_density(bounds.values)
    assert np.isfinite(slopes).all()
    np.testing.assert_allclose(
        slopes[:, 0], (proximal_update - found).ravel() / 1e-6, rtol=0.02, atol=1e-3
    )


@pytest.mark.parametrize(
    "name", ["gaussian", "heteroscedastic", "normal_mixture", "gamma", "log_normal"]
)
def test_a_known_error_adds_in_square(name):
    plain, blurred = given(name), given(name, error=[0.0, 0.3])
    np.testing.assert_allclose(blurred.mean(), plain.mean() + np.zeros(2))
    np.testing.assert_allclose(blurred.variance(), plain.variance() + np.array([0, 0.09]))


def test_a_known_error_far_into_the_tails():
    y, sd = np.array([[-300.0, 1.0, 40.0]]), np.array([3.0, 0.05, 0.5])
    found = given(lk.Gaussian(0.2), error=sd).log_density(y)
    np.testing.assert_allclose(found[0], stats.norm.logpdf(y, 1.2, np.hypot(0.2, sd)))


@pytest.mark.parametrize(
    "name",
    [
        *("poisson", "negative_binomial", "gamma", "log_normal", "generalized_gamma", "inflated"),
        *("gaussian", "heteroscedastic", "normal_mixture", "student_t"),
    ],
)
def test_the_mean_is_proportional_to_exposure(name):
    exposure = np.array([1e-3, 1.0, 250.0])
    np.testing.assert_allclose(given(name, exposure=exposure).mean(), given(name).mean() * exposure)


def test_counts_with_exposure_far_into_the_tails():
    y, exposure = np.array([[0.0, 500.0, 3.0]]), np.array([200.0, 0.01, 1.0])
    found = given("poisson", exposure=exposure).log_density(y)
    np.testing.assert_allclose(found[0], stats.poisson.logpmf(y, np.exp(1.2) * exposure))


@pytest.mark.parametrize("trials", [1, 150, 5000])
@pytest.mark.parametrize(("value", "spread"), [(-9.0, -1.0), (-2.0, None), (0.4, -2.5), (3.0, 1.0)])
def test_successes(trials, value, spread):
    name, y = "binomial" if spread is None else "beta_binomial", np.arange(trials + 1.0)
    own, chance = given(name, value, spread or 0, trials=1.0 * trials), special.expit(1 + value / 2)
    if spread is None:
        truth = stats.binom(trials, chance)
    else:
        truth = stats.betabinom(trials, *(own.precision.item() * np.array([chance, 1 - chance])))
    masses = truth.pmf(y)
    np.testing.assert_allclose(own.log_density(y[None]).ravel(), truth.logpmf(y), 1e-6, 1e-6)
    np.testing.assert_allclose(own.cdf(y[None]).ravel(), masses.cumsum(), atol=1e-3)
    np.testing.assert_allclose([own.mean().item(), own.variance().item()], truth.stats(), 1e-6)
    assert own.log_density(np.array([[trials + 1.0]])) == -np.inf
    assert PredictiveMixture(own).quantile(0.8).item() == pytest.approx(
        y[masses.cumsum() < 0.8].size, abs=2
    )
    crps = np.sum((masses.cumsum() - (y >= 1)) ** 2)
    assert mixture.crps(PredictiveMixture(own), np.ones((1, 1))).item() == pytest.approx(
        crps, rel=0.01
    )
    assert own.shortfall(3.0)[0].item() == pytest.approx(masses @ np.maximum(3 - y, 0), abs=1e-9)

    some = np.linspace(0, trials, 9).round()
    values, slopes = with_slopes(
        lambda at: given(name, *at, trials=1.0 * trials).log_density(jnp.asarray(some)).ravel(),
        [value, spread or 0],
    )
    np.testing.assert_allclose(values, truth.logpmf(some), rtol=1e-3, atol=5e-3)
    assert np.isfinite(slopes).all()


def test_ordered_classes_are_cumulative_until_the_side_outputs_relax_them():
    order, f = (2, 0, 3, 1), np.array([[[-40.0, -1.0, 0.5, 40.0]]])
    parameters, side = np.array([[[0.0, 0.5, -1.0, 1.0]]]), np.zeros((1, 4, 4))
    gaps = 7 / 4 * np.exp(0.8 * 0.5 + 0.6 * np.array([-1, 1]))
    cuts = np.array([-np.inf, 0, gaps[0], gaps.sum(), np.inf])[:, None] - gaps.sum() / 2 - f[0]
    logistic = stats.logistic
    expected = np.where(
        f[0] > 0, np.diff(logistic.cdf(cuts), axis=0), -np.diff(logistic.sf(cuts), axis=0)
    )
    found = lk.Ordinal(order).distribution(Outputs(f, side, parameters), UNITS).mean()[0]
    np.testing.assert_allclose(found[list(order)], expected, rtol=1e-9)
    side[0, 3] = 10
    relaxed = lk.Ordinal(order).distribution(Outputs(f, side, parameters), UNITS).mean()[0]
    np.testing.assert_allclose(relaxed[3] / relaxed[0], np.exp(0.8) * found[3] / found[0])
