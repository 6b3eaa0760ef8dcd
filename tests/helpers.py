"""Tables and oracles that several tests use. The oracles share no code with the package."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from dubito.estimators.base import fitted_of
from dubito.model.model import Model
from dubito.model.priors.auto import Auto


def make_houses(rows=160, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(40, 160, rows), rng.uniform(0, 60, rows)
    zone = rng.choice(["north", "south", "east"], rows)
    price = 2 * area - 0.02 * age**2 + 60 * (zone == "south") + rng.normal(0, 10, rows)
    age[rng.random(rows) < 0.15] = np.nan
    return pd.DataFrame({"area": area, "age": age, "zone": zone}), pd.Series(price, name="price")


def make_shops(months=48, seed=0):
    """Three shops' sales, month by month. Each is a random walk, on top of one that they share."""
    rng = np.random.default_rng(seed)
    walks = (rng.normal(size=(months, 1)) + 0.5 * rng.normal(size=(months, 3))).cumsum(axis=0)
    month = pd.date_range("2019-01-01", periods=months, freq="MS").repeat(3)
    rows = pd.DataFrame({"month": month, "shop": ["a", "b", "c"] * months})
    rows["price"] = rng.normal(size=len(rows))
    rows["sales"] = (walks + np.array([0, 10, 20])).ravel() - 2 * rows["price"]
    return rows.assign(sales=rows["sales"] + rng.normal(0, 0.3, len(rows)))


def linear_problem(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)) @ np.array([[1, 0.6, 0], [0, 0.8, 0.3], [0, 0, 1]])
    y = x @ [1.0, -0.5, 0.0] + 0.3 + rng.normal(0, 0.5, rows)
    return x, y, np.clip(rng.normal(size=(8, 3)), -2, 2)


def linear_posterior(x, y, x_new, prior_sd, noise_sd):
    """The mean and sd of the regression function, in closed form."""
    design, new = (np.column_stack([part, np.ones(len(part))]) for part in (x, x_new))
    precision = design.T @ design / noise_sd**2 + np.eye(design.shape[1]) / prior_sd**2
    covariance = np.linalg.inv(precision)
    mean = covariance @ design.T @ y / noise_sd**2
    return new @ mean, np.sqrt(np.einsum("ij,jk,ik->i", new, covariance, new))


TINY_X = np.array([[-1.5], [-0.8], [-0.1], [0.4], [1.0], [1.6]])
TINY_Y = np.array([0.9, 0.2, -0.3, -0.1, 0.5, 1.1])
TINY_NEW = np.array([[-2.0], [-0.5], [0.0], [1.2], [2.2]])
TINY_NOISE = 0.5


def tiny_network(weights, x, activation=lambda h: np.maximum(h, 0.1 * h)):
    """One input, two hidden units and one output; `weights` is (draws, 7)."""
    hidden = activation(weights[:, None, 0:2] * x + weights[:, None, 2:4])
    return np.sum(hidden * weights[:, None, 4:6], axis=-1) + weights[:, 6:7]


def tiny_posterior(prior_draws, **options):
    """The mean and sd of the tiny network at TINY_NEW, by importance sampling from the prior."""
    residuals = TINY_Y - tiny_network(prior_draws, TINY_X, **options)
    weights = softmax(-0.5 * np.sum(residuals**2, axis=1) / TINY_NOISE**2)
    assert 1 / np.sum(weights**2) > 1000
    values = tiny_network(prior_draws, TINY_NEW, **options)
    mean = weights @ values
    return mean, np.sqrt(weights @ (values - mean) ** 2)


def assert_agrees(model, x_new, oracle, mean_within=0.2, sd_within=0.15):
    mean, sd = oracle
    found = model.predict_distribution(x_new)
    assert np.max(np.abs(found.mean - mean) / sd) < mean_within
    assert np.max(np.abs(found.model_std / sd - 1)) < sd_within


def hats(place, size):
    """(size, rows): a line, and then each dyadic interval's hat."""
    t, found = place / size, []
    for count in 2 ** np.arange(int(np.log2(size))):
        found += [np.maximum(0, 1 - abs(2 * (t * count - k) - 1)) for k in range(count)]
    return np.array([2 * t - 1, *found])


def model_of(network, likelihood, *others, prior=None):
    """The terms take the network's outputs, and the prior is by default the default's."""
    terms = [replace(own, outputs=network.outputs) for own in others]
    return Model((*terms, replace(network, prior=prior or Auto())), likelihood)


def without_local_term(model):
    """A copy that predicts from the sampled posterior alone."""
    fitted = fitted_of(model)
    return type(model)()._adopt(replace(fitted, posterior=replace(fitted.posterior, local=None)))


def with_all_draws(model):
    """A copy that answers from every draw, and not from its coreset."""
    fitted = fitted_of(model)
    return type(model)()._adopt(replace(fitted, posterior=replace(fitted.posterior, coreset=None)))
