"""Priors on the weights, and on scales and noise.

A prior means what it says, on every weight and bias of the network, with no hidden rescaling.
The network sees standardised data unless the estimator has `standardize=False`.
"""

from dubito.priors.hierarchical import Hierarchical
from dubito.priors.independent import Gaussian
from dubito.priors.scales import HalfNormal, InverseGamma, LogNormal, UniformVariance

__all__ = [
    "Gaussian",
    "HalfNormal",
    "Hierarchical",
    "InverseGamma",
    "LogNormal",
    "UniformVariance",
]
