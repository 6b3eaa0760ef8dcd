"""Samplers by name: those that `dubito.methods` exports."""

from dubito import methods
from dubito.common.specs import Registry, exported
from dubito.samplers.base import Sampler

SAMPLERS: Registry[Sampler] = Registry("method", exported(methods, Sampler))
