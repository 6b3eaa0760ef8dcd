"""Architectures by name: those that `dubito.architectures` exports."""

from dubito import architectures
from dubito.architectures.base import Architecture
from dubito.common.specs import Registry, exported

ARCHITECTURES: Registry[Architecture] = Registry(
    "hidden", exported(architectures, Architecture), besides="widths, such as 32,32"
)
