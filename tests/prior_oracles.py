"""Draws from each prior for the tiny network of `helpers`, written from the definitions.

The flat order is: two input weights, two hidden biases, two output weights, the output bias.
"""

import jax.numpy as jnp
import numpy as np
from scipy import stats

from dubito import priors

FACTOR = np.random.default_rng(0).normal(0, 0.5, (7, 7)) + 0.7 * np.eye(7)
MEAN = np.linspace(-0.3, 0.3, 7)


def hierarchical(rng, size):
    layers = stats.invgamma(3, scale=2).rvs((size, 2), random_state=rng) ** 0.5
    draws = rng.normal(size=(size, 7)) * layers.repeat([4, 3], axis=1)
    draws[:, :2] *= rng.lognormal(0, 0.7, (size, 1))
    return draws


def horseshoe(rng, size):
    first, last, source, *units = np.abs(rng.standard_cauchy((5, size)))
    sds = [first * source] * 2 + [first] * 2 + [last * unit for unit in units] + [last]
    return 0.5 * rng.normal(size=(size, 7)) * np.transpose(sds)


def radial(rng, size):
    draws = rng.normal(size=(size, 7))
    for unit in ([0, 2], [1, 3], [4, 5, 6]):
        radius = np.abs(rng.normal(0, 1.5, (size, 1)))
        draws[:, unit] *= radius / np.linalg.norm(draws[:, unit], axis=1, keepdims=True)
    return draws


def mixture(rng, size):
    return rng.normal(size=(size, 7)) * np.where(rng.random((size, 7)) < 0.5, 1.0, 0.001)


def spike_and_slab(rng, size):
    return rng.uniform(-2, 2, (size, 7)) * (rng.random((size, 7)) < 0.5)


def fixed_count(rng, size):
    return rng.uniform(-2, 2, (size, 7)) * (rng.random((size, 7)).argsort(axis=1) < 4)


def independent(distribution):
    return lambda rng, size: distribution.rvs((size, 7), random_state=rng)


def gaussian(covariance):
    return lambda rng, size: rng.multivariate_normal(MEAN, covariance, size)


def logistic_density(w):
    return -2 * jnp.logaddexp(w, -w)


PRIORS = {
    "gaussian": (priors.Gaussian(0.8), independent(stats.norm(scale=0.8))),
    "fan_in": (
        priors.Gaussian(fan_in=True),
        independent(stats.norm(scale=[1, 1, 1, 1, 0.5**0.5, 0.5**0.5, 1])),
    ),
    "laplace": (priors.Laplace(0.7), independent(stats.laplace(scale=0.7))),
    "student_t": (priors.StudentT(4, 0.7), independent(stats.t(4, scale=0.7))),
    "cauchy": (priors.Cauchy(0.5), independent(stats.cauchy(scale=0.5))),
    "uniform": (priors.Uniform(1.5), independent(stats.uniform(-1.5, 3))),
    "own": (
        priors.Independent(logistic_density, lambda rng, shape: rng.logistic(0, 0.5, shape)),
        independent(stats.logistic(scale=0.5)),
    ),
    "cusp": (
        priors.Independent(lambda w: -4 * abs(w) ** 0.5),
        independent(stats.gennorm(0.5, scale=1 / 16)),
    ),
    "radial": (priors.Radial(1.5), radial),
    "hierarchical": (priors.Hierarchical(priors.InverseGamma(3, 2)), hierarchical),
    "horseshoe": (priors.Horseshoe(0.5), horseshoe),
    "diagonal": (priors.MultivariateGaussian(MEAN, 0.6), gaussian(0.6 * np.eye(7))),
    "low_rank": (
        priors.MultivariateGaussian(MEAN, 0.4, FACTOR[:, :2]),
        gaussian(0.4 * np.eye(7) + FACTOR[:, :2] @ FACTOR[:, :2].T),
    ),
    "full": (priors.MultivariateGaussian(MEAN, 0, FACTOR), gaussian(FACTOR @ FACTOR.T)),
    "mixture": (priors.GaussianMixture(0.5, 0.001, 1.0), mixture),
    "spike_and_slab": (priors.SpikeAndSlab(0.5, 2.0), spike_and_slab),
    "fixed_count": (priors.SpikeAndSlab(bound=2.0, nonzero=4), fixed_count),
}
