"""The registries of the columns and the parsers that a model file can name."""

from dubito.common.specs import Registry
from dubito.data.columns.base import Column, Ignored
from dubito.data.columns.category import Category, Group
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number
from dubito.data.columns.role import Role
from dubito.data.columns.text import Text
from dubito.io.cells.parser import Parser
from dubito.persistence.former_columns import OffsetNumber, TabledCategory

PARSERS = Registry("parser", [Parser])
COLUMNS: Registry[Column] = Registry(
    "column",
    [Number, Category, Date, Text, Ignored, Group, Role, TabledCategory, OffsetNumber],
    PARSERS,
)
