"""Priors by name: the default, and those that `dubito.priors` exports."""

from dubito import priors
from dubito.common.specs import Registry, exported
from dubito.priors.auto import Auto, AutoUnits
from dubito.priors.base import Prior
from dubito.priors.scales import SCALE_PRIORS

PRIORS: Registry[Prior] = Registry(
    "prior", [Auto, AutoUnits, *exported(priors, Prior)], parts=SCALE_PRIORS
)
