"""Priors by name."""

from dubito.common.specs import Registry
from dubito.priors.auto import Auto
from dubito.priors.base import Prior
from dubito.priors.hierarchical import Hierarchical
from dubito.priors.independent import Gaussian
from dubito.priors.scales import SCALE_PRIORS

PRIORS: Registry[Prior] = Registry("prior", [Auto, Gaussian, Hierarchical], parts=SCALE_PRIORS)
