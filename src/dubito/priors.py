"""Priors on the weights, and on scales and noise.

A prior means what it says, on every weight and bias of the network, with no hidden rescaling.
The network sees standardised data unless the estimator has `standardize=False`.
"""

from dubito.model.priors.custom import Independent
from dubito.model.priors.hierarchical import Hierarchical
from dubito.model.priors.horseshoe import Horseshoe
from dubito.model.priors.independent import Cauchy, Gaussian, Laplace, StudentT, Uniform
from dubito.model.priors.mixture import GaussianMixture
from dubito.model.priors.multivariate import MultivariateGaussian
from dubito.model.priors.radial import Radial
from dubito.model.priors.scales import HalfNormal, InverseGamma, LogNormal, UniformVariance
from dubito.model.priors.spike_and_slab import SpikeAndSlab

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
