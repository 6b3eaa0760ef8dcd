"""The input columns as a fit saw them, and the encoding of any later table in the same way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.array_api import anywhere
from dubito.common.arrays import Floats, Mask
from dubito.common.caching import cached
from dubito.data import extrapolation
from dubito.data.columns.base import GUESSES, Column, Encoded, Ignored
from dubito.data.columns.category import Category, Group
from dubito.data.columns.choice import fit_column
from dubito.data.columns.date import Date
from dubito.data.columns.number import Number, turned
from dubito.data.columns.role import Role
from dubito.data.date_parts import DateParts
from dubito.data.inputs import LOG_WEIGHT, SEEDS, Imputation, Inputs
from dubito.data.location import Location, is_geographic, longitude_range_start, widest_gap
from dubito.data.relations import Relations
from dubito.data.roles import read_roles
from dubito.data.support import Support
from dubito.io import limits
from dubito.io.cells.dates import epoch_of
from dubito.io.cells.interpret import infer
from dubito.io.cells.labels import to_labels
from dubito.io.frames import as_frame, few_rows, find_columns, match_columns


@dataclass(frozen=True)
class Schema:
    """The fitted columns of a table, which together turn rows into features."""

    columns: tuple[Column, ...]
    named: bool  # True if the training table had column names.
    relations: Relations | None = None
    decorrelated: bool = False  # True if the network was sampled on whitened numbers.
    dating: DateParts | None = None
    places: tuple[str, ...] = ()  # The two columns of the location role.
    supports: tuple[Support, ...] = ()  # The support of the numbers, and then of the locations.

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        named: bool,
        kinds: Mapping[Any, str],
        standardize: bool = True,
        enrich: bool = False,
        weight: Floats | None = None,
        roles: Mapping[str, Role | None] = {},
        time: str | None = None,
        dating: DateParts | None = None,
        places: Sequence[str] = (),
    ) -> tuple["Schema", dict[str, Encoded], Floats]:
        """Return the schema, each used column as `encode` gives it, and the training features.

        `kinds` overrides the guess for columns given by name or position. With `enrich`, a skewed
        number gets a second, log-like feature.
        """
        limits.check_shape(*frame.shape)
        given = [frame.columns[k] if k in range(frame.shape[1]) else str(k) for k in kinds]
        kinds = dict(zip(find_columns(frame.columns, given), kinds.values(), strict=True))
        kinds |= {dating.name: "date"} if dating and dating.parts else {}
        columns: dict[str, Column] = {}
        encoded = {}
        weight = np.ones(len(frame)) if weight is None else weight
        for name, raw in frame.items():
            if name in roles:
                columns[name] = roles[name] or Group.of(name, raw, weight)
                if not roles[name]:
                    encoded[name] = columns[name].encode(raw)
                continue
            if dating and name in dating.columns[1:]:
                columns[name] = Ignored(name, len(raw), int(raw.isna().sum()), "part of the time")
                continue
            parsed, parser = infer(raw, name, kinds.get(name))
            may_be_packed = name == time and name not in kinds and parser.kind == "number"
            if may_be_packed and epoch_of(parsed.values.to_numpy(float)) == "packed":
                parsed, parser = infer(raw, name, "date")
            values = parsed.as_input(name)
            cut, range_start = None, None
            if places and name == places[1] and is_geographic(places) and parser.kind == "number":
                degrees = values.to_numpy(float, na_value=np.nan)
                if 0 < np.nanmax(np.abs(degrees), initial=0) <= 360:
                    values = pd.Series(turned(degrees, cut := widest_gap(degrees)))
                    range_start = longitude_range_start(degrees)
            screen = name not in (*kinds, time, *places) and frame.shape[1] > 1 + len(roles)
            how = {"screen": screen, "standardize": standardize, "enrich": enrich}
            column = fit_column(name, values, weight, kinds.get(name), **how)
            columns[name] = column = replace(column, parser=parser)
            if isinstance(column, Number):
                columns[name] = column = replace(column, cut=cut, range_start=range_start)
            if isinstance(column, Category):
                columns[name] = column = column.spelled(raw)
            if not isinstance(column, Ignored):
                encoded[name] = column.encode(values)
        features = join([encoding.features for encoding in encoded.values()], len(frame))
        places = tuple(places) * all(isinstance(columns[name], Number) for name in places)
        return cls(tuple(columns.values()), named, dating=dating, places=places), encoded, features

    @cached
    def location(self) -> Location | None:
        """Return how to find each row's place, if the table has a location."""
        if not self.places:
            return None
        (north, first), (east, second) = map(self.find, self.places)
        units = (north.center, north.scale), (east.center, east.scale)
        on_globe = east.cut is not None and max(-north.low, north.high) <= 90
        return Location((first.start, second.start), units, (north.fences, east.fences), on_globe)

    @cached
    def used(self) -> list[Column]:
        """Return the columns that give features."""
        return [column for column in self.columns if not isinstance(column, Ignored)]

    @property
    def names(self) -> list[str]:
        """Return the names of the table's own columns, which leaves out its index."""
        has_index = self.dating and not self.dating.parts
        return [column.name for column in self.columns[: -1 if has_index else None]]

    @cached
    def parts(self) -> list[Column]:
        """Return the columns that make a date, from the year down."""
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for _, name in self.dating.parts] if self.dating else []

    @cached
    def roles(self) -> list[Role]:
        return [column for column in self.columns if isinstance(column, Role)]

    def with_noise_by_weight(self) -> "Schema":
        """Return the schema with its weight column marked as a precision."""
        weights = {
            column.name: replace(column, sets_noise=True)
            for column in self.roles
            if column.role == "weight"
        }
        return replace(
            self, columns=tuple(weights.get(column.name, column) for column in self.columns)
        )

    @cached
    def precisions(self) -> list[Role]:
        """Return the weight column, if the noise falls as the weight rises."""
        return [column for column in self.roles if column.sets_noise]

    @property
    def needed(self) -> list[Role]:
        """Return the role columns that a prediction depends on."""
        return [column for column in self.roles if not column.optional]

    @cached
    def constants(self) -> list[Ignored]:
        """Return the columns that had one value, or none, in every training row."""
        return [
            column
            for column in self.columns
            if isinstance(column, Ignored) and column.value is not None
        ]

    @cached
    def groups(self) -> list[Group]:
        return [column for column in self.columns if isinstance(column, Group)]

    @cached
    def slices(self) -> list[slice]:
        """Return the span of each used column's features. A missingness indicator comes last."""
        widths = (column.guesses().shape[1] + bool(column.missing) for column in self.used)
        return list(starmap(slice, pairwise(accumulate(widths, initial=0))))

    def of_kind(self, kind: Any) -> list[tuple[Any, slice]]:
        """Return each used column of that class, with the span of its features."""
        return [
            pair for pair in zip(self.used, self.slices, strict=True) if isinstance(pair[0], kind)
        ]

    def find(self, column: Any) -> tuple[Any, slice]:
        """Return a used column, given by name or position, with the span of its features."""
        names, used = [each.name for each in self.columns], [each.name for each in self.used]
        name = (
            names[column] if column in range(len(names)) else find_columns(names, [str(column)])[0]
        )
        if name not in used:
            raise ValueError(
                f"The model does not use {name!r}. Choose from {checks.listing(used)}."
            )
        return self.used[used.index(name)], self.slices[used.index(name)]

    @property
    def number_features(self) -> list[int]:
        """Return the position of each numeric column's first feature."""
        return [span.start for _, span in self.of_kind(Number)]

    @property
    def ordered_features(self) -> list[int]:
        """Return the position of the first feature of each number and date."""
        return [span.start for _, span in self.of_kind(Number | Date)]

    @cached
    def directions(self) -> dict[int, int]:
        """Return the sign of each monotonic constraint, by feature.

        All features of a number rise with it, except for its missingness indicator.
        """
        return {
            feature: column.direction
            for column, span in self.of_kind(Number)
            for feature in range(span.start, span.stop - bool(column.missing))
            if column.direction
        }

    def directed(self, given: Any) -> "Schema":
        """Return the schema with the constraints of `monotonic_cst`. Unused columns are skipped."""
        names = self.names
        if not isinstance(given, Mapping):
            if len(given) != len(names):
                raise ValueError(
                    f"monotonic_cst lists {checks.counted(len(given), 'direction')}, and the table "
                    f"has {checks.counted(len(names), 'column')}. Give one for each, or name them."
                )
            given = dict(enumerate(given))
        keys = find_columns(names, [names[k] if k in range(len(names)) else str(k) for k in given])
        columns = {column.name: column for column in self.columns}
        for name, direction in zip(keys, given.values(), strict=True):
            if isinstance(column := columns[name], Number):
                columns[name] = replace(column, direction=int(direction))
            elif direction and type(column) is not Ignored:
                raise ValueError(
                    f"Only an input number can have a direction, and {name!r} is none. Turn it "
                    "into numbers (--number, column_kinds=), or leave it free."
                )
        return replace(self, columns=tuple(columns.values()))

    @property
    def coded_features(self) -> tuple[dict[int, int], dict[int, int]]:
        """Return the number of embedding entries by feature, for categories and then for groups."""
        coded = {span.start: c.entries for c, span in self.of_kind(Category) if c.is_embedded}
        groups = {span.start: coded.pop(span.start) for _, span in self.of_kind(Group)}
        return coded, groups

    @property
    def feature_names(self) -> list[str]:
        """Return the features' names. A column's first has its name, and the rest are numbered."""
        return [
            f"{column.name} ({index + 1})" if index else column.name
            for column, span in self.of_kind(Column)
            for index in range(span.stop - span.start)
        ] or ["none"]

    def related(self, encoded: Mapping[str, Encoded], x: Floats, weight: Floats) -> "Schema":
        """Return the schema with a copula of those training rows' features."""
        guessed = (
            self.number_features
            if self.decorrelated
            else [
                feature
                for column, span in self.of_kind(Number)
                for feature in range(span.start, span.stop - bool(column.missing))
            ]
        )
        # A value imputed given a monotonic input would move with it, in either direction.
        guessed = [feature for feature in guessed if feature not in self.directions]
        relations = Relations.of(x, weight, self._absent(encoded), guessed, self.decorrelated)
        return replace(self, relations=relations)

    def _absent(self, encoded: Mapping[str, Encoded]) -> dict[int, Mask]:
        """Return the rows in which each number is missing, by the position of its first feature."""
        return {span.start: encoded[column.name].absent for column, span in self.of_kind(Number)}

    def widened(self, frame: pd.DataFrame) -> tuple["Schema", dict[str, Encoded]]:
        """Extend the ranges, levels and constraints to cover those selected rows.

        Return the new schema, which encodes as this one does, and the rows' encoded columns.
        """
        columns = (c.widened(frame[c.name]) if c.name in frame else c for c in self.columns)
        wider = replace(self, columns=tuple(columns))
        with notes.silenced():
            encoded = {column.name: column.encode(frame[column.name]) for column in wider.used}
        x = join([encoding.features for encoding in encoded.values()], len(frame))
        relations = self.relations and self.relations.widened(x, self._absent(encoded))
        supports = extrapolation.widened_supports(self, x)
        return replace(wider, relations=relations, supports=supports), encoded

    def report_set_aside(self) -> None:
        """Tell the user which columns are not used, and why."""
        by_reason = defaultdict(list)
        for column in self.columns:
            if (
                isinstance(column, Ignored)
                and column.reason != "constant"
                and column not in (*self.roles, *self.parts)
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
        """Return the columns of `as_given`, with the time in one of them."""
        frame = self.as_given(table, owner)
        return self.dating.completed(frame) if self.dating else frame

    def as_given(self, table: Any, owner: str = "the model") -> pd.DataFrame:
        """Return the used, role and constant columns of a table, under their training names.

        They are found by name, or else by position. An absent group column is added, empty.
        """
        frame, named = as_frame(self.dating.with_index(table) if self.dating else table)
        numbered = {column.name.removeprefix("x"): column.name for column in self.columns}
        labels = [name.removeprefix("x") for name in frame.columns]
        if (
            named != self.named
            and set(labels) == set(numbered)
            and "".join(labels).isdigit()
            and isinstance(table, pd.DataFrame)
        ):
            frame.columns = [numbered[label] for label in labels]  # They are 0, 1, 2 in some order.
        elif not (named and self.named):
            given, frame.columns = frame.columns, self._by_position(frame.shape[1], owner)
            if named != self.named and not given.equals(frame.columns):
                notes.warn(  # These are scikit-learn's words, which users filter by.
                    f"X has feature names, but {owner} was fitted without feature names"
                    if named
                    else f"X does not have valid feature names, but {owner} was fitted with "
                    "feature names"
                )
        wanted = [*self.used, *self.roles, *self.parts[1:]]
        if [column.name for column in wanted] == list(frame.columns):
            return frame
        matched = match_columns(
            frame.columns, [column.name for column in (*wanted, *self.constants)]
        )
        find_columns(frame.columns, [column.name for column in wanted if self.needs(column)])
        frame = frame[list(matched.values())].set_axis(list(matched), axis=1)
        absent = [column.name for column in self.groups if column.name not in matched]
        return frame.reindex(columns=[*matched, *absent]) if absent else frame

    def needs(self, column: Column) -> bool:
        """Return whether a table must have that column, if it is in use."""
        is_spare = self.dating and self.dating.optional and column.name == self.dating.name
        return not (column.optional or is_spare)

    def _by_position(self, count: int, owner: str) -> list[str]:
        """Return the names of so many unnamed columns.

        A table may lack the roles that prediction does not need, and the groups as well.
        """
        spare = {column.name for column in (*self.roles, *self.used) if not self.needs(column)}
        spare -= {column.name for column in self.groups}
        for absent in (set(), spare, spare | {column.name for column in self.groups}):
            if count == len(self.columns) - len(absent):
                return [column.name for column in self.columns if column.name not in absent]
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {len(self.columns)} "
            "features as input."
        )

    def encode(self, table: Any, owner: str = "the model") -> Inputs:
        """Encode a table, and warn of unseen labels and of rows that need extrapolation."""
        names = [column.name for column in self.columns]
        by_position = [] if self.named else names
        is_plain = not (self.needed or self.groups or self.precisions or self.parts)
        rows = few_rows(table, by_position) if is_plain else []
        keys = names if self.named else rows and list(rows[0])
        if rows and keys == names and all(c.name in row for c in self.used for row in rows):
            encoded = {
                c.name: c.encoded(c.parse_cells([row[c.name] for row in rows])) for c in self.used
            }
            inputs = self.inputs(list(encoded.values()), {}, len(rows))
        else:
            frame = self.select(table, owner)
            encoded = {column.name: column.encode(frame[column.name]) for column in self.used}
            fields = read_roles(self.needed, frame, np.ones((1, len(frame)), bool))
            inputs = self.inputs(list(encoded.values()), fields, len(frame))
            for role in self.precisions:
                fields[LOG_WEIGHT] = role.log_weights(frame.reindex(columns=[role.name])[role.name])
            for column, span in self.of_kind(Category):
                _, unknown, absent, _ = encoded[column.name]
                if (is_new := (unknown > 0) & ~absent).any() and column not in self.groups:
                    labels = to_labels(frame[column.name][is_new]).to_numpy(object)
                    inputs.labels[is_new, span.start] = pd.util.hash_array(labels)
            if self.groups:
                fields[SEEDS] = np.array(
                    [c.seeds(frame[c.name], inputs.values) for c in self.groups]
                )
                inputs.labels[:, list(self.coded_features[1])] = np.abs(fields[SEEDS]).T
        if self.relations and self.relations.laws.size:
            broken = self.relations.broken(inputs.values, self._absent(encoded))
            extrapolation.warn_of_broken_constraints(self.feature_names, *broken)
        extrapolation.warn_of_far_rows(self, inputs)
        return inputs

    def inputs(self, encoded: list[Encoded], fields: dict[str, Floats], rows: int) -> Inputs:
        """Join the encoded columns into the model's inputs."""
        values = join([encoding.features for encoding in encoded], rows)
        unknown, labels = np.zeros(values.shape), np.zeros(values.shape, np.uint64)
        if encoded and anywhere(np.concatenate([encoding.unknown for encoding in encoded]) > 0):
            each = [
                encoding.unknown[:, None]
                * (np.arange(at.stop - at.start) < column.imputed_features)
                for encoding, (column, at) in zip(encoded, self.of_kind(Column), strict=True)
            ]
            unknown = np.hstack(each)
        return Inputs(values, fields, unknown, self.imputation, labels)

    @cached
    def imputation(self) -> Imputation:
        """Return the values to impute, which each column takes in its own random order.

        Their ranks follow the golden ratio, so that those of low rank are evenly spread too.
        """
        spread = ((np.arange(GUESSES) - GUESSES // 2) * 0.618 % 1).argsort().argsort()
        guesses, ranks, shared = [], [], []
        for seed, (column, span) in enumerate(self.of_kind(Column)):
            order, width = np.random.default_rng(seed).permutation(GUESSES), span.stop - span.start
            guesses.append(column.marked(column.guesses()[order], np.zeros(GUESSES, bool)))
            ranks.append(np.tile((spread[order, None] + 0.5) / GUESSES, width))
            shared += [len(column.levels) ** -0.5 if type(column) is Category else 0.0] * width
        return Imputation(
            join(guesses, GUESSES), join(ranks, GUESSES), np.array(shared), self.relations
        )


def join(features: list[Floats], rows: int) -> Floats:
    """Stack the features. A network needs an input, so with none this is a column of zeros."""
    return np.hstack(features) if features else np.zeros((rows, 1))
