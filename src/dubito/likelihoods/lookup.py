"""Likelihoods by name: those that `dubito.likelihoods` exports."""

from dubito import likelihoods
from dubito.common.specs import Registry, exported
from dubito.likelihoods.base import Likelihood
from dubito.priors.scales import SCALE_PRIORS

LIKELIHOODS: Registry[Likelihood] = Registry(
    "likelihood", exported(likelihoods, Likelihood), parts=SCALE_PRIORS
)
