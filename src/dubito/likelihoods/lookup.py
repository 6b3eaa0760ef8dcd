"""Likelihoods by name."""

from dubito.common.specs import Registry
from dubito.likelihoods.base import Likelihood
from dubito.likelihoods.classes import Bernoulli, Categorical
from dubito.likelihoods.gaussian import Gaussian
from dubito.likelihoods.heteroscedastic import Heteroscedastic
from dubito.priors.scales import SCALE_PRIORS

LIKELIHOODS: Registry[Likelihood] = Registry(
    "likelihood", [Gaussian, Heteroscedastic, Bernoulli, Categorical], parts=SCALE_PRIORS
)
