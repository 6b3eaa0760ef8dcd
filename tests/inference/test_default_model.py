"""The default prior and likelihood on a tiny network, against an oracle written from the manual."""

import numpy as np
import pytest
from helpers import TINY_NEW, TINY_X, hats, with_all_draws, without_local_term
from scipy import special, stats

from dubito import BNNClassifier, BNNRegressor
from dubito.inference.effort import IN_ROUNDS, Effort

DRAWS, WIDTH = 400_000, 2
ACTIVATIONS = np.tanh, lambda h: np.maximum(h, 0.1 * h)
X = np.vstack([TINY_X, TINY_NEW, TINY_X])
SEEN = slice(5)  # with more, fits through every row are too rare in the prior for the oracle
Z = ((X - X[SEEN].mean()) / X[SEEN].std()).T
Y = np.array([1.4, -0.2, 0.3, -0.6, 0.8, 0.5, 1.5, 0.0, 0.3, 1.0, -0.5])
Y = np.append(Y, Y[:6] + 0.4)


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    monkeypatch.setattr(Effort, "width_for", lambda *_: WIDTH)
    longer = IN_ROUNDS["standard"]._replace(draws=1500, tuning_steps=4000, steps_per_draw=50)
    monkeypatch.setitem(IN_ROUNDS, "standard", longer)


def curve(rng, median):
    """(draws, 1, rows). Five values give four intervals, and each is cut in four."""
    knots = np.quantile(Z[0, SEEN], np.linspace(0, 1, 17))
    sizes = np.repeat([1, 2**-0.3], [8, 8])[:, None]
    hat = sizes * hats(np.interp(Z[0], knots, np.arange(17)), 16)
    z = rng.normal(size=(DRAWS, 1, 16))
    scale = rng.lognormal(np.log(median), 1.6, (DRAWS, 1, 1))
    return scale * z * (1 + 0.15 * z**4) @ hat


def network(rng, activation, output=(1, 1), line=(0.2, 1), added=0.04, bias_sd=1.5):
    """(draws, rows) of the output, and of the side output."""

    def scale(median, sd):
        return rng.lognormal(np.log(median), sd, (DRAWS, 1, 1))

    def layer(h, units, gain, bias_sd):
        matrix = gain * rng.normal(size=(DRAWS, units, h.shape[-2])) / h.shape[-2] ** 0.5
        return matrix @ h + rng.normal(0, bias_sd, (DRAWS, units, 1))

    h = activation(layer(Z + curve(rng, 0.04), WIDTH, scale(2, 0.5) * scale(1, 0.7), 1.2))
    h = activation(layer(h, WIDTH, scale(2, 0.5), 1.2))
    main = (
        layer(h, 1, scale(*output), bias_sd)
        + layer(Z, 1, scale(*line) * scale(1, 0.7), 0)
        + curve(rng, added)
    )
    return main[:, 0], layer(h, 1, 1, 1.5)[:, 0]


def regression(rng, activation, aimed=False):
    """Each draw's importance and mean, and its density and CDF at each row's target.

    The prior alone seldom hits the fits with little noise, so an aimed bias centres the residuals.
    """
    mean, side = network(rng, activation, bias_sd=0)
    sd, gain, floor, wide_odds, shoulder_odds = (
        rng.lognormal(np.log(median), spread, (DRAWS, 1))
        for median, spread in [(0.37, 2), (0.2, 0.4), (0.47, 0.5), (0.0005, 1), (0.05, 1.2)]
    )
    center, unit = Y[SEEN].mean(), Y[SEEN].std()
    source = prior = stats.norm(0, 1.5)
    if aimed:
        gap = ((Y - center) / unit - mean)[:, SEEN].mean(axis=1, keepdims=True)
        source = stats.t(3, gap, np.minimum(sd / 2, 1.5))
    bias = source.rvs((DRAWS, 1), rng)
    importance = np.exp(prior.logpdf(bias) - source.logpdf(bias))[:, 0]
    mean, core = center + unit * (mean + bias), unit * sd * np.exp(np.clip(gain * side, -15, 15))
    parts = (1, core), (shoulder_odds, 2.5 * core), (wide_odds, np.hypot(3 * core, unit * floor))
    densities, cdfs = (
        sum(odds * of(Y, mean, sd) for odds, sd in parts) / (1 + shoulder_odds + wide_odds)
        for of in (stats.norm.pdf, stats.norm.cdf)
    )
    return importance, mean, densities, cdfs


def classification(rng, activation):
    chance = special.expit(network(rng, activation, (2, 1.5), (1, 2), 0.08)[0])
    return np.ones(DRAWS), chance, np.where(Y > 0.3, chance, 1 - chance)


def pooled(model, batches=1, **more):
    """The two members' draws, and weights under which each posterior counts for a half."""
    rng = np.random.default_rng(0)
    members = [joined(model(rng, each, **more) for _ in range(batches)) for each in ACTIVATIONS]
    weights = [own[0] * own[2][:, SEEN].prod(axis=1) for own in members]
    # Truncated as by Ionides (2008), since one draw can still outweigh thousands.
    weights = [np.minimum(own, own.mean() * len(own) ** 0.5) for own in weights]
    weights = [own / own.sum() for own in weights]
    assert all(np.sum(own**2) < 1 / 1000 for own in weights)
    return *joined(members)[1:], np.concatenate(weights) / 2


def joined(batches):
    return [np.concatenate(own) for own in zip(*batches, strict=True)]


def quartiles(values, weights=None):
    levels = [0.1, 0.25, 0.5, 0.75, 0.9]
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_default_regression():
    rng = np.random.default_rng(1)
    _, means, densities, _ = joined(regression(rng, each) for each in ACTIVATIONS)
    model = BNNRegressor(likelihood="heteroscedastic", chains=24, random_state=0)
    prior = model.prior_predictive(X[SEEN], Y[SEEN], 40_000)
    assert stats.ks_2samp(prior.function_draws(), means[::10, SEEN]).statistic.max() < 0.015
    np.testing.assert_allclose(
        prior.log_density(Y[SEEN]), np.log(densities[:, SEEN].mean(0)), atol=0.1
    )

    means, densities, cdfs, weights = pooled(regression, batches=6, aimed=True)
    model = with_all_draws(without_local_term(model.fit(X[SEEN], Y[SEEN])))
    found = model.predict_distribution(X)
    expected = quartiles(means, weights)
    gaps = (quartiles(found.function_draws()) - expected) / (expected[-1] - expected[0])
    assert np.abs(gaps).max() < 0.06
    np.testing.assert_allclose(found.log_density(Y), np.log(weights @ densities), atol=0.08)
    np.testing.assert_allclose(found.cdf(Y), weights @ cdfs, atol=0.015)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_default_classification():
    chances, _, weights = pooled(classification)
    model = BNNClassifier(chains=32, draws=300, random_state=0)
    prior = model.prior_predictive(X[SEEN], Y[SEEN] > 0.3, 40_000).probability_draws()[..., 1]
    assert stats.ks_2samp(prior.round(6), chances[::10, SEEN].round(6)).statistic.max() < 0.015
    model = with_all_draws(without_local_term(model.fit(X[SEEN], Y[SEEN] > 0.3)))
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], weights @ chances, atol=0.02)
