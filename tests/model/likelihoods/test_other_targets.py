import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from dubito import BNNRegressor, likelihoods
from dubito.estimators.base import fitted_of
from dubito.model.likelihoods.base import Outputs
from dubito.model.units import Units
from dubito.prediction import mixture as pool
from dubito.prediction.mixture import PredictiveMixture
from dubito.report.scores import score

TRUTHS = {
    "student_t": lambda f: stats.t(3, f, 0.3),
    "log_normal": lambda f: stats.lognorm(0.4, scale=np.exp(f)),
    "gamma": lambda f: stats.gamma(2, scale=np.exp(f)),
    "poisson": lambda f: stats.poisson(np.exp(1 + f)),
    "negative_binomial": lambda f: stats.nbinom(4, 4 / (4 + np.exp(2 + f))),
}


@pytest.mark.parametrize(
    "name",
    [n if n in ("poisson", "gamma") else pytest.param(n, marks=pytest.mark.slow) for n in TRUTHS],
)
def test_it_comes_close_to_the_true_model(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (3000, 3))
    truth = TRUTHS[name](np.sin(1.5 * x[:, 0]) + 0.3 * x[:, 1] * x[:, 2])
    y = truth.rvs(random_state=rng)
    best = (truth.logpmf if hasattr(truth, "logpmf") else truth.logpdf)(y)[1000:].mean()
    model = BNNRegressor(likelihood=name, random_state=0).fit(x[:1000], y[:1000])
    assert model.predict_distribution(x[1000:]).log_density(y[1000:]).mean() > best - 0.06
    assert score(fitted_of(model), x[1000:1100], y[1000:1100])["coverage"] > 0.8


@pytest.mark.parametrize("log_mean", [-1.0, 2.0, 8.0])
@pytest.mark.parametrize("likelihood", [likelihoods.Poisson(), likelihoods.NegativeBinomial()])
def test_counts_match_scipy(likelihood, log_mean):
    values = log_mean + np.array([-0.02, 0.0, 0.03])[:, None, None]
    outputs, units = Outputs(values, None, np.zeros((3, 1, 1))), Units.identity(1)
    size = (0.02 * 2000) ** 0.5
    expected = stats.poisson(np.exp(values))
    if likelihood.parameter_count:
        expected = stats.nbinom(size, size / (size + np.exp(values)))
    y = np.round(1.02 * np.exp([[log_mean]]))
    family = likelihood.distribution(outputs, units)
    np.testing.assert_allclose(family.log_density(y), expected.logpmf(y))
    np.testing.assert_allclose(family.variance(), expected.var())
    single = likelihood.distribution(jax.tree.map(jnp.float32, outputs), units).log_density(y)
    np.testing.assert_allclose(single, expected.logpmf(y), atol=5e-3)

    counts = np.arange(30_000)
    cdf = expected.cdf(counts).mean(axis=0).ravel()
    mixture = PredictiveMixture(family)
    assert [mixture.quantile(q).item() for q in (0.05, 0.9)] == list(
        np.searchsorted(cdf, [0.05, 0.9])
    )
    assert pool.crps(mixture, y).item() == pytest.approx(
        np.sum((cdf - (counts >= y.item())) ** 2), 0.01
    )
    samples = family.of_draws(np.ones(4000, int)).sample(np.random.default_rng(0))
    assert samples.mean() == pytest.approx(np.exp(log_mean), rel=0.1)


@pytest.mark.parametrize(
    ("name", "value"), [("log_normal", 0), ("poisson", 1.5), ("negative_binomial", -1)]
)
def test_a_target_outside_the_support_is_refused_by_row(name, value):
    with pytest.raises(ValueError, match=f"{value} in row 3"):
        BNNRegressor(likelihood=name).fit([[1], [2], [3], [4]], [1, 2, value, 4])


def test_a_mixture_finds_two_humps():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 1))
    upper = 1 / (1 + np.exp(-x[:, 0]))
    humps = stats.norm(np.sin(x[:, 0]), 0.2), stats.norm(3 + 0.5 * x[:, 0], 0.5)
    y = np.where(rng.random(2000) < upper, *(hump.rvs(random_state=rng) for hump in humps[::-1]))
    best = np.log((1 - upper) * humps[0].pdf(y) + upper * humps[1].pdf(y))[1000:].mean()
    model = BNNRegressor(likelihood="normal_mixture", effort="quick", random_state=0)
    found = model.fit(x[:1000], y[:1000]).predict_distribution(x[1000:])
    assert found.log_density(y[1000:]).mean() > best - 0.08
    mean = (1 - upper) * humps[0].mean() + upper * humps[1].mean()
    assert np.sqrt(np.mean((found.mean - mean[1000:]) ** 2)) < 0.2
