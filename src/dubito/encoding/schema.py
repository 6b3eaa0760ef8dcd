"""The input columns as they were at fit, and the encoding of any later table by them."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats
from dubito.common.specs import Registry
from dubito.encoding.collinear import Collinear
from dubito.encoding.columns.base import ENOUGH_MISSING, Column, Encoded, Ignored
from dubito.encoding.columns.category import Category
from dubito.encoding.columns.choice import fit_column
from dubito.encoding.columns.date import Date
from dubito.encoding.columns.group import Group
from dubito.encoding.columns.number import Number
from dubito.encoding.columns.role import Role
from dubito.encoding.inputs import SEEDS, Gap, Inputs
from dubito.encoding.relations import Relations
from dubito.encoding.roles import read_roles
from dubito.io import limits
from dubito.io.cells.interpret import DATE_ORDER, UNIT, attribute, interpret, to_numbers
from dubito.io.cells.text import Conventions
from dubito.io.frames import as_frame, find_columns, match_columns

COLUMNS: Registry[Column] = Registry("column", [Number, Category, Date, Ignored, Group, Role])


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    named: bool  # whether the training table had column names
    collinear: Collinear | None = None
    relations: Relations | None = None
    decorrelated: bool = False  # whether the fit follows the numbers' small differences

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        named: bool,
        targets: Floats,
        kinds: Mapping[Any, str],
        standardize: bool = True,
        enrich: bool = False,
        weight: Floats | None = None,
        roles: Mapping[str, Role | None] = {},
    ) -> tuple["Schema", dict[str, Encoded], Floats]:
        """Return the schema, each used column as `encode` gives it, and the training features.

        The two differ where a feature is learned from the targets: training takes it cross-fitted.
        `kinds` overrides the guess for columns given by name or position. With `enrich`, a skewed
        number gets a second, log-like feature, and a category of many levels is left to the model.
        """
        limits.check_shape(*frame.shape)
        given = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in kinds]
        kinds = dict(zip(find_columns(frame.columns, given), kinds.values(), strict=True))
        columns: dict[str, Column] = {}
        typed, encoded = {}, {}
        weight = np.ones(len(frame)) if weight is None else weight
        for name, raw in frame.items():
            if name in roles:
                typed[name], columns[name] = raw, roles[name] or Group.of(name, raw, weight)
                if not roles[name]:
                    encoded[name] = columns[name].encode(raw)
                continue
            typed[name] = values = interpret(raw, name, Conventions(), kinds.get(name))
            order, unit = (
                attribute(values, k, name) or attribute(raw, k, name) for k in (DATE_ORDER, UNIT)
            )
            columns[name] = column = fit_column(
                name,
                values,
                weight,
                targets,
                screen=name not in kinds and frame.shape[1] > 1 + len(roles),
                standardize=standardize,
                enrich=enrich,
                date_order=order,
            )
            if unit and isinstance(column, Number):
                columns[name] = column = replace(column, unit=unit)
            if not isinstance(column, Ignored):
                encoded[name] = column.encode(values)
        schema = cls(tuple(columns.values()), named, relations=Relations.of(_numbers(encoded)))
        features = list(schema._cross_fitted(typed, encoded, targets).values())
        return schema, encoded, join(features, len(frame))

    @property
    def learns_from_targets(self) -> bool:
        return any(getattr(c, "effects", None) for c in self.used)

    def as_in_training(self, frame: pd.DataFrame, targets: Floats) -> Floats:
        """The training features of the selected training rows."""
        with warnings.catch_warnings(action="ignore"):
            encoded = {column.name: column.encode(frame[column.name]) for column in self.used}
            return join(list(self._cross_fitted(frame, encoded, targets).values()), len(frame))

    def _cross_fitted(
        self, values: Any, encoded: dict[str, Encoded], targets: Floats
    ) -> dict[str, Floats]:
        return {
            c.name: c.cross_fitted(encoded[c.name].features, values[c.name], targets)
            for c in self.used
        }

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, Ignored)]

    @property
    def roles(self) -> list[Role]:
        return [column for column in self.columns if isinstance(column, Role)]

    @property
    def groups(self) -> list[Group]:
        return [column for column in self.columns if isinstance(column, Group)]

    @property
    def slices(self) -> list[slice]:
        """Where the features of each column in use lie."""
        widths = (column.guesses().shape[1] + bool(column.missing) for column in self.used)
        return list(starmap(slice, pairwise(accumulate(widths, initial=0))))

    @property
    def number_features(self) -> list[int]:
        """Where the first feature of each number lies."""
        pairs = zip(self.used, self.slices, strict=True)
        return [own.start for column, own in pairs if isinstance(column, Number)]

    @property
    def filled_features(self) -> list[int]:
        """All features of the numbers whose gaps are guessed."""
        pairs = zip(self.used, self.slices, strict=True)
        return [
            own.start + k
            for column, own in pairs
            if isinstance(column, Number) and column.missing < ENOUGH_MISSING
            for k in range(column.guesses().shape[1])
        ]

    @property
    def later_features(self) -> list[int]:
        """The indicators of levels that came with an update."""
        return [
            own.start + column.guesses().shape[1] - 1 - k
            for column, own in zip(self.used, self.slices, strict=True)
            if isinstance(column, Category) and not column.coded
            for k in reversed(range(column.later))
        ]

    @property
    def ordered_features(self) -> list[int]:
        """The same for each number and date."""
        pairs = zip(self.used, self.slices, strict=True)
        return [own.start for column, own in pairs if isinstance(column, Number | Date)]

    @property
    def coded_features(self) -> tuple[dict[int, int], dict[int, int]]:
        """Where the entries' numbers lie, and how many there are: of categories, and of groups."""
        pairs = zip(self.used, self.slices, strict=True)
        coded = [(own.start, c) for c, own in pairs if isinstance(c, Category) and c.coded]
        groups = {at: c.entries for at, c in coded if isinstance(c, Group)}
        return {at: c.entries for at, c in coded if at not in groups}, groups

    @property
    def feature_names(self) -> list[str]:
        """A column's first feature has its name, and further ones are numbered."""
        return [
            f"{column.name} ({index + 1})" if index else column.name
            for column, own in zip(self.used, self.slices, strict=True)
            for index in range(own.stop - own.start)
        ] or ["none"]

    def widened(self, table: Any) -> "Schema":
        """The same encoding, with training ranges and levels that take these rows in."""
        frame = self.select(table)
        columns = (c.widened(frame[c.name]) if c.name in frame else c for c in self.columns)
        numbers = {
            c.name: to_numbers(frame[c.name], c.name) for c in self.used if c.kind == "number"
        }
        relations = self.relations and self.relations.widened(numbers)
        return replace(self, columns=tuple(columns), relations=relations)

    def report_set_aside(self) -> None:
        by_reason = defaultdict(list)
        for column in self.columns:
            if (
                isinstance(column, Ignored)
                and column.reason != "constant"
                and column not in self.roles
            ):
                by_reason[column.reason].append(column.name)
        for reason, names in by_reason.items():
            remedy = " To use a column anyway, set its kind (--number, --category, column_kinds=)."
            notes.note(
                f"Set aside {checks.listing(names)} as {reason}.{remedy * (reason != 'empty')}"
            )
        if not self.used:
            notes.warn("No input column is usable, so every row gets the same prediction.")

    def select(self, table: Any, owner: str = "the model") -> pd.DataFrame:
        """The columns in use and those with roles, under their training names.

        They are found by name, or else by position. An absent group column is there, but empty.
        """
        frame, named = as_frame(table)
        if not (named and self.named):
            frame.columns = self._by_position(frame.shape[1], owner)
        wanted = [*self.used, *self.roles]
        if [column.name for column in wanted] == list(frame.columns):
            return frame
        found = match_columns(frame.columns, [column.name for column in wanted])
        find_columns(frame.columns, [column.name for column in wanted if not column.optional])
        frame = frame[list(found.values())].set_axis(list(found), axis=1)
        absent = [column.name for column in self.groups if column.name not in found]
        return frame.reindex(columns=[*found, *absent]) if absent else frame

    def _by_position(self, count: int, owner: str) -> list[str]:
        """A table may lack the roles that prediction does without, and the groups as well."""
        spare = {column.name for column in self.roles if column.optional}
        for absent in (set(), spare, spare | {column.name for column in self.groups}):
            if count == len(self.columns) - len(absent):
                return [column.name for column in self.columns if column.name not in absent]
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {len(self.columns)} "
            "features as input."
        )

    def encode(self, table: Any, owner: str = "the model") -> Inputs:
        frame = self.select(table, owner)
        encoded, gaps, at = {}, [], 0
        for index, column in enumerate(self.used):
            encoded[column.name] = own = column.encode(frame[column.name])
            if own.unknown.any():
                guesses = np.random.default_rng(index).permutation(column.guesses())
                gaps.append(Gap(own.unknown, slice(at, at + guesses.shape[1]), guesses))
            at += own.features.shape[1]
        if self.relations:
            self.relations.warn_if_broken(_numbers(encoded))
        features = [own.features for own in encoded.values()]
        values, needed = join(features, len(frame)), [c for c in self.roles if not c.optional]
        fields = read_roles(needed, frame, np.ones((1, len(frame)), bool))
        if self.groups:
            fields[SEEDS] = np.array([c.seeds(frame[c.name], values) for c in self.groups])
        return Inputs(values, tuple(gaps), self.collinear, fields)


def _numbers(encoded: dict[str, Encoded]) -> dict[str, Floats]:
    return {name: own.numbers for name, own in encoded.items() if own.numbers is not None}


def join(features: list[Floats], rows: int) -> Floats:
    """A network needs an input, so a table with nothing usable gets a column of zeros."""
    return np.hstack(features) if features else np.zeros((rows, 1))
