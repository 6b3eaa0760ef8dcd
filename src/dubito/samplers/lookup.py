"""Samplers by name."""

from dubito.common.specs import Registry
from dubito.samplers.base import Sampler
from dubito.samplers.mclmc import MCLMC

SAMPLERS: Registry[Sampler] = Registry("method", [MCLMC])
