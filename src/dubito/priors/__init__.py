"""Priors on the weights, and on scales and noise.

A prior means what it says, on every weight and bias of the network, with no hidden rescaling.
The network sees standardised data unless the estimator has `standardize=False`.
"""

from dubito.priors.custom import Independent
from dubito.priors.hierarchical import Hierarchical
from dubito.priors.horseshoe import Horseshoe
from dubito.priors.independent import Cauchy, Gaussian, Laplace, StudentT, Uniform
from dubito.priors.mixture import GaussianMixture
from dubito.priors.multivariate import MultivariateGaussian
from dubito.priors.radial import Radial
from dubito.priors.scales import HalfNormal, InverseGamma, LogNormal, UniformVariance
from dubito.priors.spike_and_slab import SpikeAndSlab

__all__ = [
    "Cauchy",
    "Gaussian",
    "GaussianMixture",
    "HalfNormal",
    "Hierarchical",
    "Horseshoe",
    "Independent",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "MultivariateGaussian",
    "Radial",
    "SpikeAndSlab",
    "StudentT",
    "Uniform",
    "UniformVariance",
]
