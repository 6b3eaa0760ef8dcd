"""Build the training table: read the roles, encode the columns, and weigh and screen the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common import checks, notes
from dubito.common.arrays import Floats, Ints, Mask
from dubito.data.bounds import Bounds
from dubito.data.columns.category import check_labelled
from dubito.data.date_parts import DateParts
from dubito.data.extrapolation import fit_supports
from dubito.data.hashing import digest, row_hashes, row_keys
from dubito.data.inputs import LOG_WEIGHT, Inputs
from dubito.data.location import location_columns
from dubito.data.roles import Measured, cast, measure, time_column
from dubito.data.schema import Schema
from dubito.data.targets import Targets, cell_weights, check_length, rows_that_count
from dubito.io.cells.interpret import warn_of_codes
from dubito.io.frames import as_frame
from dubito.preprocessing import clusters, duplicates, screening
from dubito.preprocessing.surrogate import find_whitening, uncoded

FOLDS = 5  # Each chain holds one fold out of its warm start, and is scored on it.
_INDICATORS = 8


class Encoding(NamedTuple):
    """The options that say how a training table is encoded."""

    kinds: Mapping[Any, str] = {}  # The estimator's `column_kinds`.
    standardize: bool = True
    enrich: bool = False  # True if columns may gain input warps, and be whitened.
    screens_outliers: bool = False  # True if outlying targets may be left out.
    roles: Mapping[str, Any] = {}
    literal: bool = False  # True if weights and duplicates are taken as they are.
    directions: Any = None  # The estimator's `monotonic_cst`.


class TrainingTable(NamedTuple):
    """The encoded training rows that have weight, and what preprocessing learned about them."""

    schema: Schema
    targets: Targets
    x: Floats  # (rows, features)
    y: Floats  # (targets, rows), in the targets' units
    weight: Floats  # The weights in the likelihood, (targets, rows).
    fingerprint: str
    blocks: Ints  # A label that a row's duplicates share.
    positions: Ints  # Each row's position in the table as it was given.
    given: int  # The number of rows, duplicates included.
    strays: Floats  # The outliers that were left out, (targets, all rows), and NaN elsewhere.
    whitening: Floats | None = None  # The network is to be sampled on x @ whitening.
    fields: dict[str, Floats] = {}  # noqa: RUF012
    times: bool = False  # True if the targets are times to an event.
    counted: bool = False  # True if the weights are frequencies.
    emphasis: Floats | None = None  # The factor by which the weights shift each class's odds.
    keys: Any = None  # The keys for a `BloomFilter`, if the rows can be told from new ones.
    dealt: Ints | None = None  # Each row's fold, once frequencies have been split among folds.
    time_index: Any = None  # The time index from `dubito.forecast`, if the rows have a time.
    is_panel: bool = False  # True if most groups then have a row at most times.
    copies: Floats | None = None  # How many rows of the given table each row stands for.
    clusters: tuple[int, ...] = ()  # The features of numbers that repeat together.
    regions: Ints | None = None  # Labels that join the rows of a cluster, or of a spatial block.
    treatment: Any = None  # The term of the treatment role, with its propensity.

    @property
    def multiplicity(self) -> Floats:
        """Return how many observed outcomes each row stands for."""
        if self.counted:
            return self.weight.max(axis=0)
        return np.ones(len(self.x)) if self.copies is None else self.copies

    @property
    def region_words(self) -> str | None:
        """Return what the `regions` are, for the summary of the held-out rows."""
        if self.clusters:
            names = [self.schema.feature_names[feature] for feature in self.clusters]
            return f"in whole clusters that share {checks.listing(names)}"
        return None if self.regions is None else "about half of them in whole blocks of places"

    def with_dependence(self) -> "TrainingTable":
        """Return the table with its clusters and blocks of places, and where its rows lie.

        In time, numbers that repeat together mark a period, which the time's own terms describe.
        """
        schema = replace(self.schema, supports=fit_supports(self.schema, self.x))
        table, location = self._replace(schema=schema), self.schema.location
        if self.counted or self.time_index:
            return table
        if features := clusters.cluster_features(self.schema, self.x):
            return table._replace(
                clusters=features, regions=duplicates.labels(self.x[:, features[0]])
            )
        return table._replace(regions=location and clusters.place_blocks(location, self.x))

    def inputs(self, rows: Ints | slice) -> Inputs:
        return Inputs(self.x, fields=self.fields)[rows]

    def held_together(self, count: int) -> tuple[Ints, int | None]:
        """Return labels of rows that must share a fold, and the grouping feature used, if any.

        The labels join duplicates, and the rows of the coarsest grouping that has over `count`
        groups. A panel's groups are not joined, since its later rows are of the same groups.
        """
        enough = {at: n for at, n in self.schema.coded_features[1].items() if n > count}
        if not enough and self.regions is not None:
            return duplicates.joined(self.blocks, self.regions), None
        if not enough or self.is_panel:
            return self.blocks, None
        feature = min(enough, key=enough.__getitem__)
        return duplicates.joined(self.blocks, duplicates.labels(self.x[:, feature])), feature

    def folds(self, count: int) -> Floats:
        """Return each row's fold. Blocks of rows are shuffled, and stratified by class."""
        blocks, group = self.held_together(count)
        if self.dealt is not None and group is None:
            return 1.0 * self.dealt
        first, rng = duplicates.firsts(blocks), np.random.default_rng(0)
        strata = self.y[0, first] * (self.targets.classes is not None)
        return np.lexsort((rng.random(len(first)), strata)).argsort()[blocks] % float(count)

    def uncoded(self) -> Floats:
        """Return the features with categories target-encoded, for a surrogate regression."""
        levels, groups = self.schema.coded_features
        y = self.targets.summary(self.y)[:, 0]
        return uncoded(uncoded(self.x, groups, y, 0), levels, y, _INDICATORS)

    def dealt_to(self, count: int) -> "TrainingTable":
        """Split the frequencies among so many folds, as the rows that they stand for would be."""
        if not self.counted:
            return self
        whole = np.round(self.weight.max(axis=0)).astype(int)
        parts = np.random.default_rng(0).multinomial(whole, np.full(count, 1 / count))
        rows, folds = np.nonzero(parts)
        dealt = self.take(rows, parts[rows, folds].astype(float))
        return dealt._replace(blocks=np.arange(len(rows)), dealt=folds)

    def without_copies(self) -> "TrainingTable":
        """Return one row of each set of duplicates, with the weight of the whole set."""
        if self.blocks.max() + 1 == len(self.blocks):
            return self
        weight = np.array([np.bincount(self.blocks, weights) for weights in self.weight], float)
        return self.take(duplicates.firsts(self.blocks), weight)

    def with_strays(self, cells: Mask) -> Floats:
        """Return the table's outliers (`strays`), with those cells added."""
        outliers, (targets, rows) = self.strays.copy(), np.nonzero(cells)
        outliers[targets, self.positions[rows]] = self.y[targets, rows]
        return outliers

    def take(self, rows: Ints, weight: Floats) -> "TrainingTable":
        """Return those rows, with that weight on the targets that they have."""
        return self._replace(
            x=self.x[rows],
            y=self.y[:, rows],
            weight=weight * (self.weight[:, rows] > 0),
            blocks=duplicates.labels(self.blocks[rows]),
            positions=self.positions[rows],
            fields=self.inputs(rows).fields,
            dealt=None if self.dealt is None else self.dealt[rows],
            copies=None if self.copies is None else self.copies[rows],
            regions=None if self.regions is None else duplicates.labels(self.regions[rows]),
        )

    @classmethod
    def of(
        cls,
        X: Any,
        targets: Targets,
        bounds: Bounds,
        sample_weight: Any,
        how: Encoding,
        check: Callable[[Targets, Measured], None] | None = None,
    ) -> "TrainingTable":
        """Build the table from what the user gave to `fit`.

        `check` sees all rows, so that it can refuse one by its number.
        """
        dating = DateParts.of(X, how.roles.get("time"))
        whole, named = as_frame(dating.with_index(X) if dating else X)
        check_length(len(whole), bounds.low)
        columns = whole.iloc[:, :-1] if dating and not dating.parts else whole
        roles = cast(columns, how.roles, targets.units)
        time = dating.name if dating else time_column(whole.columns, how.roles)
        for name in roles.keys() & (dating.columns if dating else [time]):
            raise ValueError(f"Column {name!r} is given two roles. Copy it, or keep one.")
        places = location_columns(columns, how.roles)
        if taken := [name for name in places if name in (*roles, time)]:
            if "location" in how.roles:
                raise ValueError(f"Column {taken[0]!r} is given two roles. Copy it, or keep one.")
            places = []
        whole = dating.completed(whole) if dating else whole
        measured = measure(list(filter(None, roles.values())), whole, targets.names, bounds)
        for name, values in (
            *whole.select_dtypes("number").items(),
            *zip(targets.names, measured.y, strict=True),
        ):
            warn_of_codes(name, pd.Series(values).to_numpy(float, na_value=np.nan))
        if check:
            check(targets, measured)
        given = measured.y
        weight: Floats = cell_weights(sample_weight, given) * measured.weight
        stated = weight = duplicates.without_negligible(weight)
        targets.check_usable(given, weight)
        _check_two_sided(targets, measured.bounds, weight)
        kept = rows_that_count(given, weight)
        groups = [name for name, role in roles.items() if not role]
        for name in groups:
            check_labelled(name, whole[name], kept)

        def encode(rows: Ints, weight: Floats | None) -> Any:
            frame = whole if len(rows) == len(whole) else whole.iloc[rows].reset_index(drop=True)
            return Schema.fit(frame, named, *how[:3], weight, roles, time, dating, places)

        rows = np.flatnonzero(kept)
        y, fields = (
            given[:, rows],
            {name: field[:, rows] for name, field in measured.fields.items()},
        )
        schema, encoded, x = encode(rows, None)
        if how.roles.get("location") is not None and not schema.places:
            raise ValueError(
                f"The location needs two columns of numbers that vary, and "
                f"{checks.listing(places)} are not both such. Give coordinates in decimal degrees, "
                "or in one unit of length."
            )

        # Find the duplicates and the outliers, which set the rows' weights.
        columns = screening.as_columns(schema, encoded, fields)
        cells = screening.cells_of(columns, y, fields, targets)
        evidence = duplicates.evidence(cells, weight[:, rows], how.literal)
        copies = cells.exact_copies()
        has_keys = not evidence.counted and cells.are_identifying()
        weight, count, outliers = evidence.weight, len(rows), np.full(given.shape, np.nan)
        if how.screens_outliers:
            far = screening.find_outliers(columns, y, fields, evidence)
            outliers[:, rows], weight = np.where(far, y, np.nan), weight * ~far
            y = np.where(far, np.nan, y)
        left = weight.any(axis=0)
        if np.ptp(weight.max(axis=0)) > 0:  # The columns' scales follow the weights.
            rows, y, weight = rows[left], y[:, left], weight[:, left]
            fields = {name: field[:, left] for name, field in fields.items()}
            del cells, columns, encoded, x
            with notes.silenced():
                schema, encoded, x = encode(rows, weight.max(axis=0))
        fields = screening.without_limits_at(np.isnan(y) & ~np.isnan(given[:, rows]), fields, y)
        schema = schema if how.directions is None else schema.directed(how.directions)
        schema.report_set_aside()
        screening.warn_of_leaks(
            {k: column for k, column in encoded.items() if k not in groups}, targets, y
        )

        # The fingerprint covers every row that has a target, whatever its weight.
        hashes = [row_hashes(x, given[:, rows])]
        others = np.asarray(~np.isnan(given).all(axis=0))
        others[rows] = False
        if others.any():
            with notes.silenced():  # These rows take no part in the fit.
                hashes.append(row_hashes(schema.encode(whole[others]).values, given[:, others]))
        table = cls(
            schema,
            targets,
            x,
            y,
            weight,
            digest(np.concatenate(hashes)),
            duplicates.labels(evidence.blocks[left]),
            rows,
            count,
            outliers,
            copies=np.where(_are_merged(evidence), copies, 1)[left],
            fields=fields,
            times=measured.bounds.times,
            counted=evidence.counted,
            keys=row_keys(x, given[:, rows]) if has_keys else None,
        )
        if evidence.emphasis is not None:
            by_class = np.ones(len(targets.classes))
            by_class[y[0].astype(int)] = evidence.emphasis[left]
            table = table._replace(emphasis=by_class)
        if how.screens_outliers and not evidence.counted and "trials" not in fields:
            table = table._with_precisions(stated[:, rows].max(axis=0))
        if how.enrich and not (groups or schema.directions):
            alone = table.without_copies()
            whitening = find_whitening(
                alone.uncoded(), schema.number_features, targets.summary(alone.y)
            )
            if whitening is not None:
                table = table._replace(whitening=whitening[: x.shape[1], : x.shape[1]])
                schema = replace(schema, decorrelated=True)
        schema = schema.related(encoded, x, weight.max(axis=0))
        if LOG_WEIGHT in table.fields:
            schema = schema.with_noise_by_weight()
        if any(column.missing for column in schema.used):
            x = schema.inputs(list(encoded.values()), {}, len(x)).filled()
        return table._replace(schema=schema, x=x)

    def _with_precisions(self, weight: Floats) -> "TrainingTable":
        """Return the table with these weights as precisions, if the noise falls as they rise."""
        summary = self.targets.summary(self.y).T
        if not np.ptp(weight) or not any(
            duplicates.are_precisions(self.uncoded(), y, weight) for y in summary
        ):
            return self
        notes.note(
            "The noise falls with the weight, as for means of several values. So a new row's "
            "interval follows its weight, if that is a column with the weight role."
        )
        return self.as_precisions(weight)

    def as_precisions(self, weight: Floats) -> "TrainingTable":
        """Return the table in which the weights set the noise, and each observation counts once."""
        totals = np.bincount(self.blocks, self.weight.max(axis=0))[self.blocks]
        fields = self.fields | {LOG_WEIGHT: np.log(weight)[None]}
        return self._replace(weight=self.weight / np.where(totals > 0, totals, 1), fields=fields)


def _are_merged(evidence: duplicates.Evidence) -> Mask:
    """Return which rows lie in a block whose exact copies were merged into one row."""
    return np.bincount(evidence.blocks, ~evidence.weight.any(axis=0))[evidence.blocks] > 0


def _check_two_sided(targets: Targets, bounds: Bounds, weight: Floats) -> None:
    """Raise an error if every value of a target is censored on the same side."""
    for side, end in (("above", bounds.high), ("below", bounds.low)):
        for name, ends, counts in zip(targets.names, end, weight > 0, strict=True):
            if np.isinf(ends[counts]).all():
                raise ValueError(
                    f"The table has no events: every value of {name!r} is censored, known only to "
                    f"lie {side} some limit. Add rows whose value was observed."
                )
